"""How often each agent is right, on the same tasks, from whatever feedback there is. See docs/method.md."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np

from margin_agents.answers.comparison.evidence import Grades, Vote
from margin_agents.learning.estimates import Expected
from margin_agents.learning.grades import group_grades
from margin_agents.learning.learner import Learner
from margin_agents.learning.linear.logit import Array
from margin_agents.learning.observation import Observation

MOST_DOUBT = 0.08
"""If what was never graded leaves this standard deviation, the feedback can't tell the accuracy."""
UNTAUGHT_DOUBT = 0.12
NOISE = 0.15
"""This is the variance of one grade about its chance."""
CHANCES_OFF = {True: (0.07, 0.05, 0.05), False: (0.15, 0.15, 0.25)}
"""The chances may be off this far: for all answers, for those not returned, and for those that stand alone.

That goes by whether only one answer can be right. If so, a grade of one says much about the others.
"""
EASE = (0.0, 0.3, 0.3), (0.2, 0.2, 0.4)
"""These are the prior means and spreads of a constant, the first agent's grade, and its confidence."""

Key = TypeVar("Key")


class Estimate(NamedTuple):
    mean: float
    spread: float
    """This is a standard deviation."""

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - 1.96 * self.spread, self.mean + 1.96 * self.spread


@dataclass(frozen=True)
class Standing:
    """One agent, or the pool, on every task, whether or not it was asked."""

    grades: Array
    guessed: Array
    """This is 1 where it gave an answer other than the returned one, and nobody graded that."""
    differences: int
    """It gave so many other answers that were graded."""
    doubt: float
    """What was never graded leaves this standard deviation."""
    doubt_if_unasked: float
    ungraded_share: float

    def accuracy(self, more_doubt: float) -> Estimate | None:
        if (doubt := math.hypot(self.doubt, self.doubt_if_unasked)) > MOST_DOUBT:
            return None
        count = len(self.grades)
        middle = (self.grades.sum() + 2) / (count + 4)
        sampling = math.sqrt(middle * (1 - middle) / (count + 4))
        return Estimate(float(self.grades.mean()), math.hypot(sampling, doubt, more_doubt))

    def behind(self, pool: Sequence[float]) -> Estimate:
        """Say how far the pool leads it. Chances favour the pool, so they count only beside grades."""
        lead = paired(np.array(pool) - self.grades)
        guessing = self.guessed.mean() / math.sqrt(1 + self.differences)
        return Estimate(lead.mean, math.hypot(lead.spread, guessing, self.doubt_if_unasked))


def doubt_of_level(learner: Learner, standing: Standing) -> float:
    """Until people have taught the pool its level, all its chances may be off together."""
    untaught = UNTAUGHT_DOUBT * standing.ungraded_share / math.sqrt(1 + learner.evidence)
    return math.hypot(untaught, learner.reports.rates.doubt)


def paired(differences: Array) -> Estimate:
    """One difference more than was seen is allowed for, so that a few tasks prove nothing."""
    count = len(differences)
    return Estimate(float(differences.mean()), math.sqrt(differences.var() * count + 1) / count)


def standings(
    observations: Sequence[Observation],
    expected: Sequence[Sequence[Expected]],
    places: Mapping[Key, Sequence[tuple[int, int]]],
) -> dict[Key, Standing]:
    """`places` gives each agent's answers by their task, and by their index among its votes and shadows."""
    ease, found = _ease(observations, expected), {}
    for agent, own in places.items():
        tasks, answers = [task for task, _ in own], [expected[task][index] for task, index in own]
        is_exclusive = fmean(observations[task].exclusive for task in tasks) > 0.5
        given, doubt = _corrected(answers, np.array(CHANCES_OFF[is_exclusive]))
        # Where it came first itself, the task's ease would give its own grade away.
        signs = ease[tasks] * np.array([(1, index > 0, index > 0) for _, index in own])
        usual = fmean(votes[0].grade for votes in expected)
        weights, covariance = _regression(signs, given - usual, *map(np.array, EASE))
        grades, guessed = (usual + ease @ weights).clip(0, 1), np.zeros(len(expected))
        grades[tasks] = given
        guessed[tasks] = [answer.has_lost and not answer.is_graded for answer in answers]
        unasked = np.delete(ease, tasks, axis=0).sum(axis=0) / len(ease)
        differences = sum(answer.has_lost and answer.is_graded for answer in answers)
        ungraded = fmean(not answer.is_graded for answer in answers)
        found[agent] = Standing(
            grades, guessed, differences, doubt, math.sqrt(unasked @ covariance @ unasked), ungraded
        )
    return found


