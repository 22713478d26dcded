"""The figures of a run: accuracy with its interval, and stated against calibrated against actual."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist, fmean

from margin_agents.batch.task import Result

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Score:
    """Shares run from 0 to 1. Accuracy is over `asked`; the last three are over the answers given."""

    asked: int
    """All tasks, but for those on which a cascade spared the agent."""
    answered: int
    correct: int
    accuracy: float | None
    interval: tuple[float, float] | None
    """Wilson's, at 95%."""
    stated: float | None = None
    calibrated: float | None = None
    actual: float | None = None


@dataclass(frozen=True)
class Scores:
    tasks: int
    agents: dict[str, Score]
    pool: Score
    oracle: Score
    """Right whenever any agent is."""


@dataclass(frozen=True)
class Summary(Scores):
    correct: int
    resumed: int
    unanswered: int
    abstained: int
    ungraded: int
    failed: dict[str, int]
    """By agent, on how many tasks it gave no answer."""
    cost: float | None
    groups: dict[str, Scores]


def summarize(results: Sequence[Result], agents: Sequence[str]) -> Summary:
    decided = [(result, result.decision) for result in results if result.decision]
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group, []).append(result)
    costs = [decision.cost for _, decision in decided if decision.cost is not None]
    overall = _scores(results, agents)
    return Summary(
        **vars(overall),
        correct=overall.pool.correct,
        resumed=sum(result.resumed for result in results),
        unanswered=len(results) - len(decided),
        abstained=sum(decision.abstained for _, decision in decided),
        ungraded=sum(decision.agent not in result.grades for result, decision in decided),
        failed=dict(_failed(results)),
        cost=sum(costs) if costs and len(costs) == len(decided) else None,
        groups={group: _scores(members, agents) for group, members in groups.items()},
    )


def _scores(results: Sequence[Result], agents: Sequence[str]) -> Scores:
    answers: dict[str, list[tuple[float | None, float | None, bool]]] = {agent: [] for agent in agents}
    chosen = []
    for result in results:
        if (decision := result.decision) is None:
            continue
        for response in result.responses:
            if (right := result.grades.get(response.agent)) is not None:
                answers[response.agent].append((response.confidence, response.calibrated, right))
        if decision.agent in result.grades and not decision.abstained:
            chosen.append((None, decision.probability, result.correct))
    possible = [(None, None, any(result.grades.values())) for result in results if result.grades]
    tasks = len(results)
    asked = Counter(response.agent for result in results for response in result.responses) + _failed(results)
    by_agent = {agent: _score(given, asked[agent]) for agent, given in answers.items()}
    return Scores(tasks, by_agent, _score(chosen, tasks), _score(possible, tasks))


def _failed(results: Sequence[Result]) -> Counter[str]:
    return Counter(failure.agent for result in results for failure in result.failures)


def _score(answers: Sequence[tuple[float | None, float | None, bool]], tasks: int) -> Score:
    correct = sum(right for _, _, right in answers)
    means = (_mean([answer[column] for answer in answers]) for column in range(3))
    if not tasks:
        return Score(0, 0, 0, None, None)
    return Score(tasks, len(answers), correct, correct / tasks, wilson(correct, tasks), *means)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def wilson(correct: int, tasks: int) -> tuple[float, float]:
    centre = correct + _Z**2 / 2
    spread = _Z * sqrt(correct * (tasks - correct) / tasks + _Z**2 / 4)
    return max((centre - spread) / (tasks + _Z**2), 0.0), min((centre + spread) / (tasks + _Z**2), 1.0)
