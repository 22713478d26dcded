"""Learning with few outcomes or none, and figures that survive their being picked."""

import random

import pytest

from margin_agents import InputError, Response, Router
from margin_agents.evaluation import keep, read_history, read_trace, replay, write_trace
from margin_agents.evaluation.trace import Entry, Trace

SKILLS = {"good": 0.93, "fair": 0.7, "poor": 0.5, "worse": 0.45}


def tasks(count, seed=0, skills=SKILLS):
    rng = random.Random(seed)
    for _ in range(count):
        answers = {
            name: "right" if rng.random() < skill else f"no {rng.randrange(3)}"
            for name, skill in skills.items()
        }
        yield [
            Response(agent=name, answer=one, confidence=0.8 if name == "good" else 0.9)
            for name, one in answers.items()
        ]


def share_right(router, stream):
    decisions = list(map(router.decide, stream))
    return sum(one.answer == "right" for one in decisions) / len(decisions)


@pytest.mark.slow
def test_agreement_alone_finds_the_good_agent_and_is_no_evidence(address):
    router = Router(store=address)
    share_right(router, tasks(120))
    later = router if address == ":memory:" else Router(store=address)
    assert share_right(later, tasks(100, 1)) > share_right(Router(vote="margin"), tasks(100, 1)) + 0.04
    [scope] = later.status().scopes
    assert (scope.outcomes, later.decide(next(tasks(1))).evidence) == (0, 0)
    assert max(scope.agents, key=lambda agent: agent.agreement).agent == "good"


def test_a_thumb_fades_agreement_less_than_a_truth_does(tmp_path):
    router = Router(store=(address := tmp_path / "s.db"))
    for feedback in [{"truth": "Rome"}, *[{"correct": False}] * 4]:
        responses = [Response(agent=agent, answer=city) for agent, city in {"a": "Oslo", "b": "Rome"}.items()]
        router.feedback(router.decide(responses).id, **feedback)
    assert Router(store=address)._store.learner("text").roster.told == 2


def test_status_shows_agreement_from_the_first_decision():
    router = Router()
    router.decide([Response(agent=name, answer=one) for name, one in zip("abc", "xxy", strict=True)])
    assert [(one.agreement, one.accuracy) for one in router.status().scopes[0].agents] == [
        (0.5, None),
        (0.5, None),
        (0, None),
    ]


@pytest.mark.slow
def test_clones_gain_nothing_from_agreeing_with_each_other():
    def cloned(stream):
        return ([*one, *(one[-1].model_copy(update={"agent": name}) for name in "xyz")] for one in stream)

    router = Router()
    share_right(router, cloned(tasks(250)))
    assert share_right(router, cloned(tasks(150, 1))) > 0.8


def test_outcomes_outweigh_a_majority_that_is_wrong():
    router, rng = Router(), random.Random(0)

    def decide():
        herd = {name: "myth" if rng.random() < 0.85 else name for name in "abc"}
        return router.decide(
            [Response(agent=name, answer=one) for name, one in (herd | {"d": "right"}).items()]
        )

    for _ in range(100):
        decide()
    for _ in range(15):
        router.feedback(decide().id, truth="right")
    assert {decide().answer for _ in range(10)} == {"right"}


@pytest.mark.slow
def test_review_prefers_contested_decisions_but_not_only_those(address):
    router = Router(store=address, seed=0, store_text=True)
    made = [router.decide(one, task="Why?") for one in tasks(200, skills=dict.fromkeys("abc", 0.9))]
    router.feedback(made[0].id, truth="right")
    picked = router.review(30)
    unanimous = sum(len({one.answer for one in decision.responses}) == 1 for decision in picked)
    assert 0 < unanimous < 12
    assert picked[0].task == "Why?"
    assert {one.id for one in router.review(500)} == {one.id for one in made[1:]}
    with pytest.raises(InputError, match="no scope"):
        router.review(1, scope="other")


@pytest.mark.slow
def test_checking_the_least_sure_misleads_neither_status_nor_replay(tmp_path):
    router = Router(store=tmp_path / "margin.db")
    made = list(map(router.decide, tasks(400)))
    for decision in sorted(made, key=lambda one: one.probability)[:50]:
        router.feedback(decision.id, truth="right")
    agents = {one.agent: one for one in router.status().scopes[0].agents}
    assert agents["fair"].accuracy < 0.5
    assert {name: one.estimated_accuracy for name, one in agents.items()} == pytest.approx(SKILLS, abs=0.1)
    write_trace(read_history(tmp_path / "margin.db"), tmp_path / "trace.csv")
    result = replay(read_trace(tmp_path / "trace.csv"), shuffles=1)
    assert {one.name: one.accuracy / 100 for one in result.agents} == pytest.approx(SKILLS, abs=0.1)
    assert "no fair sample" in str(result.notes)


@pytest.mark.slow
def test_a_fair_sample_is_replayed_as_it_is(tmp_path):
    router = Router(store=tmp_path / "margin.db")
    for decision in list(map(router.decide, tasks(120)))[::4]:
        router.feedback(decision.id, truth="right")
    assert len(read_history(tmp_path / "margin.db").tasks) == 30


def recorded(skills, prices, twins=()):
    def entries(number, responses):
        responses = [*responses, *(responses[0].model_copy(update={"agent": name}) for name in twins)]
        return [
            Entry(
                str(number), one.agent, 0.9, one.answer == "right", one.answer, cost=prices.get(one.agent, 1)
            )
            for one in responses
        ]

    return Trace("made", [entries(*one) for one in enumerate(tasks(400, skills=skills))])


@pytest.mark.slow
def test_keep_takes_the_cheaper_of_two_equals_and_does_not_advise_a_much_worse_pool():
    assert keep(
        recorded({"dear": 0.9, "poor": 0.4}, {"dear": 9}, ["same"]), 1, shuffles=1
    ).verdict.startswith("Keep same.")
    assert keep(recorded(dict.fromkeys("abcde", 0.7), {}), 1, shuffles=1).verdict.startswith(
        "Keep more than 1"
    )


@pytest.mark.slow
def test_a_pool_that_is_seldom_sure_and_overconfident_keeps_to_max_error():
    router, rng, answered = Router(max_error=0.1), random.Random(0), []
    for _ in range(1200):
        easy = rng.random() < 0.12
        right = rng.random() < (0.84 if easy else 0.45)
        answers = ["x", "x", "x" if easy else "y"]
        decision = router.decide(
            [Response(agent=n, answer=one, confidence=0.95) for n, one in zip("abc", answers, strict=True)]
        )
        router.feedback(decision.id, truth="x" if right else "z")
        answered += [right] * (not decision.abstained)
    assert answered.count(False) <= 0.1 * len(answered) + 3