def gain_with(
    shadow: str, observations: Sequence[Observation], expected: Sequence[Sequence[Expected]]
) -> Estimate | None:
    """Play the graded tasks from a cold start, with and without a vote for the shadow."""
    learners, gains = [Learner(tracks_accuracy=False), Learner(tracks_accuracy=False)], []
    for seen, answers in zip(observations, expected, strict=True):
        everyone = list(zip((*seen.votes, *seen.shadows), answers, strict=True))
        theirs = [vote for vote in seen.shadows if vote.agent == shadow]
        if theirs and seen.heard and all(answer.is_graded for _, answer in everyone):
            known = {vote.agent: answer.grade for vote, answer in everyone}
            group = min(theirs[0].group, len(group_grades(seen.heard, known)))
            pools = seen.heard, (*seen.heard, theirs[0]._replace(group=group))
            without, with_it = (
                _played(own, votes, known) for own, votes in zip(learners, pools, strict=True)
            )
            gains.append(with_it - without)
    return paired(np.array(gains)) if gains else None


def _played(learner: Learner, votes: tuple[Vote, ...], known: dict[str, float]) -> float:
    scores = learner.predict(Observation(tuple(vote._replace(peer_score=0) for vote in votes)))
    winner = scores.speaker(scores.candidates("learned")[0])
    learner.learn(replace(scores.observation, winner=winner), Grades(known), scores)
    return known[votes[winner].agent]


def _corrected(answers: Sequence[Expected], spreads: Array) -> tuple[Array, float]:
    """Correct the chances of the ungraded answers by how far those of similar graded ones were off."""
    grades, chances, graded, lost, alone = np.array(answers, dtype=float).T
    signs, known = np.column_stack([np.ones(len(lost)), lost, lost * alone]), graded > 0
    weights, covariance = _regression(signs[known], (grades - chances)[known], 0 * spreads, spreads)
    unknown = signs[~known].sum(axis=0) / len(answers)
    return np.where(known, grades, chances + signs @ weights).clip(0, 1), math.sqrt(
        unknown @ covariance @ unknown
    )


def _ease(observations: Sequence[Observation], expected: Sequence[Sequence[Expected]]) -> Array:
    """Describe each task by its first answer, beside that agent's usual one. A cascade goes by the same."""
    pairs = list(zip(observations, expected, strict=True))
    signs = np.array(
        [(1, answers[0].grade, seen.votes[0].confidence) for seen, answers in pairs], dtype=float
    )
    by_agent = defaultdict(list)
    for task, seen in enumerate(observations):
        by_agent[seen.votes[0].agent].append(task)
    for tasks in by_agent.values():
        signs[tasks, 1:] -= signs[tasks, 1:].mean(axis=0)
    return signs


def _regression(signs: Array, values: Array, mean: Array, spreads: Array) -> tuple[Array, Array]:
    """Give the mean and the covariance of the weights of a Bayesian linear regression."""
    covariance = np.linalg.inv(np.diag(spreads**-2.0) + signs.T @ signs / NOISE).astype(float)
    return mean + covariance @ signs.T @ (values - signs @ mean) / NOISE, covariance
