"""MarginMiddleware, through `create_agent`."""

import asyncio
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    SummarizationMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import AfterValidator, BaseModel, TypeAdapter

from margin_agents import Agent, InputError
from margin_agents.langchain import ChatMargin, MarginMiddleware
from margin_agents.router import store_of
from margin_agents.store import views
from tests.langchain.agents import decision_in, keyed

THREAD = {"configurable": {"thread_id": "1"}}
TASK = {"messages": "Refund my parcel."}
APPROVE, REJECT = {"type": "approve"}, {"type": "reject", "message": "Too much."}


def refund(amount: int, reason: str = "") -> str:
    """Refund an order."""
    return f"Refunded {amount}."


def edit(**args):
    return {"type": "edit", "edited_action": {"name": "refund", "args": args}}


def member(name, *amounts):
    def reply(messages, tools=()):
        if not tools or messages[-1]["role"] == "tool":
            return "Done."
        arguments = [{"amount": amount, "reason": f"As {name} sees it\n\x1b[2J"} for amount in amounts]
        return {"tool_calls": [{"function": {"name": "refund", "arguments": own}} for own in arguments]}

    return Agent(reply, name=name)


def pool(*amounts, **options):
    return ChatMargin(list(map(member, "abcd", amounts or (40, 40, 400))), **options)


def agent_of(llm, *middleware, tools=(refund,), saver=None, **options):
    middleware = middleware or [MarginMiddleware(approve_below=0.99)]
    return create_agent(llm, tools, middleware=middleware, checkpointer=saver or InMemorySaver(), **options)


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    def run(agent, given, config=THREAD):
        result = getattr(agent, request.param)(given, config)
        return asyncio.run(result) if request.param == "ainvoke" else result

    return run


def resume(*decisions):
    return Command(resume={"decisions": list(decisions)})


def results(state):
    return [message.text for message in state["messages"] if isinstance(message, ToolMessage)]


def grades(router, key):
    return [[response.grade for response in step.responses] for step in router.decisions(key)]


def test_each_run_of_a_thread_has_a_key_that_grades_its_steps(run):
    llm = pool()
    agent = agent_of(llm, MarginMiddleware())
    first, second = (run(agent, TASK)["margin_key"] for _ in range(2))
    assert llm.feedback(key=first, correct=True) == 2
    assert [step.winner.grade for step in llm.router.decisions(second)] == [None, None]
    assert run(agent, TASK, keyed("ticket", thread_id="1"))["margin_key"] == "ticket"
    assert len(llm.router.decisions("ticket")) == 2


def test_a_model_with_a_config_and_an_agent_without_tools_get_the_key_too():
    llm = pool()
    for model, tools, steps in [(llm.with_config(tags=["x"]), [refund], 2), (llm, [], 1)]:
        key = agent_of(model, MarginMiddleware(), tools=tools).invoke(TASK, THREAD)["margin_key"]
        assert len(llm.router.decisions(key)) == steps


def test_a_doubtful_call_waits_and_shows_its_valid_rivals(run):
    paused = run(agent_of(pool(40, 40, 400, "forty")), TASK)
    [interrupt] = paused["__interrupt__"]
    [action], doubt = interrupt.value["action_requests"], interrupt.value["margin"]
    assert (results(paused), action["name"], action["args"]["amount"]) == ([], "refund", 40)
    assert interrupt.value["review_configs"][0]["allowed_decisions"] == [
        "approve",
        "edit",
        "reject",
        "respond",
    ]
    assert (doubt["agents"], doubt["id"]) == (["a", "b"], decision_in(paused["messages"][-1])["id"])
    assert [(rival["agents"], rival["calls"][0]["args"]["amount"]) for rival in doubt["rivals"]] == [
        (["c"], 400)
    ]
    first, second = action["description"].splitlines()
    assert f"{doubt['probability']:.0%}" in first
    assert second.startswith('c would call refund({"amount": 400') and second.isprintable()
    assert "As c sees" not in str(paused["messages"])


def test_a_likely_call_runs_without_a_person():
    assert results(agent_of(pool(40, 40, 40), MarginMiddleware(0.5)).invoke(TASK, THREAD)) == ["Refunded 40."]


