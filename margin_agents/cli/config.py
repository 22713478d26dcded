"""A pool and its options, in a TOML file.

The file is read only when the user names it. One that merely lies in the current folder could
otherwise send their keys to an address of its choosing.
"""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from margin_agents._util.options import completed, declared, refuse_unknown
from margin_agents._util.paths import expanded
from margin_agents.errors import InputError
from margin_agents.router.options import RouterOptions
from margin_agents.store import MEMORY


@dataclass(frozen=True)
class Config:
    agents: list[dict[str, Any]] = field(default_factory=list)
    """Each has `Agent`'s arguments, and any `api_key_env`, which is looked up only when a model is asked."""
    router: dict[str, Any] = field(default_factory=dict)
    judges: list[dict[str, Any]] = field(default_factory=list)


def read_config(path: Path) -> Config:
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. Mend that and run again.") from None
    agents, judges = (_agents(options.pop(name, []), name, path) for name in ("agents", "judges"))
    try:
        refuse_unknown(options, ["agents", *declared(RouterOptions)])
        completed(RouterOptions, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for name in ("store", "prompts"):
        if (place := options.get(name)) and place != MEMORY and "://" not in place:
            options[name] = str(path.parent / expanded(place))
    return Config(agents, options, judges)


def with_key(agent: dict[str, Any]) -> dict[str, Any]:
    agent = dict(agent)
    if (variable := agent.pop("api_key_env", None)) is not None:
        if not (key := os.environ.get(str(variable))):
            # What doesn't look like a variable's name may be the key itself, and is not shown.
            named = re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(variable))
            advice = (
                f"Set it with: export {variable}=..."
                if named
                else "api_key_env must name a variable that is set."
            )
            raise InputError(f"The key of {agent['model']} is missing. {advice}")
        agent["api_key"] = key
    return agent


def _agents(entries: object, name: str, path: Path) -> list[dict[str, Any]]:
    if not isinstance(entries, list):
        raise InputError(f"{path}: {name} must be a list, or [[{name}]] tables.")
    return [_agent(entry, path) for entry in entries]


def _agent(entry: object, path: Path) -> dict[str, Any]:
    agent = {"model": entry} if isinstance(entry, str) else entry
    if not (isinstance(agent, dict) and isinstance(agent.get("model"), str)):
        raise InputError(f'{path}: each agent needs a line such as model = "ollama_chat/qwen3:8b".')
    if "api_key" in agent:
        raise InputError(
            f'{path}: keep keys out of the file. Name a variable instead: api_key_env = "MY_KEY".'
        )
    if misplaced := [name for name in agent if name in declared(RouterOptions) and name != "seed"]:
        raise InputError(
            f"{path}: {misplaced[0]} is an option of the whole pool. Move it above the first [[agents]]."
        )
    return agent
