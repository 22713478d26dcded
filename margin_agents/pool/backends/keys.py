"""A provider's key from the environment goes only to that provider, or to the address in its own variable."""

import os
from fnmatch import fnmatch
from typing import Any
from urllib.parse import urlsplit

from margin_agents.pool.agent import Agent

NO_KEY = "no-key"
"""Given no key at all, LiteLLM would send one from the environment."""

# LiteLLM tells the addresses of the other providers.
_HOSTS = {
    "openai": "api.openai.com *.api.openai.com",
    "anthropic": "api.anthropic.com",
    "gemini": "generativelanguage.googleapis.com",
    "vertex": "*aiplatform.googleapis.com",
    "azure": "*.openai.azure.com *.cognitiveservices.azure.com *.ai.azure.com *.api.cognitive.microsoft.com",
    "openrouter": "openrouter.ai",
    "cohere": "api.cohere.com api.cohere.ai",
    "huggingface": "*.huggingface.co *.endpoints.huggingface.cloud",
    "ollama": "ollama.com",
}

_SIGNED = ("bedrock", "sagemaker", "sagemaker_chat")
"""Their requests carry a signature, and no key."""


def key_of(agent: Agent, provider: str) -> str | None:
    """LiteLLM finds a clean key in the environment by itself, but would send a newline along."""
    if agent.api_key:
        return agent.api_key.get_secret_value()
    found = os.getenv(f"{provider.upper()}_API_KEY", "")
    return None if found == found.strip() else found.strip() or None


def why_no_key(agent: Agent, provider: str, litellm: Any) -> str | None:
    """If LiteLLM must be kept from sending a key from the environment, say how to give the agent one."""
    extra = agent.extra.get_secret_value()
    if agent.api_key or extra.get("api_key"):
        return None
    if provider in _SIGNED and not os.getenv("AWS_BEARER_TOKEN_BEDROCK"):
        return None
    _, _, own_key, default = litellm.get_llm_provider(agent.model, custom_llm_provider=provider)
    address, prefix = extra.get("base_url") or extra.get("api_base") or agent.api_base, provider.upper()
    if address and not is_own_address(address, provider, default):
        return foreign_address(f"{prefix}_BASE_URL" if provider == "openai" else f"{prefix}_API_BASE")
    # For many a provider that has no key of its own, LiteLLM would send OpenAI's.
    may_borrow = provider in litellm.openai_compatible_providers and not provider.startswith("azure")
    if may_borrow and os.getenv("OPENAI_API_KEY") and not (own_key or os.getenv(f"{prefix}_API_KEY")):
        return f"Set {prefix}_API_KEY, or give the agent an api_key."
    return None


def is_own_address(address: str, provider: str, default: str | None = None) -> bool:
    family = provider.partition("_")[0]
    variables = [
        f"{name.upper()}_{ending}" for name in (provider, family) for ending in ("BASE_URL", "API_BASE")
    ]
    scheme, host, port = origin = _origin(address)
    if origin in (_origin(own) for own in (default, *map(os.getenv, variables)) if own):
        return True
    return (scheme, port) == ("https", 443) and any(
        fnmatch(host, own) for own in _HOSTS.get(family, "").split()
    )


def foreign_address(variable: str) -> str:
    return (
        "Keys from the environment go only to their provider. Give the agent an api_key (with the command, "
        f"--api-key-env or api_key_env), or set {variable} to this address."
    )


def _origin(address: str) -> tuple[str, str, int | None]:
    try:
        url = urlsplit(address.strip())
        return url.scheme, url.hostname or "", url.port or {"http": 80, "https": 443}.get(url.scheme)
    except ValueError:
        return "", address, None
