"""What a verifier's or a judge's grade is worth, learned from the outcomes that people give."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from margin_agents.answers.comparison.evidence import PASS_MARK, Candidate
from margin_agents.learning.features import logit
from margin_agents.learning.linear.logit import Array, BayesianLogit, Drift, sigmoid
from margin_agents.learning.observation import Check, CheckGrades, Observation, Posterior
from margin_agents.learning.scorers.base import Scores

WEIGHTS = ("constant", "gap")
"""The gap is how far a pass lies above a fail, in log-odds."""
PRIORS = {
    "verifier": BayesianLogit.new([(0, 0.5), (10, 4)]),
    "judge": BayesianLogit.new([(0, 0.1), (2.2, 1.2)]),
}
CORRECTION_WEIGHTS = ("constant", "odds", "by_rivals")
CORRECTION = BayesianLogit.new([(0, 0.3), (1, 0.1), (1, 0.3)])
CORRECTION_DRIFT = Drift.toward(CORRECTION, 0.002)
DRIFTS = {role: Drift.toward(prior, 0.001) for role, prior in PRIORS.items()}
LEAST_PRIOR = 0.005
"""The vote is never so sure of an answer that no check could change its mind."""
LEAST_GAP = 0.7
"""A judge teaches the pool only while its pass gives an answer twice the odds of its fail."""
MEMORY, MOST_CHECKS = 500, 16


class Worth(NamedTuple):
    """What is known of one check."""

    model: BayesianLogit
    compared: float = 0
    """People graded so many of the answers that it graded. Older ones fade."""
    contradicted: float = 0
    judged: int = 0
    pass_rate: float = 0.5
    """A judge's grade counts beside its usual one, or one that passes everything would make the pool sure."""

    @property
    def gap(self) -> float:
        return float(self.model.mean[1])

    @property
    def widest_gap(self) -> float:
        """The gap may turn out this wide. The floor lets a discredited judge recover on near ties."""
        return max(self.gap + math.sqrt(self.model.covariance[1, 1]), LEAST_GAP)

    def features(self, grade: float) -> Array:
        return np.array([1, grade - self.pass_rate])

    def evidence(self, grade: float, *, outranks: bool) -> float:
        """Say how far this grade moves an answer's log-odds.

        The constant also takes up the vote's own errors. In what a judge teaches, it would feed them back.
        """
        return self.gap * (grade - self.pass_rate) + (float(self.model.mean[0]) if outranks else 0)


@dataclass(frozen=True)
class Worths:
    """A scope keeps the checks that it has heard from most lately."""

    by_check: Mapping[Check, Worth] = field(default_factory=dict)
    correction: BayesianLogit = CORRECTION
    """Judges may err with the vote, or with each other. This turns Bayes' posterior into the probability."""

    def of(self, check: Check) -> Worth:
        return self.by_check.get(check) or Worth(PRIORS[check.role])

    def outranks(self, check: Check) -> bool:
        """A verifier outranks the vote until people contradict it more than twice, and one time in ten."""
        worth = self.of(check)
        return check.role == "verifier" and worth.contradicted <= 2 + 0.1 * worth.compared

    def ruling(self, grades: CheckGrades) -> float | None:
        """Find the grade of a check that outranks the vote."""
        return next((grade for check, grade in grades.items() if self.outranks(check)), None)

    def evidence(self, grades: CheckGrades) -> float:
        return sum(
            self.of(check).evidence(grade, outranks=self.outranks(check)) for check, grade in grades.items()
        )

    def corrected(self, posterior: Posterior) -> float:
        return self.correction.probability(np.array([1, *posterior]))

    def can_teach(self, checks: Iterable[Check]) -> bool:
        return any(self.of(check).gap >= LEAST_GAP for check in checks)

    def after_judging(self, grades: CheckGrades) -> Self:
        changed = {}
        for check, grade in grades.items():
            worth = self.of(check)
            rate = worth.pass_rate + (grade - worth.pass_rate) / min(worth.judged + 20, MEMORY)
            changed[check] = worth._replace(judged=worth.judged + 1, pass_rate=rate)
        return self._with(changed)

    def after_outcome(self, prior: float, grades: CheckGrades, outcome: float) -> Self:
        """Learn what each check adds to the vote's `prior` and to the other checks."""
        evidence = sum(self.of(check).evidence(grade, outranks=True) for check, grade in grades.items())
        chance, changed = float(sigmoid(logit(prior, LEAST_PRIOR) + evidence)), {}
        for check, grade in grades.items():
            worth, kept = self.of(check), 1 - 1 / MEMORY
            model = worth.model.updated_once(worth.features(grade), outcome, chance)
            changed[check] = worth._replace(
                model=model.drifted(DRIFTS[check.role]),
                compared=kept * worth.compared + 1,
                contradicted=kept * worth.contradicted + ((grade >= PASS_MARK) != (outcome >= PASS_MARK)),
            )
        return self._with(changed)

    def after_returning(self, posterior: Posterior, outcome: float) -> Self:
        learned = self.correction.updated_once(np.array([1, *posterior]), outcome)
        return replace(self, correction=learned.drifted(CORRECTION_DRIFT))

    def without(self, name: str) -> Self:
        kept = {check: worth for check, worth in self.by_check.items() if check.name != name}
        return replace(self, by_check=kept) if kept else type(self)()

    def stored(self) -> dict[str, Any]:
        checks = [[*check, worth.model.stored(WEIGHTS), *worth[1:]] for check, worth in self.by_check.items()]
        return {"checks": checks, "correction": self.correction.stored(CORRECTION_WEIGHTS)} if checks else {}

    @classmethod
    def restored(cls, data: Mapping[str, Any]) -> Self:
        by_check = {
            Check(role, name): Worth(PRIORS[role].restored(model, WEIGHTS), *counts)
            for role, name, model, *counts in data.get("checks", ())
        }
        if "correction" not in data:
            return cls(by_check)
        return cls(by_check, CORRECTION.restored(data["correction"], CORRECTION_WEIGHTS))

    def _with(self, changed: Mapping[Check, Worth]) -> Self:
        others = [(check, worth) for check, worth in self.by_check.items() if check not in changed]
        return replace(self, by_check=dict([*others, *changed.items()][-MOST_CHECKS:]))


