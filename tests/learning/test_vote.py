import itertools
import random
from statistics import fmean

import numpy as np
import pytest

from margin_agents import MarginCalibrator
from margin_agents.learning.features import VoteFeatures
from margin_agents.learning.linear.logit import softmax
from margin_agents.learning.linear.weights import MOST_AGENTS
from margin_agents.learning.scorers.vote import LearnedVote
from tests.support.simulation import Rounds, World, accuracy, responses


def test_the_papers_vote_sums_what_the_calibrator_gives():
    rounds, calibrator, rng = Rounds(vote="margin"), MarginCalibrator(), random.Random(1)
    for _ in range(150):
        given = responses(**{agent: (rng.choice("xyz"), rng.random()) for agent in "abcd"})
        calibrated = [calibrator.calibrate(one.agent, one.confidence) for one in given]
        score = {
            y: sum(c for c, one in zip(calibrated, given, strict=True) if one.answer == y) for y in "xyz"
        }
        played = rounds.teach(given, truth="x")
        assert played.calibrated == calibrated
        assert played.answer == max(score, key=score.get)
        for one in given:
            calibrator.update(one.agent, one.confidence, one.answer == "x")


@pytest.mark.parametrize("vote", ["margin", "learned"])
def test_a_tie_goes_to_the_most_trusted_agent_in_any_order(vote):
    rounds, tied = Rounds(vote=vote), responses(a=("x", 0.1), b=("x", 0.2), c=("y", 0.3))
    assert {rounds.decide(order).answer for order in itertools.permutations(tied)} == {"y"}


def test_with_no_history_the_learned_vote_is_the_papers():
    ours, papers, rng = Rounds(), Rounds(vote="margin"), random.Random(2)
    for _ in range(100):
        given = responses(**{agent: (rng.choice("xyz"), rng.random()) for agent in "abcde"})
        assert ours.decide(given).agent == papers.decide(given).agent


@pytest.mark.slow
def test_a_strong_agent_is_not_outvoted_by_weak_ones():
    pool = {"strong": 0.95, "w1": 0.55, "w2": 0.55, "w3": 0.55, "w4": 0.55}
    ours = Rounds().play(World(**pool), 400)[100:]
    assert accuracy(ours) > 0.92 > accuracy(Rounds(vote="margin").play(World(**pool), 400)[100:])
    assert fmean(played.probability for played in ours) == pytest.approx(accuracy(ours), abs=0.04)


def test_an_agent_counts_for_more_when_it_is_surer_than_usual():
    """All of it lies in one band, so calibration can hardly tell these statements apart."""
    rounds, rng = Rounds(), random.Random(0)
    for _ in range(400):
        sure, steady = rng.random() < 0.5, rng.random() < 0.8
        moody = ("right" if rng.random() < (0.98 if sure else 0.5) else "wrong", 0.98 if sure else 0.9)
        rounds.teach(responses(moody=moody, steady="right" if steady else "wrong"))
    winners = [rounds.decide(responses(moody=("x", stated), steady="y")) for stated in (0.98, 0.9)]
    assert [(one.agent, one.probability > 0.7) for one in winners] == [("moody", True), ("steady", True)]


def test_one_unanimous_mistake_does_not_turn_a_large_pool_upside_down():
    rounds, crowd = Rounds(), [f"agent{number}" for number in range(30)]
    rounds.teach(responses(**dict.fromkeys(crowd, "wrong")))
    assert rounds.decide(responses(**dict.fromkeys(crowd, "many"), loner="one")).answer == "many"


@pytest.mark.slow
def test_clones_share_the_weight_of_one():
    weights = []
    for clones in ("0", "0123"):
        rounds, world = Rounds(), World(good=0.85, fair=0.7)
        for _ in range(400):
            rounds.teach(responses(good=world.reply("good"), **dict.fromkeys(clones, world.reply("fair"))))
        weights.append(sum(map(rounds.weight, clones)))
    assert weights[1] == pytest.approx(weights[0], abs=0.2)
    assert rounds.decide(responses(good="x", **dict.fromkeys("0123", "y"))).answer == "x"


@pytest.mark.slow
def test_the_vote_leaves_an_agent_that_turns_bad():
    rounds, world = Rounds(), World(first=0.95, second=0.85, third=0.6)
    rounds.play(world, 300)
    world.accuracy["first"] = 0.4
    assert accuracy(rounds.play(world, 400)[150:]) > 0.8


def test_agents_can_come_and_go_without_end():
    rounds = Rounds()
    for number in range(MOST_AGENTS + 10):
        rounds.teach(responses(regular="right", **{f"guest{number}": "wrong"}))
    assert len(rounds.learner.scorer().agents) == MOST_AGENTS
    assert [one.outcomes for one in rounds.learner.agents.values() if one.agent == "guest0"] == [1]
    assert rounds.decide(responses(regular="right", guest0="wrong")).answer == "right"


@pytest.mark.slow
def test_in_a_pool_beyond_the_limit_everyone_keeps_a_weight():
    rounds = Rounds()
    world = World(expert=0.97, **{f"guesser{number}": 0.5 for number in range(MOST_AGENTS + 5)})
    rounds.play(world, 120)
    rounds.teach(responses(passer_by="right"))
    assert accuracy(rounds.play(world, 80)) > 0.88
    assert len(rounds.learner.scorer().agents) >= len(world.accuracy)


@pytest.mark.slow
def test_feedback_on_the_winner_alone_leaves_every_agent_calibrated():
    played = Rounds().play(World(a=0.85, b=0.7, c=0.6), 600, winner_only=True)[200:]
    means = [fmean(column) for column in zip(*(one.calibrated for one in played), strict=True)]
    assert means == pytest.approx([0.85, 0.7, 0.6], abs=0.07)


@pytest.mark.parametrize("grade", [0, 1])
def test_a_thumb_moves_the_weights_along_the_gradient_of_its_likelihood(grade):
    vote = LearnedVote.new((0, 1, 2))
    options = vote.options([VoteFeatures(agent, agent, 0.9 - agent / 10) for agent in vote.agents])
    chances = np.array(softmax(options @ vote.model.mean))
    gradient = (options[0] - chances @ options) * (1 if grade else -chances[0] / (1 - chances[0]))
    after = vote.after(vote.agents, options, {0: grade}).model
    assert after.mean - vote.model.mean == pytest.approx(after.covariance @ gradient, abs=1e-3)


def test_two_agents_that_agree_on_a_call_gain_on_the_best_sooner_than_on_other_answers():
    """The best has always been in a right majority, which doesn't show that it outweighs the other two."""

    def lead_of_the_two(calls_tools):
        def votes(*groups):
            return [VoteFeatures(at, group, 0.5, calls_tools=calls_tools) for at, group in enumerate(groups)]

        vote = LearnedVote.new((0, 1, 2))
        for groups in ([(0, 0, 0)] * 7 + [(0, 0, 1), (0, 1, 0), (0, 0, 1)]) * 10:
            vote = vote.after(vote.agents, vote.options(votes(*groups)), {0: 1})
        best, others, _ = vote.scores(votes(0, 1, 1))
        return others - best

    assert lead_of_the_two(True) > max(lead_of_the_two(False), 0) + 0.5
