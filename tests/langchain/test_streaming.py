"""Under a route, text is passed on while the model writes."""

import asyncio

import pytest
from langchain_core.language_models import FakeListChatModel

from margin_agents import AbstainedError, Agent, NoAnswerError
from margin_agents.langchain import ChatMargin
from tests.support.agents import eventually
from tests.support.loopback import Reply

MODELS = ["openai/gpt-4o-mini", "ollama_chat/gpt-4o-mini"]


def routed(server, *models, **options):
    return ChatMargin([server.agent(model, **options) for model in models], strategy="route")


@pytest.mark.parametrize("model", MODELS)
def test_the_first_word_comes_before_the_second_is_written_and_leaving_cancels_the_call(server, model):
    server.default = Reply("Oslo is the capital.", pause=600)
    chunks = routed(server, model).stream("?")
    assert next(chunks).content == "Oslo"
    chunks.close()
    eventually(lambda: not server.active)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("confidence", ["verbalized", "logprob"])
def test_the_chunks_add_up_to_the_decision(server, model, confidence):
    calls = [("weather", {"city": "Oslo"})] * (confidence == "verbalized")
    server.default = Reply("<think>Hm.</think>It is Oslo.\nConfidence: 80%", calls, logprobs={})
    llm = routed(server, model, confidence=confidence)

    async def gathered():
        first, *rest = [chunk async for chunk in llm.astream("?")]
        return sum(rest, first)

    message = asyncio.run(gathered())
    margin = message.response_metadata["margin"]
    assert message.content == margin["text"] == "It is Oslo."
    assert [(call["name"], call["args"]) for call in message.tool_calls] == calls
    assert margin["responses"][0]["confidence"] == pytest.approx(0.8 if calls else 0.99, abs=0.001)
    assert (message.usage_metadata["total_tokens"], margin["cost"] > 0) == (15, "openai" in model)
    assert llm.feedback(margin["id"], correct=True) == 1


def test_before_the_first_word_the_next_agent_steps_in(server):
    server.script("a", Reply(status=500))
    server.script("b", "Oslo.")
    assert (
        "".join(one.content for one in routed(server, "openai/a", "openai/b", retries=0).stream("?"))
        == "Oslo."
    )


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_after_it_a_reply_that_breaks_off_is_an_error(server, provider):
    server.script("a", Reply("It is not Oslo.", words=2))
    shown = []
    with pytest.raises(NoAnswerError, match="broke off"):
        shown.extend(one.content for one in routed(server, f"{provider}/a", "openai/b").stream("?"))
    assert ("".join(shown), len(server.requests)) == ("It is", 1)


def test_a_langchain_model_streams_too():
    llm = ChatMargin(
        [Agent(FakeListChatModel(responses=["1848\nConfidence: 9%"]), name="m")], strategy="route"
    )
    assert [chunk.content for chunk in llm.stream("?") if chunk.content] == list("1848")


def test_a_pool_that_may_abstain_shows_nothing_early(server):
    with pytest.raises(AbstainedError):
        next(ChatMargin([server.agent("openai/a")], strategy="route", max_error=0.9).stream("?"))
    assert not server.requests[0].body.get("stream")
