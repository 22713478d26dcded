import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from pydantic import SecretStr

from margin_agents import Failure
from margin_agents.answers import make_kind
from margin_agents.pool import Agent
from tests.support.pools import Pool

TOOLS = [{"type": "function", "function": {"name": "weather"}}]


class Chat(BaseChatModel):
    model: str = "chat"
    temperature: float | None = None
    api_key: SecretStr = SecretStr("hunter2hunter2")
    calls: list = []  # noqa: RUF012
    reply: AIMessage | None = AIMessage("Answer: 42\nConfidence: 80%")
    _llm_type = "test"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.calls.append({"temperature": self.temperature, "stop": stop, **options})
        if self.reply is None:
            raise PermissionError(f"bad key {self.api_key.get_secret_value()}")
        return ChatResult(generations=[ChatGeneration(message=self.reply.model_copy())])


class ToolChat(Chat):
    def bind_tools(self, tools, **options):
        return self.bind(tools=tools, **options)


def test_parameters_reach_the_model_and_leave_it_unchanged(ask):
    chat = Chat()
    response = ask(chat, params={"temperature": 0.3, "stop": "END", "max_tokens": 9, "seed": 1})
    assert (response.agent, response.answer, response.confidence) == ("chat", "42", 0.8)
    assert chat.calls == [{"temperature": 0.3, "stop": ["END"], "max_tokens": 9}]
    assert chat.temperature is None


def test_samples_keep_their_temperature_and_skip_the_global_cache(ask, monkeypatch):
    monkeypatch.setattr("langchain_core.globals._llm_cache", InMemoryCache())
    chat = Chat(temperature=1.1)
    for _ in range(2):
        ask(Agent(chat, confidence="consistency", samples=2), params={"temperature": 0})
    assert [call["temperature"] for call in chat.calls] == [1.1] * 4


async def test_the_call_is_no_child_of_the_callers_run(question):
    chat = Chat()

    async def step(_):
        return await Pool([chat]).ask(question())

    events = [event["event"] async for event in RunnableLambda(step).astream_events("go")]
    assert len(chat.calls) == 1
    assert not [event for event in events if "chat_model" in event]


def test_a_model_with_a_format_field_gets_the_schema(ask):
    class OllamaLike(Chat):
        format: dict | None = None

        def _generate(self, *args, **options):
            return super()._generate(*args, format=self.format, **options)

    chat, kind = OllamaLike(), make_kind(schema={"type": "object", "properties": {"a": {"type": "integer"}}})
    ask(chat, kind)
    assert chat.calls[0]["format"] == kind.response_format(verbalized=True)["json_schema"]["schema"]


def test_tools(ask):
    chat = ToolChat(reply=AIMessage("", tool_calls=[{"name": "weather", "args": {"a": 1}, "id": "x"}]))
    params = {"tools": TOOLS, "tool_choice": "required"}
    assert ask(chat, "open", params=params).tool_calls[0]["function"]["arguments"] == '{"a": 1}'
    assert chat.calls[0]["tool_choice"] == "any"
    assert "can't use tools" in ask(Chat(), "open", params=params).error


def test_a_cut_off_reply_and_an_echoed_key(ask):
    cut = AIMessage("Once upon", response_metadata={"stop_reason": "max_tokens"})
    assert ask(Chat(reply=cut), "open").cut_off == "Once upon"
    assert ask(Chat(reply=None)).error == "PermissionError: bad key ***"


@pytest.mark.parametrize(
    "about",
    [
        {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
        {"status": "failed"},
        {"finish_reason": "content_filter"},
        {"stop_reason": "refusal"},
        {"stop_reason": "model_context_window_exceeded"},
    ],
)
def test_a_reply_that_did_not_end_normally_has_no_vote(ask, about):
    assert isinstance(ask(Chat(reply=AIMessage("Answer: 4", response_metadata=about))), Failure)


def test_a_parameter_that_the_model_does_not_take_is_left_out(ask):
    class Strict(Chat):
        def _generate(self, messages, stop=None):
            if self.temperature is not None:
                raise ValueError("temperature is fixed")
            return super()._generate(messages, stop)

    assert ask(Strict(), params={"temperature": 0, "top_k": 3, "user": "u"}).answer == "42"