class Weighed(NamedTuple):
    """A candidate in the light of its checks."""

    candidate: Candidate
    group: int | None
    prior: float
    grades: CheckGrades
    ruling: float | None
    evidence: float
    posterior: Posterior = Posterior(0, 0)
    probability: float = 0
    merit: float = 0
    """Among candidates with the same ruling, the highest merit wins. It is in log-odds."""

    @property
    def rank(self) -> tuple[float, float]:
        """An answer without a ruling ranks below a pass, and above a fail."""
        return PASS_MARK - 1e-9 if self.ruling is None else self.ruling, round(self.merit, 9)


def checks_in(observation: Observation) -> dict[str | None, CheckGrades]:
    """Give a decision's checks as `weighed` takes them. Votes for the same answer share them."""
    votes = observation.votes
    by_group = {
        None if own.vote is None else votes[own.vote].group: own.grades for own in observation.checked
    }
    groups: dict[str | None, int | None] = {None: None} | {vote.agent: vote.group for vote in votes}
    return {agent: by_group[group] for agent, group in groups.items() if group in by_group}


def weighed(
    scores: Scores, candidates: Sequence[Candidate], checks: Mapping[str | None, CheckGrades], worths: Worths
) -> list[Weighed]:
    """Apply Bayes' rule to the candidates, which come in the vote's order.

    `checks` go by agent, and under `None` are those of an answer that no agent gave.
    """
    votes, found = scores.observation.votes, []
    for candidate, prior in zip(candidates, scores.priors(candidates), strict=True):
        vote = None if candidate.vote is None else votes[candidate.vote]
        grades, prior = checks.get(vote and vote.agent, {}), min(max(prior, LEAST_PRIOR), 1 - LEAST_PRIOR)
        group = vote and vote.group
        found.append(Weighed(candidate, group, prior, grades, worths.ruling(grades), worths.evidence(grades)))
    by_group = {own.group: own for own in sorted(found, key=lambda own: (bool(own.grades), own.evidence))}
    masses = {group: own.prior * math.exp(own.evidence) for group, own in by_group.items()}
    none = max(1 - sum(own.prior for own in by_group.values()), LEAST_PRIOR)
    results, ceiling = [], 1.0
    for own in found:
        # Another spelling of the same answer may have been checked in its place.
        evidence = own.evidence if own.grades else by_group[own.group].evidence
        rivals = sum(mass for group, mass in masses.items() if group != own.group)
        by_rivals = math.log((1 - own.prior) / (none + rivals)) if scores.is_exclusive else 0
        posterior = Posterior(logit(own.prior, LEAST_PRIOR) + evidence, by_rivals)
        # With equal evidence the vote's order stands, whichever rule made it.
        ceiling = min(ceiling, own.prior)
        merit = evidence + (math.log(ceiling) if scores.is_exclusive else logit(ceiling, LEAST_PRIOR))
        probability = worths.corrected(posterior) if own.ruling is None else posterior.chance
        results.append(
            own._replace(evidence=evidence, posterior=posterior, probability=probability, merit=merit)
        )
    return results
