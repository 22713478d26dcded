import pytest

from margin_agents import Agent, Failure, InputError, NoAnswerError, Response, Router, evaluation
from margin_agents.answers import make_kind
from margin_agents.langchain import ChatMargin
from margin_agents.router.revote import revoted
from margin_agents.router.shadows import add_late, with_shadow
from margin_agents.store import upkeep
from margin_agents.store.codec.learners import learner_text
from tests.support.agents import Puppet, eventually, pool
from tests.support.simulation import World, counts, learned


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["all", "cascade", "route"])
def test_a_shadow_is_graded_and_changes_nothing(strategy):
    runs = []
    for shadows in ([], [World(new=0.99).agent("new", shadow=True)]):
        world = World(a=0.7, b=0.6, c=0.5)
        router = Router([*shadows, *map(world.agent, "abc")], seed=0, strategy=strategy)
        runs.append([(one.answer, one.agent, one.probability) for one in world.play(router, 60)])
    router.close()
    assert runs[0] == runs[1]
    new = learned(router)["new"]
    assert (new.outcomes, new.shadow) == (60, True)
    assert new.accuracy > 0.9


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("answer", "feedback", "grade"),
    [
        ("5", {"truth": "5"}, 1),
        ("5", {"truth": "4"}, 0),
        ("4", {"correct": True}, 1),
        ("5", {"correct": True}, 0),
        ("5", {"outcomes": {"a": False, "new": True}}, 1),
    ],
)
def test_feedback_reaches_it_whichever_comes_first(late, answer, feedback, grade):
    new = Puppet("new", f"Answer: {answer}", hangs=True, shadow=True)
    router = Router(pool(Puppet("a"), new))
    decision = router.ask("?", key="k")
    if late:
        router.feedback(decision.id, **feedback)
    new.hangs = False
    router.close()
    router.feedback(decision.id, **feedback)
    assert (learned(router)["new"].outcomes, learned(router)["new"].accuracy) == (1, grade)
    assert [(one.agent, one.shadow) for one in router.decisions("k")[0].responses] == [
        ("a", False),
        ("new", True),
    ]


def test_a_late_answer_is_corrected_rebuilt_and_exported_like_any(address):
    new = Puppet("new", "Answer: 5", hangs=True, shadow=True, cost=0.25)
    router = Router(pool(Puppet("a", cost=0.5), new), store=address)
    router.feedback(router.ask("?", key="k").id, truth="4")
    new.hangs = False
    router.close()
    router.feedback(key="k", truth="5", replace=True)
    assert (learned(router)["new"].outcomes, learned(router)["new"].accuracy) == (1, 1)
    assert router.decisions("k")[0].cost == 0.75
    before = learner_text(router._store.learner("text"))
    upkeep.rebuild(router._store, "text")
    assert learner_text(router._store.learner("text")) == before
    if address != ":memory:":
        assert {one.agent: one.correct for one in evaluation.read_history(address).rows} == {"a": 0, "new": 1}


def test_a_verifier_grades_it_though_it_cannot_win():
    router = Router(pool(Puppet("a"), Puppet("new", "Answer: 5", shadow=True)))
    assert router.ask("?", verifier=lambda task, answer: answer == "5").answer == "4"
    router.close()
    assert learned(router)["new"].accuracy == 1


def test_its_record_is_graded_by_field():
    router = Router(pool(Puppet("a", '{"x": 1, "y": 2}'), Puppet("new", '{"x": 1, "y": 3}', shadow=True)))
    decision = router.ask("?", per_field=True)
    router.close()
    router.feedback(decision.id, truth={"x": 1, "y": 2})
    assert learned(router, "json")["new"].accuracy == 0.5


def test_it_is_no_fallback():
    with pytest.raises(NoAnswerError):
        Router(pool(Puppet("a", OSError()), Puppet("new", shadow=True))).ask("?")
    with pytest.raises(InputError, match="Add one without"):
        Router(pool(Puppet("new", shadow=True)))


@pytest.mark.slow
def test_once_promoted_it_has_its_record(tmp_path):
    world, store = World(old=0.6, new=0.95), tmp_path / "margin.db"
    world.play(Router([world.agent("old"), world.agent("new", shadow=True)], store=store), 60)
    assert (
        Router([world.agent("old"), world.agent("new")], store=store, strategy="route", explore=False)
        .ask("?")
        .agent
        == "new"
    )


def test_status_copes_where_it_is_graded_and_a_voter_is_not():
    router = Router(pool(Puppet("a"), Puppet("b"), Puppet("new", shadow=True)))
    decision = router.ask("?")
    eventually(lambda: len(router.decision(decision.id).responses) == 3)
    router.feedback(decision.id, outcomes={"a": True, "new": True})
    assert counts(router) == {"a": 1, "b": 0, "new": 1}


def test_a_verified_record_of_its_own_does_not_stand_in_the_way_of_feedback():
    agents = pool(Puppet("a", '{"n": 1}'), Puppet("new", '{"n": 1}', shadow=True))
    router = Router(agents, verifier=lambda task, answer: True)
    decision = router.ask("?", per_field=True)
    eventually(lambda: len(router.decision(decision.id).responses) == 2)
    assert router.feedback(decision.id, correct=True) == 1


def test_a_write_from_an_older_reading_drops_no_late_result(address):
    router = Router(store=address)
    made = router.decide([Response(agent="a", answer="4")])
    [stale], answer = router._store.find("id", made.id), Response(agent="new", answer="4")
    add_late(router._store, stale.record, Failure(agent="bad", error="down"), 0, {})
    assert not router._store.add_shadow(stale, with_shadow(stale.record, answer), None)
    add_late(router._store, stale.record, answer, 0, {})
    router._store.revise([stale.record])
    found = router.decision(made.id)
    assert [one.agent for one in (*found.responses, *found.failures)] == ["a", "new", "bad"]


def test_a_new_vote_does_not_take_it_for_a_silent_voter():
    router = Router(pool(Puppet("a"), Puppet("new", shadow=True), Puppet("bad", "", shadow=True)))
    decision = router.ask("?")
    eventually(lambda: (found := router.decision(decision.id)).failures and found.responses[1:])
    [stored] = router._store.find("id", decision.id)
    again = revoted(router, make_kind())(stored.record, "")
    assert (again.observation, again.decision.failures) == (
        stored.record.observation,
        stored.record.decision.failures,
    )


def test_its_tool_arguments_are_stored_only_where_they_are_the_answer():
    call = {"content": "", "tool_calls": [{"function": {"name": "Place", "arguments": '{"city": "Oslo"}'}}]}
    voter, new = iter([call, "Answer: 4"]), Agent(lambda messages, **_: call, name="new", shadow=True)
    llm = ChatMargin([Agent(lambda messages, **_: next(voter), name="a"), new])
    schema = {"title": "Place", "type": "object", "properties": {"city": {"type": "string"}}}
    structured = llm.with_structured_output(schema, method="function_calling", include_raw=True)
    replies = (
        structured.invoke("?")["raw"],
        llm.bind_tools([schema]).invoke("?", {"configurable": {"margin_kind": "number"}}),
    )
    ids = [one.response_metadata["margin"]["id"] for one in replies]
    eventually(lambda: all(llm.router.decision(one).responses[1:] for one in ids))
    assert ["Oslo" in llm.router.decision(one).responses[1].answer for one in ids] == [True, False]