@pytest.mark.parametrize(
    ("decision", "result", "expected"),
    [
        (APPROVE, "Refunded 40.", [1, 1, None]),
        (edit(amount=400), "Refunded 400.", [0, 0, 1]),
        (edit(amount=40, reason="In my own words"), "Refunded 40.", [1, 1, 0]),
        (edit(amount="lots"), "valid integer", [0, 0, None]),
        (REJECT, "not run. Too much.", [0, 0, None]),
        ({"type": "respond", "message": "Paid in cash."}, "Paid in cash.", [None] * 3),
    ],
)
def test_a_persons_answer_is_carried_out_and_teaches(run, decision, result, expected):
    llm = pool()
    agent = agent_of(llm)
    run(agent, TASK)
    done = run(agent, resume(decision))
    [text] = results(done)
    assert (result in text, done["messages"][-1].text) == (True, "Done.")
    assert grades(llm.router, done["margin_key"])[0] == expected


def test_parallel_calls_each_get_an_answer_and_one_rejection_makes_the_step_wrong():
    llm = ChatMargin([member("a", 1, 2, 3)])
    agent = agent_of(llm)
    agent.invoke(TASK, THREAD)
    done = agent.invoke(resume(APPROVE, REJECT, edit(amount=4)), THREAD)
    assert results(done)[1:] == ["Refunded 1.", "Refunded 4."]
    assert grades(llm.router, done["margin_key"])[0] == [0]


@pytest.mark.parametrize(
    "bad", [resume(APPROVE, APPROVE), resume({"type": "yes"}), Command(resume="approve")]
)
def test_a_bad_answer_runs_and_teaches_nothing_and_can_be_given_again(bad):
    llm = pool()
    agent = agent_of(llm)
    key = agent.invoke(TASK, THREAD)["margin_key"]
    with pytest.raises(ValueError, match=r"one decision for each call|'approve', 'edit'|dictionary"):
        agent.invoke(bad, THREAD)
    assert grades(llm.router, key) == [[None] * 3]
    assert results(agent.invoke(resume(APPROVE), THREAD)) == ["Refunded 40."]


def resumed_from(folder):
    """The tool ends the run, so no model is called here. The threshold has changed meanwhile."""
    saver, unrelated = InMemorySaver(), pool()
    storage, writes, blobs = pickle.loads((folder / "checkpoints").read_bytes())
    saver.storage["1"][""].update(storage)
    saver.writes.update(writes)
    saver.blobs.update(blobs)
    tools = [tool(refund, return_direct=True)]
    agent = agent_of(pool(store=folder / "store.db"), MarginMiddleware(), tools=tools, saver=saver)
    return results(agent.invoke(resume(edit(amount=400)), THREAD)), unrelated.router.status().scopes


def test_a_run_is_resumed_in_another_process_and_teaches_once(tmp_path):
    saver, llm = InMemorySaver(), pool(store=tmp_path / "store.db")
    key = agent_of(llm, saver=saver).invoke(TASK, THREAD)["margin_key"]
    (tmp_path / "checkpoints").write_bytes(pickle.dumps([saver.storage["1"][""], saver.writes, saver.blobs]))
    code = f"from tests.langchain.test_middleware import *; print(resumed_from(Path({str(tmp_path)!r})))"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert said == "(['Refunded 400.'], [])\n"
    assert grades(llm.router, key) == [[0, 0, 1]]
    resumed_from(tmp_path)
    assert llm.router.status().scopes[0].outcomes == 1


def test_an_approved_call_runs_though_its_decision_is_gone(caplog):
    llm = pool()
    agent = agent_of(llm)
    llm.router.forget(key=agent.invoke(TASK, THREAD)["margin_key"])
    assert results(agent.invoke(resume(APPROVE), THREAD)) == ["Refunded 40."]
    assert "was not recorded" in caplog.text


def at_most_ten(amount):
    if amount > 10:
        raise ValueError("too much")
    return amount


def strict(amount: Annotated[int, AfterValidator(at_most_ten)], runtime: ToolRuntime, reason: str = ""):
    """Its validator rejects the call."""


def down(amount: int, runtime: ToolRuntime, reason: str = ""):
    """It has an outage."""
    raise ToolException("The bank is down.")


def misled(amount: int, reason: str = ""):
    """Its service sends it nonsense."""
    TypeAdapter(int).validate_python("<html>")


@pytest.mark.parametrize(("function", "grade"), [(strict, 0), (down, None), (misled, None)])
def test_a_malformed_call_teaches_and_an_outage_does_not(run, function, grade):
    llm, tools = pool(), [StructuredTool.from_function(function, name="refund", handle_tool_error=True)]
    done = run(agent_of(llm, MarginMiddleware(), tools=tools), TASK)
    assert done["messages"][2].status == "error"
    assert llm.router.decisions(done["margin_key"])[0].winner.grade == grade


