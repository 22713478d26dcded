"""What LiteLLM's lists say of a model."""

import difflib
from typing import Any, NamedTuple

from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import CallError


class Listing(NamedTuple):
    provider: str = ""
    model: str = ""
    """This is the provider's own name for it."""
    decides: bool = False
    takes_tools: bool = True
    takes_schema: bool = True
    follows_references: bool = True
    """A schema reaches the model with each `$ref` intact."""
    uses_responses: bool = False
    """LiteLLM calls it through OpenAI's Responses API."""


def listing_of(agent: Agent, litellm: Any) -> Listing:
    try:
        model, provider, _, _ = litellm.get_llm_provider(agent.model, api_base=agent.api_base)
    except litellm.BadRequestError:
        providers = [str(getattr(provider, "value", provider)) for provider in litellm.provider_list]
        advice = _provider_advice(agent.model, providers)
        raise CallError(f"LiteLLM knows no provider for {agent.model!r}. {advice}") from None
    takes = litellm.get_supported_openai_params(model, provider) or ["tools", "response_format"]
    entry = litellm.model_cost.get(f"{provider}/{model}") or litellm.model_cost.get(model, {})
    is_listed = f"{provider}/{model}" in litellm.model_cost or entry.get("litellm_provider") == provider
    # LiteLLM lists no deployment and few models of a gateway. One that refuses a schema is asked without.
    may_take_schema = not is_listed and "response_format" in takes
    return Listing(
        provider,
        model,
        decides=is_listed and entry.get("mode") in ("decisions", "evaluation"),
        takes_tools="tools" in takes,
        takes_schema=litellm.supports_response_schema(model, provider) or may_take_schema,
        # For Claude, LiteLLM may rewrite a reference so that it leads nowhere.
        follows_references=provider != "anthropic" and "claude" not in model,
        uses_responses="responses/" in agent.model or entry.get("mode") == "responses",
    )


def _provider_advice(model: str, providers: list[str]) -> str:
    prefix, _, rest = model.partition("/")
    if rest and (close := difflib.get_close_matches(prefix, providers, n=1, cutoff=0.8)):
        return f"Did you mean '{close[0]}/{rest}'?"
    return f"Put one in front, as in 'ollama_chat/{model}' or 'openai/{model}'"
