"""Streams as providers really send them, through LiteLLM and through LangChain."""

import json

import httpx
import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from margin_agents import Agent, BudgetError, NoAnswerError
from margin_agents.langchain import ChatMargin
from tests.support.loopback import Reply

TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
FAILED = {"error": {"message": "Something broke.", "type": "server_error"}}


def streamed(agent, **params):
    """Give all that was shown, and the decision."""
    first, *rest = ChatMargin([agent], strategy="route").bind(**params).stream("?")
    message = sum(rest, first)
    return message.text, message.response_metadata["margin"]


def failure_of(agent):
    with pytest.raises(NoAnswerError) as raised:
        streamed(agent)
    return raised.value.failures[0]


def call(arguments, index=0, name="tide", **more):
    return {"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments}, **more}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [call('{"at": 1}', id="a"), call('{"at": 2}', id="b")],
        [call('{"at": 1}'), call('{"at": 2}')],
        [call('{"at"', id="a"), call(": 1}", id="a"), call("", id="b"), call('{"at": 2}', name=None)],
        [call("", id="a"), call("", 1, id="b"), call('{"at": 1}', name=None), call('{"at": 2}', 1, None)],
    ],
)
def test_parallel_calls_stay_apart(server, deltas):
    server.default = Reply(deltas=deltas, finish="tool_calls")
    calls = streamed(server.agent("openai/m"), tools=TOOLS)[1]["responses"][0]["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == [{"at": 1}, {"at": 2}]


def test_ollamas_reasoning_is_not_shown_and_a_bare_call_is_kept(server):
    server.default = Reply("<think>Or Bergen?</think>Oslo.", [("tide", {})])
    shown, decision = streamed(server.agent("ollama/m"), tools=TOOLS)
    assert (shown, len(decision["responses"][0]["tool_calls"])) == ("Oslo.", 1)


@pytest.mark.parametrize("before", [{"role": "assistant", "content": ""}, {"reasoning_content": "Hm"}])
def test_an_error_before_any_text_is_retried(server, before):
    server.script("m", Reply(deltas=[before, FAILED]), "Oslo.")
    assert streamed(server.agent("openai/m"))[0] == "Oslo."


def test_an_error_after_some_text_is_not(server):
    server.script("m", Reply(deltas=[{"content": "Oslo is "}, FAILED]), "Oslo.")
    assert "broke off" in failure_of(server.agent("openai/m")).error
    assert len(server.requests) == 1


def test_a_model_that_may_not_stream_answers_whole(server):
    refusal = Reply("This account may not stream this model.", status=400)
    server.default = lambda seen: refusal if seen.body.get("stream") else "Oslo."
    assert streamed(server.agent("openai/m"))[0] == "Oslo."


@pytest.mark.parametrize("model", ["openai/m", "openrouter/a/m"])
def test_a_refusal_keeps_its_words(server, model):
    server.default = Reply(deltas=[{"refusal": "Not "}, {"refusal": "that."}])
    failure = failure_of(server.agent(model))
    assert (failure.cause, failure.error) == ("refused", "the model refused: Not that.")


@pytest.mark.parametrize(
    ("text", "shown"), [("Look up\nResult: made up", "Look up"), ("Look up\nResult", "Look up\nResult")]
)
def test_nothing_after_a_stop_is_shown(server, text, shown):
    server.default = text
    assert streamed(server.agent("openai/m"), stop=["\nResult:"])[0] == shown


def test_a_long_run_of_one_token_is_no_outage_and_its_bill_is_read(server):
    server.default = Reply("Row:" + " zero" * 110, cost=0.25)
    shown, decision = streamed(server.agent("openrouter/a/m"))
    assert (shown.count("zero"), decision["cost"]) == (110, 0.25)


@pytest.mark.parametrize("streams", [False, True])
def test_openrouter_gets_its_reasoning_back(server, streams):
    block = {"type": "reasoning.text", "index": 0}
    details = [block | {"text": "Hm, so", "signature": "s"}, {"type": "reasoning.encrypted", "data": "x"}]
    pieces = [block | {"text": "Hm,"}, block | {"text": " so", "signature": "s"}, details[1]]
    deltas = [{"reasoning_details": [piece]} for piece in pieces]
    fields = {} if streams else {"reasoning_details": details}
    server.script("a/m", Reply(tool_calls=[("tide", {})], deltas=deltas, fields=fields), "High.")
    llm = ChatMargin([server.agent("openrouter/a/m")], strategy="route").bind_tools(TOOLS)
    first, *rest = llm.stream("?") if streams else [llm.invoke("?")]
    turn = sum(rest, first)
    llm.invoke(["?", turn, {"role": "tool", "tool_call_id": turn.tool_calls[0]["id"], "content": "high"}])
    assert server.requests[1].messages[-2]["reasoning_details"] == details


class Streaming(BaseChatModel):
    """Each step is a text, a chunk's metadata, or an error."""

    steps: list
    provider: str = "openai"
    _llm_type = "test"

    def _get_ls_params(self, **options):
        return {"ls_provider": self.provider}

    def _generate(self, *arguments, **options):
        raise NotImplementedError

    async def _agenerate(self, *arguments, **options):
        raise NotImplementedError

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        for step in self.steps:
            if isinstance(step, Exception):
                raise step
            text, about = (step, {}) if isinstance(step, str) else ("", step)
            yield ChatGenerationChunk(message=AIMessageChunk(text, response_metadata=about))


def member(*steps, provider="openai", **options):
    return Agent(Streaming(steps=list(steps), provider=provider), name="member", **options)


def test_a_members_finish_reason_may_come_twice_and_its_bill_is_read():
    done = {"finish_reason": "stop"}
    shown, decision = streamed(member("Oslo.", done, done | {"token_usage": {"cost": 0.25}}))
    assert (shown, decision["cost"]) == ("Oslo.", 0.25)


def test_a_members_stream_must_end_as_its_providers_do():
    assert "ended before the model did" in failure_of(member("It is safe unless")).error
    assert streamed(member("Oslo.", provider="own"))[0] == "Oslo."
    assert streamed(member("Oslo.", {"status": "completed"}))[0] == "Oslo."


def test_a_members_stream_that_breaks_off_is_charged():
    llm = ChatMargin([member("Oslo is", httpx.ReadError("lost"), cost=1)], strategy="route", budget="1/day")
    for error in (NoAnswerError, BudgetError):
        with pytest.raises(error):
            list(llm.stream("?"))
