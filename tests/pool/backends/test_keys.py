"""A provider's key from the environment goes only to that provider, or to the address in its own variable."""

import pytest

from margin_agents import Agent, NoAnswerError, Router
from margin_agents.pool.backends.keys import is_own_address
from tests.cli.test_commands import run
from tests.support.loopback import KEY, Reply

MODELS = ["openai/m", "anthropic/m", "ollama_chat/m", "groq/m", "hosted_vllm/m", "deepinfra/m"]


@pytest.fixture(autouse=True)
def keys_in_the_environment(server, monkeypatch):
    for name, value in server.environment().items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def elsewhere(server, monkeypatch):
    """The same server under another name, which no variable has."""
    for provider in ("OLLAMA", "GROQ", "HOSTED_VLLM", "DEEPINFRA"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
    return lambda model: server.options(model)["api_base"].replace("127.0.0.1", "localhost")


def has_key(server):
    return KEY in str(server.requests[-1].headers)


@pytest.mark.parametrize("model", MODELS)
def test_another_address_gets_only_the_key_that_the_agent_names(server, elsewhere, model):
    Router([Agent(model, api_base=elsewhere(model))]).ask("Why?")
    assert not has_key(server)
    Router([Agent(model, api_base=elsewhere(model), api_key=KEY)]).ask("Why?")
    assert has_key(server)


def test_an_address_among_the_extras_is_no_way_around(server, elsewhere):
    Router([Agent("openai/m", extra={"base_url": elsewhere("openai")})]).ask("Why?")
    assert not has_key(server)


@pytest.mark.parametrize("model", MODELS[:3])
@pytest.mark.usefixtures("elsewhere")
def test_the_address_in_the_providers_own_variable_gets_its_key(server, model):
    Router([Agent(model, api_base=server.options(model)["api_base"])]).ask("Why?")
    assert has_key(server)


@pytest.mark.parametrize("provider", ["deepinfra", "together_ai", "perplexity", "cerebras", "sambanova"])
def test_a_provider_without_a_key_does_not_get_openais(server, monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_API_BASE", f"{server.url}/v1")
    Router([f"{provider}/m"]).ask("Why?")
    assert not has_key(server)


def test_a_refused_call_says_how_to_name_a_key(server, elsewhere, monkeypatch):
    server.script("m", lambda seen: "Answer: 1" if seen.key == "mine" else Reply(status=401))
    with pytest.raises(NoAnswerError, match=r"api_key .* or set OPENAI_BASE_URL"):
        Router([Agent("openai/m", api_base=elsewhere("openai"))]).ask("Why?")
    monkeypatch.setenv("MY_KEY", "mine")
    run("ask", "Why?", "-m", "openai/m", "--api-base", elsewhere("openai"), "--api-key-env", "MY_KEY")


@pytest.mark.parametrize(
    ("address", "provider", "is_own"),
    [
        ("https://eu.api.openai.com/v1", "openai", True),
        ("https://shop.openai.azure.com", "azure", True),
        ("http://api.openai.com/v1", "openai", False),
        ("https://api.openai.com.example.org/v1", "openai", False),
        ("https://api.openai.com@example.org/v1", "openai", False),
        ("https://api.anthropic.com", "openai", False),
    ],
)
def test_a_provider_is_known_by_its_host(address, provider, is_own):
    assert is_own_address(address, provider) == is_own
