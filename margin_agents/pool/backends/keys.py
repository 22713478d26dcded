"""A provider's key from the environment goes only to that provider, or to the address in its own variable."""

import os
from fnmatch import fnmatch
from urllib.parse import urlsplit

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