def test_a_call_of_no_tool_teaches():
    llm = pool()
    key = agent_of(llm, MarginMiddleware(), tools=[tool("other")(refund)]).invoke(TASK, THREAD)["margin_key"]
    assert llm.router.decisions(key)[0].winner.grade == 0


@pytest.mark.parametrize("config", [THREAD, keyed("claimed", thread_id="1")])
@pytest.mark.parametrize("is_last", [True, False])
def test_inner_calls_are_no_steps_of_the_run(run, config, is_last):
    llm = pool()

    def refund(amount: int, reason: str = "") -> str:
        """It asks the same model, once under a key of its own."""
        return llm.invoke("Word it.").text + llm.invoke("Check it.", keyed("own")).text

    class Guard(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            request.model.invoke("Is it safe?")
            return handler(request)

        async def awrap_model_call(self, request, handler):
            await request.model.ainvoke("Is it safe?")
            return await handler(request)

    others = [SummarizationMiddleware(llm, trigger=("messages", 3), keep=("messages", 2)), Guard()]
    middleware = [*others, MarginMiddleware()] if is_last else [MarginMiddleware(), *others]
    key = run(agent_of(llm, *middleware, tools=[refund]), TASK, config)["margin_key"]
    assert (len(llm.router.decisions(key)), len(llm.router.decisions("own"))) == (2, 1)
    assert llm.router.status().scopes[0].decisions == 7
    assert decision_in(llm.invoke("Afterwards.", keyed(key)))["key"] == key


@pytest.mark.parametrize("is_last", [True, False])
def test_an_edit_holds_beside_langchains_own_approvals(is_last):
    middleware = [HumanInTheLoopMiddleware({"refund": True}), MarginMiddleware(0.99)]
    agent = agent_of(pool(), *(middleware if is_last else middleware[::-1]))
    state = agent.invoke(TASK, THREAD)
    for _ in range(2):
        is_ours = "margin" in state["__interrupt__"][0].value
        state = agent.invoke(resume(edit(amount=7) if is_ours else APPROVE), THREAD)
    assert results(state) == ["Refunded 7."]


def test_a_fallback_models_call_needs_a_person():
    class Plain(GenericFakeChatModel):
        def bind_tools(self, tools, *, tool_choice=None):
            return self

    call = AIMessage("", tool_calls=[{"name": "refund", "args": {"amount": 5}, "id": "c"}])
    fallback = ModelFallbackMiddleware(Plain(messages=iter([call, "Done."])))
    agent = agent_of(ChatMargin([Agent(lambda _, tools: 1 / 0, name="a")]), MarginMiddleware(0.1), fallback)
    assert "No pool voted" in str(agent.invoke(TASK, THREAD)["__interrupt__"])
    assert results(agent.invoke(resume(APPROVE), THREAD)) == ["Refunded 5."]


def test_a_final_answer_that_is_a_call_needs_no_person():
    schema = type("refund", (BaseModel,), {"__annotations__": {"amount": int}})
    done = agent_of(pool(), tools=[], response_format=ToolStrategy(schema)).invoke(TASK, THREAD)
    assert (done["structured_response"].amount, "__interrupt__" in done) == (40, False)


def test_compare_reaches_the_vote():
    middleware = MarginMiddleware(0.99, compare={"refund": [], "not offered now": ["x"]})
    [interrupt] = agent_of(pool(), middleware).invoke(TASK, THREAD)["__interrupt__"]
    assert interrupt.value["margin"]["agents"] == ["a", "b", "c"]
    message = pool().bind_tools([refund], compare={"refund": ["reason"]}).invoke("Refund it.")
    assert (
        decision_in(message)["probability"]
        < decision_in(pool().bind_tools([refund]).invoke("Do."))["probability"]
    )


@pytest.mark.parametrize("options", [{"approve_below": 80}, {"approve_below": True}, {"compare": ["amount"]}])
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        MarginMiddleware(**options)


def test_only_the_middleware_needs_langchain():
    code = (
        "import sys; sys.modules['langchain'] = None\n"
        "from margin_agents.langchain import *\n"
        "from margin_agents.langchain import MarginMiddleware"
    )
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "line 3" in failed.stderr and "needs the 'agents' extra" in failed.stderr


def test_an_answer_that_was_asked_for_is_not_taken_as_volunteered():
    llm = pool()
    agent = agent_of(llm)
    agent.invoke(TASK, THREAD)
    agent.invoke(resume(REJECT), THREAD)
    assert [fate.is_picked for fate in views.fates(store_of(llm.router), "open", 9)] == [True, False]
