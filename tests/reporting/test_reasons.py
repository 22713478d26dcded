"""What `Decision.reason` says of ties, exploring and further calls."""

import pytest

from margin_agents import Router
from margin_agents.reporting.reasons import explained
from tests.support.agents import Puppet, pool
from tests.support.simulation import responses


def reason(router, decision):
    return router.decision(decision.id).reason


def test_a_tie_says_what_broke_it():
    router = Router()
    said = reason(router, router.decide(responses(b="Bern", a="Oslo")))
    assert "a tie" in said and "this answer (a)" in said and "name sorts first" in said
    assert "tie" not in reason(router, router.decide(responses(a="Oslo", b="Oslo", c="Bern")))


def test_an_explored_reply_says_so_first_and_is_no_tie():
    router = Router()
    [stored] = router._store.find("id", router.decide(responses(a="Hi.", b="Ho."), kind="open").id)
    explored = stored.record.decision.model_copy(update={"explored": True})
    said = explained(stored._replace(record=stored.record._replace(decision=explored))).reason
    assert said.startswith("The pool was exploring") and "tie" not in said


@pytest.mark.parametrize(
    ("first", "options", "why"),
    [
        ({"reply": ValueError("boom")}, {}, "no earlier call gave an answer"),
        ({"reply": "Answer: 5"}, {"verifier": lambda task, answer: answer == "4"}, "the verifier failed"),
        ({"hangs": True}, {"deadline": 1}, "half of the deadline"),
    ],
)
def test_a_routes_second_call_is_explained(first, options, why):
    agents = pool(Puppet("cheap", cost=0.001, **first), Puppet("dear", cost=1))
    router = Router(agents, strategy="route", seed=0, **options)
    assert f"dear was asked because {why}" in reason(router, router.ask("2 + 2?"))


def test_asking_everyone_needs_no_excuse():
    router = Router(pool(Puppet("a"), Puppet("b")))
    assert reason(router, router.ask("2 + 2?")) == "All 2 agents that voted gave this answer."
