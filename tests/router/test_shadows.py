import pytest

from margin_agents import InputError, NoAnswerError, Router, evaluation
from margin_agents.store import codec, upkeep
from tests.support.agents import Puppet, pool
from tests.support.simulation import World, learned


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
    before = codec.learner_text(router.store.learner("text"))
    upkeep.rebuild(router.store, "text")
    assert codec.learner_text(router.store.learner("text")) == before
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


def test_once_promoted_it_has_its_record(tmp_path):
    world, store = World(old=0.6, new=0.95), tmp_path / "margin.db"
    world.play(Router([world.agent("old"), world.agent("new", shadow=True)], store=store), 60)
    assert (
        Router([world.agent("old"), world.agent("new")], store=store, strategy="route", explore=False)
        .ask("?")
        .agent
        == "new"
    )
