import json
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from margin_agents import Agent, InputError
from margin_agents.langchain import ChatMargin
from tests.langchain.agents import decision_in, keyed, saying
from tests.support.loopback import Reply

POOL = ["openai/stray", "anthropic/first", "ollama_chat/second"]
OSLO, ROME = ("weather", {"city": "Oslo", "days": 2}), ("weather", {"city": "Rome", "days": 1})


def weather(city: str, days: int) -> str:
    """The forecast."""
    return f"Snow in {city}."


def cancel_trip(city: str) -> str:
    """Cancel the trip."""
    raise AssertionError("The losing member's tool was run.")


class Advice(BaseModel):
    wear: str


def test_calls_agree_whatever_their_ids_order_and_spelling_and_the_turn_teaches(server):
    server.script("stray", Reply(tool_calls=[OSLO]))
    server.script("first", Reply("Looking.", tool_calls=[OSLO, ROME]))
    server.script("second", Reply(tool_calls=[ROME, ("weather", {"days": 2.0, "city": "Oslo"})]))
    llm = ChatMargin(POOL)
    message = llm.bind_tools([weather]).invoke("Oslo or Rome?")
    whole = {"anthropic/first": ("Looking.", ["Oslo", "Rome"]), "ollama_chat/second": ("", ["Rome", "Oslo"])}
    assert (message.text, [call["args"]["city"] for call in message.tool_calls]) == whole[
        decision_in(message)["agent"]
    ]

    llm.feedback(decision_in(message)["id"], correct=True)
    learned = {one.agent: one for one in llm.router.status("open").scopes[0].agents}
    assert [(learned[name].source, learned[name].accuracy > 0.5) for name in whole] == [
        ("unstated", True)
    ] * 2


def test_a_member_without_tools_is_reported_and_skipped(server):
    server.script("able", Reply(tool_calls=[OSLO]))
    server.script("tiny", Reply("tiny does not support tools", status=400))
    llm = ChatMargin(["openai/able", "ollama_chat/tiny", Agent(lambda messages: "Hi.", name="function")])
    message = llm.bind_tools([weather]).invoke("Oslo?")
    assert message.tool_calls[0]["args"] == OSLO[1]
    assert [failure["cause"] for failure in decision_in(message)["failures"]] == ["rejected"] * 2


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("any", "required"),
        (True, "required"),
        (False, None),
        ("auto", "auto"),
        ("weather", {"type": "function", "function": {"name": "weather"}}),
    ],
)
def test_tool_choice(server, choice, sent):
    server.default = Reply(tool_calls=[OSLO])
    ChatMargin(["openai/a"]).bind_tools([weather, cancel_trip], tool_choice=choice, strict=True).invoke(
        "Oslo?"
    )
    body = server.requests[0].body
    assert (body.get("tool_choice"), body["tools"][0]["function"]["strict"]) == (sent, True)


def test_a_choice_of_an_unknown_tool_is_refused():
    with pytest.raises(InputError, match="'weather'"):
        ChatMargin().bind_tools([weather], tool_choice="wether")


@pytest.mark.parametrize("arguments", ['{"city": "Os', "[1]"])
def test_arguments_that_are_no_object_are_never_a_valid_call(arguments):
    reply = {"tool_calls": [{"function": {"name": "weather", "arguments": arguments}}]}
    llm = ChatMargin([saying("a", reply)]).bind_tools([weather])
    message = llm.invoke("Oslo?")
    assert (message.tool_calls, [call["args"] for call in message.invalid_tool_calls]) == ([], [arguments])


def member(first_call, wear):
    def reply(seen):
        if "Snow in" not in str(seen.messages):
            return Reply(tool_calls=[first_call])
        if "Advice" in seen.tool_names:
            return Reply(tool_calls=[("Advice", {"wear": wear})])
        return json.dumps({"answer": {"wear": wear}, "confidence": 0.8})

    return reply


@pytest.fixture
def llm(server, tmp_path):
    server.script("stray", member(("cancel_trip", {"city": "Oslo"}), "sandals"))
    server.script("first", member(OSLO, "boots"))
    server.script("second", member(OSLO, "boots"))
    return ChatMargin(POOL, store=tmp_path / "store.db")


@pytest.mark.parametrize("response_format", [Advice, ToolStrategy(Advice)])
def test_an_agent_streams_only_the_winners_and_its_ids_survive_a_checkpoint(llm, response_format):
    agent = create_agent(
        llm, [weather, cancel_trip], response_format=response_format, checkpointer=InMemorySaver()
    )
    config = keyed("trip", thread_id="1")
    streamed = [
        chunk for chunk, _ in agent.stream({"messages": "Pack for Oslo."}, config, stream_mode="messages")
    ]
    shown = str([(chunk.content, getattr(chunk, "tool_calls", None)) for chunk in streamed])
    assert (shown.count("'weather'"), "boots" in shown) == (1, True)
    assert not any(word in shown for word in ("cancel_trip", "sandals", "confidence"))

    state = agent.get_state(config).values
    assert state["structured_response"] == Advice(wear="boots")
    steps = [decision_in(message) for message in state["messages"] if isinstance(message, AIMessage)]
    assert [len(step["responses"]) for step in steps] == [3, 3]
    assert [step["id"] for step in steps] == [one.id for one in llm.router.decisions("trip")]
    assert llm.feedback(steps[0]["id"], correct=True) == 1


async def test_one_outcome_from_another_process_labels_the_ungraded_steps_of_a_run(llm, tmp_path):
    agent = create_agent(llm, [weather, cancel_trip], response_format=Advice)
    for key in ("trip", "other trip"):
        await agent.ainvoke({"messages": "Pack for Oslo."}, keyed(key))
    later = (
        "from margin_agents import Router; print(Router(store='store.db').feedback(key='trip', correct=True))"
    )
    assert subprocess.check_output([sys.executable, "-c", later], cwd=tmp_path).strip() == b"2"
    assert [one.winner.grade for one in llm.router.decisions("trip")] == [1, 1]
    assert [one.winner.grade for one in llm.router.decisions("other trip")] == [None, None]


def test_a_truth_labels_the_final_answer_of_a_run_and_leaves_its_steps(llm):
    create_agent(llm, [weather, cancel_trip], response_format=Advice).invoke(
        {"messages": "Pack."}, keyed("trip")
    )
    assert llm.feedback(key="trip", truth=Advice(wear="sandals")) == 1
    assert llm.feedback(key="trip", truth=Advice(wear="sandals")) == 0
    grades = [[response.grade for response in one.responses] for one in llm.router.decisions("trip")]
    assert grades == [[None, None, None], [1, 0, 0]]


def test_a_langchain_models_broken_call_counts_against_it():
    class Broken(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    broken = AIMessage("", invalid_tool_calls=[{"name": "weather", "args": '{"city": "Os', "id": "c"}])
    llm = ChatMargin([Agent(Broken(messages=iter([broken])), name="a"), saying("b", "It snows.")])
    message = llm.bind_tools([weather]).invoke("Oslo?")
    llm.feedback(decision_in(message)["id"], correct=True)
    assert {agent.agent: agent.accuracy for agent in llm.router.status().scopes[0].agents} == {"a": 0, "b": 1}
