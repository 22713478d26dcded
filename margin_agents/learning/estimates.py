"""What a learner makes of decisions that have no outcome: who was right, and which are worth grading."""

import math
from collections.abc import Sequence
from random import Random
from statistics import fmean, pvariance

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.learning.agents import dawid_skene
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.learning.scorers import scorer_for

RANDOM_SHARE = 0.25
"""This share of a review is random. Otherwise nobody would ever see a mistake that all agents share."""
FEWEST_TO_COMPARE = 10
LOSERS_SHRINKAGE = 50


def expected_grades(learner: Learner, decisions: Sequence[tuple[Observation, Grades]]) -> list[list[float]]:
    """Give each vote of each decision its grade where it has one, and else the chance that it is right."""
    fitted = dawid_skene.fit([seen for seen, _ in decisions[-dawid_skene.WINDOW :]])
    if all(vote.agent in grades.known for seen, grades in decisions for vote in seen.votes):
        return [[grades.known[vote.agent] for vote in seen.votes] for seen, grades in decisions]
    chances = [_chances(learner, fitted.rescored(seen), grades) for seen, grades in decisions]
    # The vote takes one answer to be right, but may be wrong in that. The graded losers show by how much.
    losers = [
        (chance, grades.known[vote.agent])
        for (seen, grades), own in zip(decisions, chances, strict=True)
        for vote, (chance, lost) in zip(seen.votes, own, strict=True)
        if lost and vote.agent in grades.known
    ]
    missed = sum(grade - chance for chance, grade in losers) / (len(losers) + LOSERS_SHRINKAGE)
    return [
        [
            grades.known.get(vote.agent, min(max(chance + lost * missed, 0), 1))
            for vote, (chance, lost) in zip(seen.votes, own, strict=True)
        ]
        for (seen, grades), own in zip(decisions, chances, strict=True)
    ]


def _chances(learner: Learner, observation: Observation, grades: Grades) -> list[tuple[float, bool]]:
    """Give the chance that each vote is right, and whether it lost in a decision without a thumb."""
    votes = observation.votes
    scores, votes = learner.predict(observation), observation.votes
    won = votes[scores.speaker(scores.candidates("learned")[0])].group
    can_lose = scorer_for(votes).goes_by_groups and not grades.winner_only
    chances = zip(votes, scores.chances(grades), strict=True)
    return [(chance, can_lose and vote.group != won) for vote, chance in chances]


def picks(worths: Sequence[float], count: int, random: Random) -> list[int]:
    """Draw decisions by their worth, since the very top ones are much alike, and mix in random ones."""
    count = min(count, len(worths))
    drawn = set(random.sample(range(len(worths)), int(count * RANDOM_SHARE + random.random())))
    waits = [random.expovariate(1) / (worth**4 + 1e-24) for worth in worths]
    picked = sorted(range(len(worths)), key=lambda index: (index not in drawn, waits[index]))[:count]
    return random.sample(picked, count)


def is_selective(graded: Sequence[Observation], ungraded: Sequence[Observation]) -> bool:
    """Did the agents differ more, or less, on the graded tasks than chance allows?"""
    if min(len(graded), len(ungraded)) < FEWEST_TO_COMPARE:
        return False
    ours, rest = ([fmean(agreements(seen) or [1]) for seen in side] for side in (graded, ungraded))
    noise = math.sqrt(pvariance(ours + rest) * (1 / len(ours) + 1 / len(rest)))
    return abs(fmean(ours) - fmean(rest)) > max(3 * noise, 0.02)


def agreements(observation: Observation) -> list[float]:
    """Say how far each vote agrees with the others. A lone vote gives an empty list."""
    votes = observation.votes
    if len(votes) < 2:
        return []
    alike = scorer_for(votes).agreement(votes)
    return list(((alike.sum(axis=1) - alike.diagonal()) / (len(votes) - 1)).tolist())
