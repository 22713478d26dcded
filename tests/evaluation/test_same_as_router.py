"""A replay must say what a router would have done."""

from collections import deque

import numpy as np
import pytest

from margin_agents import Agent, Response, Router
from margin_agents.evaluation.orders import Schedule
from margin_agents.evaluation.prequential import play
from tests.support.traces import made_up

COSTS = {"a": 3.0, "b": 1.0, "c": 1.0, "d": 2.0}
TRACE = made_up({"a": 0.9, "b": 0.5, "c": 0.55, "d": 0.7}, 100, costs=COSTS, wrong_answers=2)


def run_router(router, decide, delay=0):
    decisions, waiting = [], deque()
    for task in TRACE.tasks:
        decisions.append(decide(task))
        waiting.append((decisions[-1].id, {entry.agent: entry.correct for entry in task}))
        if len(waiting) > delay:
            decision_id, outcomes = waiting.popleft()
            router.feedback(decision_id, outcomes=outcomes)
    return decisions


def assert_same(run, vote, decisions):
    assert [TRACE.rows[row].agent for row in run.chosen[vote]] == [one.agent for one in decisions]
    assert run.probability.tolist() == pytest.approx([one.probability for one in decisions])
    assert run.abstained.tolist() == [one.abstained for one in decisions]
    calibrated = [r.calibrated for one in decisions for r in sorted(one.responses, key=lambda r: r.agent)]
    assert run.calibrated[~np.isnan(run.calibrated)].tolist() == pytest.approx(calibrated)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vote", "delay", "max_error", "audit"),
    [("learned", 0, 0.1, None), ("margin", 5, None, None), ("learned", 3, None, 0.5)],
)
def test_votes_probabilities_and_abstentions(vote, delay, max_error, audit):
    router = Router(vote=vote, max_error=max_error, audit=audit, seed=0)
    decisions = run_router(
        router,
        lambda task: router.decide(
            [Response(agent=e.agent, answer=e.answer, confidence=e.confidence) for e in task]
        ),
        delay,
    )
    (order,) = Schedule(0, delay).orders(range(100))
    if audit:
        order = order._replace(taught=np.array([one.audit for one in decisions]))
    assert_same(play(TRACE, order, router.options), vote, decisions)


def test_both_votes_come_out_alike_whichever_is_in_charge():
    (order,) = Schedule(1).orders(range(100))
    first, second = (play(TRACE, order, Router(vote=vote).options).chosen for vote in ("learned", "margin"))
    assert first["learned"].tolist() == second["learned"].tolist()
    assert first["margin"].tolist() == second["margin"].tolist() != first["learned"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "max_error"), [("cascade", None), ("cascade", 0.05), ("route", None)])
def test_a_strategy_asks_the_same_agents(monkeypatch, strategy, max_error):
    (order,) = Schedule(0).orders(range(100))
    current = {}

    def recorded(name):
        def reply(messages):
            return f"Answer: {current[name].answer}\nConfidence: {current[name].confidence:.0%}"

        return Agent(reply, name=name, cost=COSTS[name])

    def ask(task):
        current.update((entry.agent, entry) for entry in task)
        return router.ask("Task")

    router = Router([recorded(name) for name in COSTS], strategy=strategy, max_error=max_error)
    monkeypatch.setattr(router._random, "random", iter(order.draws).__next__)
    decisions = run_router(router, ask)
    run = play(TRACE, order, router.options)
    assert np.isnan(run.calibrated).any()
    assert_same(run, "learned", decisions)
