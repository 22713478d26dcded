"""What a learner makes of decisions that have no outcome: who was right, and which are worth grading."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean, pvariance
from typing import NamedTuple

from margin_agents.answers.comparison.evidence import Candidate, Grades
from margin_agents.learning.agents import dawid_skene
from margin_agents.learning.checks import checks_in, weighed
from margin_agents.learning.grades import implied_grades
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import Observation
from margin_agents.learning.scorers import scorer_for
from margin_agents.learning.scorers.base import Scores
from margin_agents.learning.silence import ReportRates

RANDOM_SHARE = 0.25
"""This share of a review is random. Otherwise nobody would ever see a mistake that all agents share."""
FEWEST_TO_COMPARE = 10
LOSERS_SHRINKAGE = 50


class Expected(NamedTuple):
    """What is known of one answer, with or without a vote."""

    grade: float
    """Without feedback, this is the chance."""
    chance: float
    """The pool expected this grade."""
    is_graded: bool
    has_lost: bool
    is_alone: bool


def expected_grades(
    learner: Learner, decisions: Sequence[tuple[Observation, Grades]]
) -> list[list[Expected]]:
    """Give each vote and then each shadow of each decision its grade, or else its chance of being right."""
    if all(vote.agent in grades.known for seen, grades in decisions for vote in (*seen.votes, *seen.shadows)):
        return [_expected(seen, grades, grades.known, grades.known) for seen, grades in decisions]
    fitted, found = dawid_skene.fit([seen for seen, _ in decisions[-dawid_skene.WINDOW :]]), []
    for seen, said in decisions:
        scores = learner.predict(fitted.rescored(seen))
        grades = _if_silent(seen, scores, learner.reports.rates) if said.is_empty else said
        before = _with_shadows(seen, scores.chances(Grades()))
        after = before if grades.is_empty else _with_shadows(seen, scores.chances(grades))
        found.append(_expected(seen, grades, before, after))
    # The vote takes one answer to be right, but may be wrong in that. The graded losers show by how much.
    of_groups = [
        own for (seen, _), own in zip(decisions, found, strict=True) if seen.exclusive and not seen.shown
    ]
    misses = [own.grade - own.chance for task in of_groups for own in task if own.has_lost and own.is_graded]
    missed = sum(misses) / (len(misses) + LOSERS_SHRINKAGE)
    for task in of_groups:
        for place, own in enumerate(task):
            chance = min(max(own.chance + own.has_lost * missed, 0), 1)
            task[place] = own._replace(chance=chance, grade=own.grade if own.is_graded else chance)
    return found


def _expected(
    seen: Observation, grades: Grades, before: Mapping[str, float], after: Mapping[str, float]
) -> list[Expected]:
    """`before` and `after` have each agent's chance without the feedback and with it."""
    everyone, implied = (*seen.votes, *seen.shadows), implied_grades(seen, grades, after)
    sizes, returned = Counter(vote.group for vote in everyone), seen.votes[seen.returned or 0].group
    return [
        Expected(
            implied.get(vote.agent, after[vote.agent]),
            before[vote.agent],
            vote.agent in implied,
            vote.group != returned,
            sizes[vote.group] == 1,
        )
        for vote in everyone
    ]


def _with_shadows(seen: Observation, chances: Sequence[float]) -> dict[str, float]:
    """A shadow with an answer of its own gets some of the chance that the votes leave."""
    by_group = {vote.group: chance for vote, chance in zip(seen.votes, chances, strict=True)}
    alone = max(1 - sum(by_group.values()), 0) / 2 if seen.exclusive and not seen.shown else 0.5
    of_votes = {vote.agent: chance for vote, chance in zip(seen.votes, chances, strict=True)}
    return of_votes | {vote.agent: by_group.get(vote.group, alone) for vote in seen.shadows}


def _if_silent(seen: Observation, scores: Scores, rates: ReportRates) -> Grades:
    """Where feedback is one-sided, silence is a thumb of its own. Without it, the reports would mislead."""
    if not rates.is_one_sided or seen.abstained or seen.probability is None or seen.returned is None:
        return Grades()
    if seen.shown:
        return Grades(thumb=min(rates.if_silent(seen.probability), 1 - 1e-9))
    returned = seen.votes[seen.returned].group
    stated = seen.probability if seen.checked else scores.probability(Candidate(seen.returned))
    alike = (vote.agent for vote in seen.votes if vote.group == returned)
    return Grades(dict.fromkeys(alike, rates.if_silent(stated)), winner_only=True)


def probabilities_of_choice(learner: Learner, observation: Observation) -> tuple[float, float]:
    """Say how sure this learner would be of its answer to a recorded task, without the checks and with."""
    scores = learner.predict(observation)
    candidates = scores.candidates("learned")
    voted = scores.probability(candidates[0])
    if not (checks := checks_in(observation)):
        return voted, voted
    return voted, max(
        weighed(scores, candidates, checks, learner.worths), key=lambda own: own.rank
    ).probability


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
    votes = observation.heard
    if len(votes) < 2:
        return []
    alike = scorer_for(votes).agreement(votes)
    return list(((alike.sum(axis=1) - alike.diagonal()) / (len(votes) - 1)).tolist())
