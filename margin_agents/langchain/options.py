"""From the options that LangChain's chat models take to those of a router, its agents and a request."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from langchain_core.language_models import ModelProfile
from langchain_core.utils.function_calling import convert_to_openai_tool

from margin_agents._util.options import declared
from margin_agents.errors import InputError, unknown_option
from margin_agents.langchain.structured import response_format_of
from margin_agents.pool import PARAMS, Agent
from margin_agents.pool.agent import EMBEDDED, Model
from margin_agents.router import Router
from margin_agents.router.options import RouterOptions

_ROUTER_OPTIONS = declared(RouterOptions)
_AGENT_OPTIONS = {
    "timeout": "timeout",
    "max_retries": "retries",
    "api_key": "api_key",
    "base_url": "api_base",
}
_SYNONYMS = {
    "api_base": "base_url",
    "stop_sequences": "stop",
    "max_completion_tokens": "max_tokens",
    "request_timeout": "timeout",
}
_WITHOUT_EFFECT = ("stream", "stream_usage", "stream_options")


def fields_from(
    agents: Sequence[Agent | Model], options: Mapping[str, Any], names: Collection[str]
) -> dict[str, Any]:
    """Give the values of the fields in `names`, with a router built from the options that are its own."""
    fields = _in_our_terms(options)
    known = [*names, *_ROUTER_OPTIONS, *_AGENT_OPTIONS, *sorted(PARAMS)]
    for name in fields.keys() - known:
        raise InputError(unknown_option(name, known))
    # seed is both the router's and a model parameter.
    params = {name: fields[name] for name in fields.keys() & PARAMS - {*names}}
    for_router = {name: fields.pop(name) for name in _ROUTER_OPTIONS if name in fields and name not in names}
    for_agents = {
        ours: value for name, ours in _AGENT_OPTIONS.items() if (value := fields.pop(name, None)) is not None
    }
    if "router" not in fields:
        fields["router"] = _router(agents, for_agents, for_router)
    elif agents or for_agents or for_router.keys() - PARAMS:
        raise InputError("Give either router= or the agents and options for a new one, and not both.")
    fields["model_kwargs"] = {**(fields.get("model_kwargs") or {}), **params}
    return {name: value for name, value in fields.items() if name in names}


def params_from(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Turn one call's arguments into OpenAI's parameters."""
    params = _in_our_terms(arguments)
    for name in params.keys() & {"key", "kind", "scope", "deadline"}:
        raise InputError(
            f"For one call, {name} goes in the config: {{'configurable': {{'margin_{name}': ...}}}}."
        )
    if params.get("tools"):
        params["tools"] = [convert_to_openai_tool(tool) for tool in params["tools"]]
        params["tool_choice"] = _tool_choice(params.get("tool_choice"), params["tools"])
    params["response_format"] = response_format_of(params.get("response_format"))
    return {name: value for name, value in params.items() if value is not None}


def profile_of(agents: Sequence[Agent]) -> ModelProfile:
    """An agent that lacks a feature is skipped, so the pool has it. A prompt should fit every agent."""
    profile = ModelProfile(
        text_inputs=True,
        text_outputs=True,
        temperature=True,
        tool_calling=True,
        tool_choice=True,
        structured_output=True,
    )
    limits = [
        agent.num_ctx or (getattr(agent.model, "profile", None) or {}).get("max_input_tokens", 0)
        for agent in agents
    ]
    if limits and all(limits):
        profile["max_input_tokens"] = min(limits)
    return profile


def _in_our_terms(options: Mapping[str, Any]) -> dict[str, Any]:
    if options.keys() & {"model", "model_name"}:
        raise InputError("A pool has no one model. Name its agents, as in agents=['openai/gpt-4o', ...].")
    if options.get("n") not in (None, 1):
        raise InputError("A pool gives one reply, so n must be 1. For several, use batch.")
    for name in options.keys() & {"choices", "schema", "compare"}:
        raise InputError(
            f"{name}= is no option here. Use with_structured_output, or router.as_runnable({name}=...)."
        )
    dropped = ("n", *_WITHOUT_EFFECT)
    return {_SYNONYMS.get(name, name): value for name, value in options.items() if name not in dropped}


def _tool_choice(choice: object, tools: Sequence[Mapping[str, Any]]) -> object:
    if choice is True or choice == "any":
        return "required"
    if not choice or isinstance(choice, dict) or choice in ("auto", "none", "required"):
        return choice or None
    names = [tool.get("function", {}).get("name") for tool in tools]
    if choice not in names:
        raise InputError(f"tool_choice must be auto, any, none or one of {names}, not {choice!r}.")
    return {"type": "function", "function": {"name": choice}}


def _router(agents: Sequence[Agent | Model], settings: Mapping[str, Any], options: dict[str, Any]) -> Router:
    """Judges get the settings too. Otherwise a conversation would go to the provider, past `base_url`."""
    judges = options.get("judges", ())
    if not (settings and isinstance(agents, list | tuple) and isinstance(judges, list | tuple)):
        return Router(agents, **options)  # It says what is wrong with them.
    models = [judge for judge in judges if isinstance(judge, str | Agent)]
    changed = _with_settings([*agents, *models], settings)
    others = [judge for judge in judges if not isinstance(judge, str | Agent)]
    options["judges"] = [*others, *changed[len(agents) :]]
    return Router(changed[: len(agents)], **options)


def _with_settings(agents: Sequence[Agent | Model], settings: Mapping[str, Any]) -> list[Agent]:
    """Give the model's time-out, retries, key and address to the agents that set none of their own."""
    listed = [agent if isinstance(agent, Agent) else Agent(agent) for agent in agents]
    access = settings.keys() & {"api_key", "api_base"}
    if access and len({_provider(agent) for agent in listed if _takes_access(agent)}) > 1:
        raise InputError(
            "One api_key or base_url can't serve models of several providers. "
            "Give each its own: Agent(model, api_key=..., api_base=...)."
        )
    changed = []
    for agent in listed:
        plain, options = Agent(agent.model, name=agent.name), dict(agent)
        unset = {name for name in settings if options[name] == getattr(plain, name)}
        options |= {name: settings[name] for name in (unset if _takes_access(agent) else unset - access)}
        options |= {"extra": agent.extra.get_secret_value(), **options.pop("params")}
        changed.append(Agent(**options))
    return changed


def _takes_access(agent: Agent) -> bool:
    named = isinstance(agent.model, str) and not agent.model.startswith(EMBEDDED)
    return named and not (agent.api_key or agent.api_base)


def _provider(agent: Agent) -> str:
    """Its prefix, or for a bare name such as gpt-4o its family."""
    return str(agent.model.partition("/" if "/" in agent.model else "-")[0])
