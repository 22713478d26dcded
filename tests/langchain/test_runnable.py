import copy

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate

from margin_agents import Agent, Decision, InputError, Router
from tests.langchain.agents import keyed


@pytest.fixture
def router():
    return Router([Agent(lambda messages: f"Answer: {messages[-1]['content']}", name="echo")])


@pytest.mark.parametrize(
    "prompt", [PromptTemplate.from_template("{n}"), ChatPromptTemplate([("user", "{n}")])]
)
async def test_it_composes_and_gives_the_decision(router, prompt):
    chain = prompt | router.as_runnable(kind="number")
    assert (chain | (lambda decision: decision.answer)).invoke({"n": "1,250"}) == "1250"
    assert [one.answer for one in await chain.abatch([{"n": 1}, {"n": 2}])] == ["1", "2"]
    assert [type(item) for item in chain.stream({"n": 3})] == [Decision]
    assert chain.OutputType is Decision


@pytest.mark.parametrize(
    "task", ["7", HumanMessage("7"), [("user", "7")], [{"role": "user", "content": "7"}]]
)
def test_it_takes_what_a_chat_model_takes(router, task):
    assert router.as_runnable().invoke(task).answer == "7"


async def test_the_config_outranks_the_defaults_and_a_copy_keeps_the_store(router):
    step = copy.deepcopy(router.as_runnable(kind="text", scope="usual"))
    config = keyed("k", margin_kind="number", margin_scope="sums")
    for decision in (step.invoke("7", config), await step.ainvoke("7", config)):
        assert (decision.kind, decision.scope) == ("number", "sums")
    assert step.invoke("7").scope == "usual"
    assert router.feedback(key="k", truth=7) == 2


async def test_it_is_one_run_whose_members_are_unseen():
    step = Router([Agent(FakeListChatModel(responses=["Oslo"]), name="fake")]).as_runnable()
    events = [event async for event in step.astream_events("Where?")]
    assert {event["name"] for event in events} == {"RouterRunnable"}
    assert events[-1]["data"]["output"].answer == "Oslo"


def test_bad_input_is_refused(router):
    with pytest.raises(InputError, match="Did you mean 'choices'"):
        router.as_runnable(choises=["a"])
    with pytest.raises(InputError, match="Put a prompt template in front"):
        router.as_runnable().invoke({"question": "Why?"})
    with pytest.raises(InputError, match="can't be sent"):
        router.as_runnable().invoke([7])
