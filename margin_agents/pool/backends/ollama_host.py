"""One Ollama server: what it has installed and loaded, what fits, and whose turn it is."""

import functools
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import ValidationError

from margin_agents._util.limiters import Limiter, Ticket
from margin_agents.errors import InputError
from margin_agents.pool.agent import EMBEDDED, OLLAMA
from margin_agents.pool.backends import ollama_api
from margin_agents.pool.backends.base import CallError
from margin_agents.pool.backends.ollama_address import Address, address_of

EMBEDDED_DEFAULTS = [f"{EMBEDDED}HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")]
FRESH_SECONDS = 10
LOAD_FACTOR = 1.2
"""A loaded model takes more than its file, for the context and buffers."""
MAX_OVERTAKEN = 8
LOGPROBS_SINCE = [0, 12, 11]


@dataclass(frozen=True)
class Installed:
    digest: str
    memory: float
    """This is in bytes. It is measured if the model is loaded, and otherwise estimated."""
    loaded: bool
    remote: bool
    """Ollama's cloud runs it."""


class Description(NamedTuple):
    system: str = ""
    capabilities: Sequence[str] | None = None
    """They are empty if the server is too old to tell, and `None` if it doesn't answer."""

    @property
    def chats(self) -> bool:
        return self.capabilities is not None and "completion" in (self.capabilities or ["completion"])

    @property
    def only_decides(self) -> bool:
        return "decision" in (self.capabilities or ()) and not self.chats


