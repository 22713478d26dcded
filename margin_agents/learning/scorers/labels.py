"""The scorer for a known set of labels, which also scores those that no agent gave. See docs/method.md."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from margin_agents.answers.comparison.evidence import Candidate, Grades, Vote
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.grades import group_grades
from margin_agents.learning.linear.logit import Array, BayesianLogit, Drift, softmax
from margin_agents.learning.linear.weights import AgentWeights
from margin_agents.learning.observation import Observation, Shortlist
from margin_agents.learning.policy import VoteRule
from margin_agents.learning.scorers.answers import AnswerScorer, AnswerScores
from margin_agents.learning.scorers.base import Scorer, Scores

FLOOR = 0.02
"""This much of a stated distribution is spread over all labels, since some models state exact zeros."""
NEARNESS = 1.5
"""Among the ratings that agents gave, a vote counts this much against one for each level between them."""
FIXED_SHARE = 0.005
"""Neither side of the blend falls below this share, so each can take over within a few outcomes."""
ADVANTAGE_MEMORY = 100
ALONE = {"student": (0.0, 16.0), "frequency": (0.0, 0.5)}
"""These weights score the labels when no agent is asked. They start at 0, so only outcomes make it sure."""
ALONE_PRIOR = BayesianLogit.new(ALONE.values())
ALONE_DRIFT = Drift.toward(ALONE_PRIOR, 0.001)


class LabelWeights(AgentWeights):
    """Without examples or distributions, their priors leave the plain vote as it is."""

    SHARED: ClassVar = {
        "plain": (1.0, 0.08),  # This is the logarithm of the label's chance in the plain vote.
        "given": (0.0, 0.2),
        "student": (3.0, 6.0),
        "student_if_given": (0.0, 2.0),
        "frequency": (0.0, 0.1),
        "confusion": (0.6, 0.1),
        "distribution": (0.1, 0.05),
        "distance": (0.0, 0.2),
        "neighbour": (0.0, 0.2),
    }
    OWN: ClassVar = {"pick": (0.0, 0.05), "distribution": (0.0, 0.04)}
    DRIFT: ClassVar = 0.0001


class LabelScores(Scores):
    """Each array has a row for each label of the shortlist, and one for all the others if there are any."""

    is_exclusive = True

    def __init__(self, scorer: "LabelScorer", observation: Observation, roster: Roster) -> None:
        super().__init__(observation, roster)
        assert observation.shortlist
        self.shortlist = shortlist = observation.shortlist
        self.rows = [shortlist.row_of(vote.label) for vote in observation.votes]
        self.signs_alone = np.array([shortlist.scores, shortlist.frequencies]).T
        self.plain: AnswerScores | None = None
        self.advantage = max(scorer.advantage, 0)
        heard = observation.heard
        if not heard:
            self._chances = _chances(self.signs_alone @ scorer.alone.mean, shortlist)
        else:
            self.plain = scorer.plain.predict(replace(observation, votes=heard), roster)
            self.model = scorer.weights.joined(self.plain.agents)
            self.options = self._options(self.plain)
            self.by_vote = _chances(self.options[:, 0], shortlist)
            self.by_all = _chances(self.options @ self.model.model.mean, shortlist)
            self._chances = scorer.share * self.by_all + (1 - scorer.share) * self.by_vote
        if len(heard) < len(self.rows):
            self.calibrated[-1] = self.probability(Candidate(len(heard)))

    def candidates(self, rule: VoteRule) -> list[Candidate]:
        ranked = self.plain.candidates(rule) if self.plain else []
        ranked = [*ranked, *map(Candidate, range(len(ranked), len(self.rows)))]
        return (
            ranked if rule == "margin" else sorted(ranked, key=lambda own: -round(self.probability(own), 9))
        )

    def unsaid(self) -> int | None:
        best = int(self._chances[: len(self.shortlist.labels)].argmax())
        is_ahead = self._chances[best] > self._chances[self.rows].max() + 1e-9
        return self.shortlist.labels[best] if is_ahead else None

    def probability(self, candidate: Candidate) -> float:
        return float(self._chances[self.rows[self.speaker(candidate)]])

    def probabilities(self, known: Sequence[tuple[Candidate, float]]) -> list[float]:
        chances, fixed = self._chances.copy(), np.zeros(len(self._chances), bool)
        for candidate, probability in known:
            row = self.rows[self.speaker(candidate)]
            chances[row], fixed[row] = probability, True
        if fixed.all():
            fixed = np.arange(len(fixed)) == row
        chances[~fixed] *= max(1 - chances[fixed].sum(), 0) / max(chances[~fixed].sum(), 1e-300)
        return self.shortlist.by_label(chances)

    def proven(self, candidate: Candidate) -> float:
        if self.plain is None:
            return self.probability(candidate)
        top = Candidate(self.plain.top)
        return self.probability(candidate) * self.plain.proven(top) / max(self.plain.probability(top), 1e-300)

    def weights(self) -> list[float]:
        weights = self.plain.weights() if self.plain else []
        return weights + [0.0] * (len(self.rows) - len(weights))

    def chances(self, grades: Grades) -> list[float]:
        graded = self.graded(grades) if grades.winner_only else {}
        rest = sum(chance for row, chance in enumerate(self._chances.tolist()) if row not in graded)
        scale = (1 - max(graded.values(), default=0)) / max(rest, 1e-300)
        return [graded.get(row, min(float(self._chances[row]) * scale, 1.0)) for row in self.rows]

    def grade_of_vote(self, grades: Grades) -> float | None:
        """What the student adds is no reason to ask more agents."""
        return grades.known.get(self.plain.names[self.plain.top]) if self.plain else None

    def information(self) -> float:
        return self.plain.information() if self.plain else 0.0

    def lead(self, candidate: Candidate) -> float:
        rival = np.delete(self._chances, self.rows[self.speaker(candidate)]).max()
        return math.log((self.probability(candidate) + 1e-12) / (rival + 1e-12))

    def graded(self, grades: Grades) -> dict[int, float]:
        """Give the grade of each row of which the feedback speaks. One that is right settles all."""
        votes = self.observation.votes
        by_group = group_grades(votes, grades.known)
        graded = {
            row: by_group[v.group] for v, row in zip(votes, self.rows, strict=True) if v.group in by_group
        }
        if grades.label is not None:
            graded[self.shortlist.row_of(grades.label)] = 1
        return (dict.fromkeys(range(len(self._chances)), 0.0) if 1 in graded.values() else {}) | graded

    def _options(self, plain: AnswerScores) -> Array:
        """Give each row its features, in the order of the weights."""
        shortlist, votes, model = self.shortlist, plain.observation.votes, self.model
        options = np.zeros((len(shortlist.scores), len(model.model.mean)))
        by_vote, given, scores, if_given, frequency, confusion, stated, distance, neighbour = options.T[:9]
        shares = np.ones(len(options))
        for vote, agent, row in zip(votes, plain.agents, self.rows, strict=False):
            given[row] = options[row, model.places[agent]] = 1
            if vote.agent in shortlist.confusions:
                confusion += shortlist.confusions[vote.agent]
            if vote.probabilities or vote.source != "unstated":
                floored = _floored(vote, shortlist)
                options[:, model.places[agent] + 1] = np.log(floored)
            if vote.probabilities:
                stated += np.log(floored)
                shares += floored * shortlist.size / FLOOR
        if shortlist.is_ordered:
            steps = abs(np.arange(shortlist.size) - np.array([[vote.label] for vote in votes]))
            shares *= np.exp(-shortlist.rows_of(steps).min(axis=0))
            distance[:] = shortlist.rows_of(steps).mean(axis=0) * min(5 / shortlist.size, 1)
            neighbour[:] = shortlist.rows_of(steps == 1).mean(axis=0)
        by_vote[:] = np.log(self._spread(plain, shares * (1 - given), len(votes) * distance))
        scores[:], frequency[:] = self.signs_alone.T
        if_given[:] = scores * given
        confusion /= len(votes)
        stated /= len(votes)
        return options

    def _spread(self, plain: AnswerScores, shares: Array, distances: Array) -> Array:
        """Share what the plain vote leaves among the labels that nobody gave. None passes its winner."""
        by_row = dict(zip(self.rows, plain.chances(Grades()), strict=False))
        rows, voted = list(by_row), np.array(list(by_row.values())).clip(1e-9, by_row[self.rows[plain.top]])
        near = voted * np.exp(-NEARNESS * (distances[rows] - distances[rows].min())) + 1e-12
        left, total = max(1 - voted.sum(), 1e-4), float(shares @ self.shortlist.sizes)
        chances: Array = shares * (left / max(total, 1e-300))
        chances[rows] = near * (voted.sum() / near.sum())
        if self.shortlist.is_ordered:  # However far off a vote is, it doesn't count against its own level.
            unsaid = chances[shares > 0].max(initial=0)
            chances[rows] = chances[rows].clip(min(unsaid, chances[rows].max() / 2))
        return chances.clip(1e-12, chances[rows].max())


def _floored(vote: Vote, shortlist: Shortlist) -> Array:
    """Give what the vote states for a label of each row. A mere confidence leaves the rest even."""
    if vote.probabilities:
        stated = np.zeros(len(shortlist.scores))
        for label, probability in vote.probabilities:
            row = shortlist.row_of(label)
            stated[row] += probability / shortlist.sizes[row]
    else:
        stated = np.full(len(shortlist.scores), (1 - vote.confidence) / (shortlist.size - 1))
        stated[shortlist.row_of(vote.label)] = vote.confidence
    return (1 - FLOOR) * stated + FLOOR / shortlist.size


def _chances(scores: Array, shortlist: Shortlist) -> Array:
    return np.array(softmax((scores + np.log(shortlist.sizes)).tolist()))


@dataclass(frozen=True)
class LabelScorer(Scorer[Scores]):
    """Scores short answers by the plain vote, and adds what is known of the labels where there is a set.

    So a scope's trust in its agents is one, whether or not a task comes with labels.
    """

    name = AnswerScorer.name
    goes_by_groups = True

    plain: AnswerScorer = field(default_factory=AnswerScorer)
    weights: LabelWeights = field(default_factory=LabelWeights.new)
    alone: BayesianLogit = ALONE_PRIOR
    share: float = 0.5
    """The rest of the blend is the plain vote, which takes over when the examples start to mislead."""
    advantage: float = 0.0
    """The blend's choice has lately been this much likelier than the plain vote's."""

    takes = staticmethod(AnswerScorer.takes)

    def predict(self, observation: Observation, roster: Roster) -> Scores:
        if observation.shortlist is None:
            return self.plain.predict(observation, roster)
        return LabelScores(self, observation, roster)

    def learn(self, scores: Any, grades: Grades) -> Self:
        if scores.observation.shortlist is None:
            return replace(self, plain=self.plain.learn(scores, grades))
        learned = replace(self, plain=self._plain_after(scores, grades))
        if grades.source == "judge":  # A judge's hints echo these very probabilities.
            return learned
        graded = scores.graded(grades)
        if scores.plain:
            learned = replace(learned, **self._blend_after(scores, scores.plain, graded))
        if any(scores.shortlist.scores):
            chances = _chances(scores.signs_alone @ self.alone.mean, scores.shortlist)
            alone = self.alone.updated_in_part(scores.signs_alone, chances.tolist(), graded)
            learned = replace(learned, alone=alone.drifted(ALONE_DRIFT))
        return learned

    def strength(self, agent: int, roster: Roster) -> tuple[float, float]:
        return self.plain.strength(agent, roster)

    @property
    def agents(self) -> Sequence[int]:
        return self.plain.agents

    def without(self, gone: Collection[int]) -> Self:
        return replace(self, plain=self.plain.without(gone), weights=self.weights.without(gone))

    def stored(self) -> dict[str, Any]:
        own = {"weights": self.weights.stored(), "alone": self.alone.stored(list(ALONE)), "share": self.share}
        own["advantage"] = self.advantage
        # Most scopes have no labels, and the learner is written at each outcome.
        has_learned = self.weights.agents or self.share != LabelScorer.share
        return self.plain.stored() | ({"labels": own} if has_learned else {})

    @classmethod
    def restored(cls, data: Mapping[str, Any]) -> Self:
        plain = AnswerScorer.restored(data)
        if (own := data.get("labels")) is None:
            return cls(plain)
        alone = ALONE_PRIOR.restored(own["alone"], list(ALONE))
        return cls(plain, LabelWeights.restored(own["weights"]), alone, own["share"], own["advantage"])

    def _plain_after(self, scores: LabelScores, grades: Grades) -> AnswerScorer:
        """The plain vote learns how its own choice did or, failing that, the one that was shown."""
        if (plain := scores.plain) is None or not any(name in grades.known for name in plain.names):
            return self.plain
        shown, heard = scores.observation.winner, plain.observation
        is_own = plain.names[plain.top] in grades.known or shown not in range(len(heard.votes))
        plain.observation = replace(heard, winner=None if is_own else shown)
        return self.plain.learn(plain, grades)

    def _blend_after(
        self, scores: LabelScores, plain: AnswerScores, graded: Mapping[int, float]
    ) -> dict[str, Any]:
        model = scores.model.model.updated_in_part(scores.options, scores.by_all.tolist(), graded)
        ours, theirs = (_likelihood(own, graded) for own in (scores.by_all, scores.by_vote))
        share = self.share * ours / (self.share * ours + (1 - self.share) * theirs)
        # The expected lead needs no grade, so it is fair under any feedback.
        lead = scores.probability(scores.candidates("learned")[0]) - scores.probability(Candidate(plain.top))
        return {
            "weights": scores.model.drifted(model, plain.agents),
            "share": FIXED_SHARE + (1 - 2 * FIXED_SHARE) * share,
            "advantage": self.advantage + (lead - self.advantage) / ADVANTAGE_MEMORY,
        }


def _likelihood(chances: Array, graded: Mapping[int, float]) -> float:
    rows, grades = list(graded), np.array(list(graded.values()))
    rest = max(1 - chances[rows].sum(), 0)
    return float(chances[rows] @ grades + (1 - grades.max()) * rest) + 1e-12
