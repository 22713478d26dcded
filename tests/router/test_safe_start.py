"""What a pool does before it has outcomes."""

from statistics import fmean

import pytest

from margin_agents import Agent, InputError, Router
from tests.support.agents import Puppet, pool
from tests.support.simulation import Rounds, World, accuracy, responses


def test_a_route_keeps_to_the_first_agent_without_outcomes():
    usual, tiny = Puppet("usual", cost=0.02), Puppet("tiny", cost=0.0001)
    router = Router(pool(usual, tiny), strategy="route", seed=0)
    assert {router.ask("?").agent for _ in range(20)} == {"usual"} and tiny.calls == 0


@pytest.mark.parametrize(("cheap", "winner"), [(0.92, "cheap"), (0.4, "usual")])
def test_a_route_moves_to_a_cheaper_agent_only_if_that_proves_as_good(cheap, winner):
    rounds = Rounds({"usual": 20, "cheap": 1}, strategy="route")
    played = rounds.play(World(usual=0.9, cheap=cheap), 200)
    assert fmean(own.agent == winner for own in played[100:]) > 0.7


@pytest.mark.parametrize(
    ("priors", "asked"), [((0.9, 0.9), "tiny"), ((0.9, 0.5), "usual"), ((None, 0.95), "tiny")]
)
def test_a_route_goes_by_priors(priors, asked):
    agents = Puppet("usual", cost=0.02, prior=priors[0]), Puppet("tiny", cost=0.0001, prior=priors[1])
    assert Router(pool(*agents), strategy="route").ask("?").agent == asked


def test_a_prior_counts_in_the_vote_until_outcomes_refute_it():
    trusted = Puppet("trusted", "Answer: wrong\nConfidence: 70%", prior=0.95)
    router = Router(pool(trusted, Puppet("other", "Answer: right\nConfidence: 90%")))
    decisions = World().play(router, 15)
    assert (decisions[0].agent, decisions[-1].agent) == ("trusted", "other")


@pytest.mark.parametrize("prior", [0, 1, 90, "high"])
def test_a_bad_prior(prior):
    with pytest.raises(InputError, match="prior"):
        Agent("openai/a", prior=prior)


def test_max_error_is_met_by_outcomes_and_not_by_stated_confidence_or_judges():
    sure = responses(a=("right", 1), b=("right", 1), c=("right", 1))
    router = Router(max_error=0.1, judges=[lambda task, answer: True])
    assert all(router.decide(sure).abstained for _ in range(20))
    for _ in range(12):
        router.feedback(router.decide(sure).id, correct=True)
    assert not router.decide(sure).abstained
    assert not Router(max_error=0.1, verifier=lambda task, answer: True).decide(sure).abstained


@pytest.mark.slow
def test_an_overconfident_pool_keeps_to_max_error():
    """Its agents are right half of the time, whether or not they agree."""
    answered = []
    for seed in range(8):
        world = World(seed, a=0.5, b=0.5, c=0.5)
        answered += [own for own in Rounds(max_error=0.1).play(world, 150) if not own.abstained]
    assert len(answered) < 8 or accuracy(answered) >= 0.9