class OllamaHost(Limiter[str]):
    """This limiter's claims are model names. Get one from `host_at`, so that all pools share it."""

    def __init__(self, server: Address) -> None:
        super().__init__()
        self.server, self.address = server, server.url
        self.models: dict[str, Installed] | None = None
        """It is `None` if the server lists none, as behind a proxy that passes only chat."""
        self.memory = float("inf")
        self.parallel = int(_setting("OLLAMA_NUM_PARALLEL") or 1)
        self._max_loaded = 3
        self._warm: set[str] = set()
        self._on_cpu: dict[str, bool] = {}
        """Each model was last seen there or not. Ollama tells only of those that are loaded."""
        self._listed_at = float("-inf")

    def reset(self) -> None:
        super().reset()
        self._listing = threading.Lock()

    def is_stale(self) -> bool:
        return time.monotonic() - self._listed_at > FRESH_SECONDS

    def refresh(self, key: str | None = None, *, force: bool = False) -> None:
        """Ask the server what it has. This blocks."""
        import httpx

        ollama, asked_at = ollama_api.load_ollama(), time.monotonic()
        with self._listing:
            if self._listed_at > asked_at or not (force or self.is_stale()):
                return
            try:
                self._take_stock(key)
            except (ollama.ResponseError, ValueError, TypeError, AttributeError):
                self.models = None
            except (ConnectionError, httpx.TransportError):
                raise CallError(
                    f"no Ollama answers at {self.address}. Start it with `ollama serve`, or set OLLAMA_HOST"
                ) from None
            self._listed_at = time.monotonic()
        with self._lock:
            self._admit()

    def describe(self, name: str, key: str | None = None) -> Description:
        """Read the raw response, since the package drops `system` and refuses one without `model_info`."""
        import httpx

        responses: list[httpx.Response] = []
        with suppress(
            ollama_api.load_ollama().ResponseError, ConnectionError, httpx.HTTPError, ValueError, TypeError
        ):
            with ollama_api.client(self.server, key, responses) as client, suppress(ValidationError):
                client.show(name)
            shown = responses[-1].json()
            return Description(shown.get("system") or "", shown.get("capabilities") or ())
        return Description()

    def _take_stock(self, key: str | None) -> None:
        import psutil

        responses: list[Any] = []
        with ollama_api.client(self.server, key, responses) as client:
            running = {_short(model.model): model for model in client.ps().models}
            installed = client.list().models
        loaded = {name: model.size or 0 for name, model in running.items()}
        self.models = {
            (name := _short(model.model)): Installed(
                digest=model.digest or name,
                memory=loaded.get(name) or (model.size or 0) * LOAD_FACTOR,
                loaded=name in loaded,
                remote=bool(raw.get("remote_host") or raw.get("remote_model")) or self._is_named_remote(name),
            )
            for model, raw in zip(installed, responses[-1].json()["models"], strict=True)
        }
        self._warm = set(loaded)
        self._on_cpu = self._on_cpu | {
            name: (model.size_vram or 0) < loaded[name] for name, model in running.items()
        }
        self._max_loaded = int(_setting("OLLAMA_MAX_LOADED_MODELS") or max(3, len(loaded)))
        if gigabytes := _setting("MARGIN_AGENTS_OLLAMA_GB"):
            self.memory = gigabytes * 1e9
        elif self.server.is_local:
            self.memory = psutil.virtual_memory().available + sum(loaded.values())

    def find(self, name: str) -> Installed | None:
        return (self.models or {}).get(_short(name))

    def is_remote(self, name: str) -> bool:
        """Ollama's cloud runs it. Such a model needs no pull, and no turn on this server."""
        model = self.find(name)
        return model.remote if model else self._is_named_remote(name)

    def _is_named_remote(self, name: str) -> bool:
        return self.server.is_cloud or bool(re.search(r":(?:.*-)?cloud$", _short(name)))

    def fit_together(self, names: set[str]) -> bool:
        local = [model for name in names if (model := self.find(name)) and not model.remote]
        return len(local) <= self._max_loaded and sum(model.memory for model in local) <= self.memory

    def is_placed(self, name: str) -> bool:
        """Say whether we know all that we can about whether the model runs on the CPU."""
        model = self.find(name)
        return model is None or model.remote or _short(name) in self._on_cpu

    def give_up_placing(self, name: str) -> None:
        """Stop watching for it, since some servers don't list a model even while it runs."""
        self._on_cpu = {_short(name): False} | self._on_cpu

    def takes_the_cpu(self, name: str) -> bool:
        """A model that has yet to load is assumed to run on the CPU, unless another was seen on a GPU."""
        if self.is_placed(name):
            return self._on_cpu.get(_short(name), False)
        return all(self._on_cpu.values())

    def next_up(self) -> Ticket[str] | None:
        """Loaded models go first, until the longest waiter has been overtaken often enough."""
        running = Counter(ticket.claim for ticket in self.held)
        oldest = self.waiting[0]

        @functools.cache
        def has_room(name: str) -> bool:
            together = {*running, name}
            # Each runner on the CPU takes all cores, so two at once are far slower than two in turn.
            return running[name] < self.parallel and (
                not running or (self.fit_together(together) and sum(map(self.takes_the_cpu, together)) <= 1)
            )

        # Waiting for its own model's calls to end, the oldest loses nothing by being overtaken.
        blocked_by_others = oldest.claim not in running
        if blocked_by_others and oldest.overtaken >= MAX_OVERTAKEN:
            chosen = oldest if has_room(oldest.claim) else None
        else:
            ready = [ticket for ticket in self.waiting if has_room(ticket.claim)]
            chosen = min(ready, key=lambda ticket: not self.is_warm(ticket.claim), default=None)
        if chosen:
            oldest.overtaken += blocked_by_others
            warm = self._warm | {_short(chosen.claim)}
            self._warm = warm if self.fit_together(warm) else set(map(_short, [*running, chosen.claim]))
        return chosen

    def is_warm(self, name: str) -> bool:
        return _short(name) in self._warm

    def has_logprobs(self) -> bool:
        """Go by the server's version, so that no model has to be loaded."""
        import httpx

        with suppress(httpx.HTTPError, ValueError, LookupError):
            version = ollama_api.server_version(self.server)
            return [int(part) for part in re.findall(r"\d+", version)] >= LOGPROBS_SINCE
        return False

    def usable_models(self) -> dict[str, Description]:
        """Describe the installed models that run here and each fit in memory, the smallest first."""
        self.refresh(force=True)
        models = sorted((self.models or {}).items(), key=lambda item: item[1].memory)
        # A copy under a second tag is the same model, and must not get a second vote.
        names = {m.digest: name for name, m in models if not m.remote and m.memory <= self.memory}
        return {name: self.describe(name) for name in names.values()}


def _short(name: str) -> str:
    return name.lower().removesuffix(":latest")


def _setting(name: str) -> float:
    """Read a number from the environment, or 0 if it isn't set."""
    value = os.getenv(name, "").strip() or "0"
    if not value.replace(".", "", 1).isdecimal():
        raise InputError(f"{name} must be a number, not {value!r}.")
    return float(value)


_hosts: dict[tuple[str, str | None], OllamaHost] = {}


def host_at(api_base: str | None = None) -> OllamaHost:
    address = address_of(api_base)
    key = address.url, address.authorization
    return _hosts.get(key) or _hosts.setdefault(key, OllamaHost(address))


def default_models() -> list[str]:
    """Name a running Ollama's chat models, or else two small embedded ones, and then its decision models."""
    try:
        models = {OLLAMA + name: about for name, about in host_at().usable_models().items()}
    except CallError:
        models = {}
    chat_models = [name for name, about in models.items() if about.chats] or EMBEDDED_DEFAULTS
    return [*chat_models, *(name for name, about in models.items() if about.only_decides)]
