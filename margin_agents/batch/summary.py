"""The figures of a run: accuracy with its interval, and stated against calibrated against actual."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist, fmean

from margin_agents.batch.task import Result
from margin_agents.records import BLAMELESS

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Score:
    """Shares run from 0 to 1. Accuracy is over `asked`; the last three are over the answers given."""

    asked: int
    """This counts all tasks, but for those on which the strategy did without the agent."""
    answered: int
    correct: float
    """This is a whole number, unless records are scored by their share of right fields."""
    accuracy: float | None
    interval: tuple[float, float] | None
    """This is Wilson's interval, at 95%."""
    stated: float | None = None
    calibrated: float | None = None
    actual: float | None = None


@dataclass(frozen=True)
class Scores:
    tasks: int
    agents: dict[str, Score]
    pool: Score
    oracle: Score
    """The oracle is right whenever any agent is."""


@dataclass(frozen=True)
class Summary(Scores):
    correct: float
    resumed: int
    unanswered: int
    abstained: int
    ungraded: int
    failed: dict[str, int]
    """This counts the tasks on which each agent gave no answer."""
    cost: float | None
    groups: dict[str, Scores]
    predicted: int
    """So many tasks without a truth got a decision. They are in the counts and the cost, and in no score."""


def summarize(every: Iterable[Result], agents: Sequence[str]) -> Summary:
    results, costs = [], []
    counts: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    for result in every:
        if result.has_truth:
            results.append(result)
        failed += _failed([result])
        if decision := result.decision:
            costs.append(decision.cost)
            counts.update(
                resumed=result.resumed, abstained=decision.abstained, predicted=not result.has_truth
            )
            counts["ungraded"] += result.has_truth and decision.agent not in result.grades
        counts["unanswered"] += decision is None
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group, []).append(result)
    overall = _scores(results, agents)
    return Summary(
        **vars(overall),
        correct=overall.pool.correct,
        resumed=int(counts["resumed"]),
        unanswered=int(counts["unanswered"]),
        abstained=int(counts["abstained"]),
        ungraded=int(counts["ungraded"]),
        predicted=int(counts["predicted"]),
        failed=dict(failed),
        cost=sum(filter(None, costs), 0.0) if costs and None not in costs else None,
        groups={group: _scores(members, agents) for group, members in groups.items()},
    )


def _scores(results: Sequence[Result], agents: Sequence[str]) -> Scores:
    answers: dict[str, list[tuple[float | None, float | None, float]]] = {agent: [] for agent in agents}
    chosen: list[tuple[None, float | None, float]] = []
    for result in results:
        if (decision := result.decision) is None:
            continue
        for response in result.responses:
            if (right := result.grades.get(response.agent)) is not None:
                answers[response.agent].append((response.confidence, response.calibrated, right))
        if result.merged is not None:
            chosen.append((None, _mean([field.probability for field in decision.fields]), result.merged))
        elif decision.agent in result.grades and not decision.abstained:
            chosen.append((None, decision.probability, result.correct))
    graded = (
        [result.grades[response.agent] for response in result.responses if response.agent in result.grades]
        for result in results
    )
    possible = [(None, None, max(grades)) for grades in graded if grades]
    tasks = len(results)
    asked = Counter(response.agent for result in results for response in result.responses) + _failed(results)
    by_agent = {agent: _score(given, asked[agent]) for agent, given in answers.items()}
    return Scores(tasks, by_agent, _score(chosen, tasks), _score(possible, tasks))


def _failed(results: Sequence[Result]) -> Counter[str]:
    """An agent that was not waited for, or not paid for, has not failed."""
    failures = (failure for result in results for failure in result.failures)
    return Counter(failure.agent for failure in failures if failure.cause not in BLAMELESS)


def _score(answers: Sequence[tuple[float | None, float | None, float]], tasks: int) -> Score:
    correct = sum(right for _, _, right in answers)
    means = (_mean([answer[column] for answer in answers]) for column in range(3))
    if not tasks:
        return Score(0, 0, 0, None, None)
    return Score(tasks, len(answers), correct, correct / tasks, wilson(correct, tasks), *means)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def wilson(correct: float, tasks: int) -> tuple[float, float]:
    centre = correct + _Z**2 / 2
    spread = _Z * sqrt(correct * (tasks - correct) / tasks + _Z**2 / 4)
    return max((centre - spread) / (tasks + _Z**2), 0.0), min((centre + spread) / (tasks + _Z**2), 1.0)
