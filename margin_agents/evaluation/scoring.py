"""The calibration side of a replay or a shift: every method on the same rows, run after run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from margin_agents.answers.kinds.text import spelling
from margin_agents.errors import InputError, MissingExtraError
from margin_agents.evaluation import calibrators
from margin_agents.evaluation.metrics import BINS, Bootstrap, Draws, Estimate, bin_of, measures
from margin_agents.evaluation.orders import Order
from margin_agents.evaluation.results import AgentResult, Bin, Comparison, Moment
from margin_agents.evaluation.trace import Entry, Floats, Trace

FAMILIES = {
    "raw": ("raw",),
    "static": ("temperature", "platt", "histogram"),
    "online": ("online_platt", "window_histogram"),
}
MOMENTS = 30
SHORTEST_MOMENT = 10


class Scoreboard:
    """Static methods are fitted before the place `fit_until` of a run. All are scored from `start` on."""

    def __init__(self, trace: Trace, bootstrap: Bootstrap, fit_until: int, start: int) -> None:
        self._trace, self._bootstrap, self._fit_until, self._start = trace, bootstrap, fit_until, start
        self._draws: dict[str, dict[str, list[Draws]]] = defaultdict(lambda: defaultdict(list))
        self._bins: dict[str, Floats] = defaultdict(lambda: np.zeros((3, BINS)))
        self._trust: list[list[Moment]] = []
        self._scored = np.zeros(len(trace.tasks), bool)

    def add(self, order: Order, margin: Floats) -> None:
        """Score one run, given what MARGIN made of each row in it."""
        trace = self._trace
        split = list(calibrators.streams(trace, order, self._fit_until, self._start))
        values = {
            name: calibrators.calibrated(trace, split, rival) for name, rival in calibrators.rivals().items()
        }
        rows = ~np.isnan(values["raw"] + trace.correct)
        if not rows.any():
            raise InputError(f"{trace.name} has too few known outcomes to score. Grade more of its answers.")
        self._scored[trace.task[rows]] = True
        for name, all_values in (values | {"margin": margin}).items():
            found = measures(self._bootstrap, trace.task[rows], all_values[rows], trace.correct[rows])
            for measure, draws in found.items():
                if not np.isnan(draws[0]):
                    self._draws[measure][name].append(draws)
            if name in ("raw", "margin"):
                self._bins[name] += binned(all_values[rows], trace.correct[rows])
        self._trust = self._trust or _trust(trace, order, margin)

    def runs(self, measure: str, method: str) -> list[float]:
        return [float(draws[0]) for draws in self._draws[measure][method]]

    def fields(self, **more: Mapping[str, Estimate]) -> dict[str, Any]:
        """Give the fields of a `Calibration` that the runs decide, and the figures of `more` measures."""
        means = {
            measure: {name: np.mean(runs, axis=0) for name, runs in self._draws[measure].items()}
            for measure in ("ece", "brier", "pairwise")
        }
        estimates = {
            key: {name: Estimate.of(draws) for name, draws in by.items()} for key, by in means.items()
        }
        errors, against = means["ece"], {}
        for family, members in FAMILIES.items():
            rival = min((name for name in members if name in errors), key=lambda name: errors[name][0])
            lead = Estimate.of(errors[rival] - errors["margin"])
            against[family] = comparison(rival, lead, int(self._scored.sum()))
        return {
            **figures({**estimates, **more}),
            "margin_against": against,
            "reliability": {name: reliability(bins) for name, bins in self._bins.items()},
            "agents": self._agents(),
            "notes": notes_on(self._trace) + ([] if "platt" in errors else [_WITHOUT_SCIPY]),
        }

    def _agents(self) -> list[AgentResult]:
        trace = self._trace
        counts = np.bincount(trace.agent)
        right, stated = (
            100 * np.bincount(trace.agent, np.nan_to_num(values)) / counts
            for values in (trace.grade, trace.confidence)
        )
        agents = [
            AgentResult(
                name=name,
                tasks=counts[index],
                accuracy=right[index],
                stated=stated[index],
                cost=trace.prices[name],
                trust=self._trust[index],
            )
            for index, name in enumerate(trace.agents)
        ]
        return sorted(agents, key=lambda agent: -agent.accuracy)


_WITHOUT_SCIPY = str(MissingExtraError.naming("Comparing with temperature and Platt scaling", "replay"))


def figures(estimates: Mapping[str, Mapping[str, Estimate]]) -> dict[str, Any]:
    """Turn estimates by measure and method into a result's fields."""
    values = {key: {name: estimate.value for name, estimate in by.items()} for key, by in estimates.items()}
    intervals = {
        key: {name: (estimate.low, estimate.high) for name, estimate in by.items()}
        for key, by in estimates.items()
    }
    return {**values, "intervals": intervals}


def comparison(rival: str, lead: Estimate, tasks: int) -> Comparison:
    return Comparison(
        rival=rival, lead=lead.value, interval=(lead.low, lead.high), tasks=tasks, call=lead.call(tasks)
    )


def binned(confidence: Floats, correct: Floats) -> Floats:
    """Give each bin's count, summed confidence and summed outcomes."""
    return np.array([np.bincount(bin_of(confidence), values, BINS) for values in (None, confidence, correct)])


def reliability(bins: Floats) -> list[Bin]:
    return [
        Bin(confidence=100 * stated / count, accuracy=100 * right / count, share=100 * count / bins[0].sum())
        for count, stated, right in bins.T
        if count
    ]


def notes_on(trace: Trace) -> list[str]:
    """Say what a reader must know of this trace to trust the figures."""
    notes = []
    if len(trace.agents) > 1 and all(entry.answer is None for entry in trace.rows):
        notes.append(
            "The trace has no answers, so agreement can't be seen and each vote picks one agent. "
            "Add the column `answer` to see what voting gives."
        )
    if any(entry.likeness and entry.likeness.size for entry in trace.rows):
        notes.append(
            "The answers are prose, so the learned vote goes by how alike they are. "
            "The other votes count only answers that are the same text."
        )
    elif trace.by_field.any():
        notes.append(
            "The answers are records, and accuracy is the share of right fields. The learned and MARGIN "
            "votes merge them, so they can beat the oracle, which like the other votes picks one whole."
        )
    elif split := sum(map(_is_split_by_spelling, trace.tasks)):
        notes.append(
            f"In {split:,} of {len(trace.tasks):,} tasks, right answers differ only in case or punctuation, "
            "which splits their votes. Write answers that agree as exactly the same text."
        )
    if estimated := int(trace.is_estimated.sum()):
        is_indirect = trace.rows[0].lessons is not None
        calibration = "It flatters calibration too." if is_indirect else "Calibration is of the graded ones."
        notes.append(
            f"The graded tasks are no fair sample, so accuracy also counts {estimated:,} ungraded answers, "
            f"each by its chance of being right. That favours the pool. {calibration}"
        )
    if unknown := int(np.isnan(trace.grade).sum()):
        notes.append(
            f"{unknown:,} of {len(trace.rows):,} answers have no known outcome. Accuracy counts them as "
            "wrong, and its intervals allow for either. Calibration leaves them out, which can bias it."
        )
    if unstated := sum(entry.source == "unstated" for entry in trace.rows):
        notes.append(f"{unstated:,} of {len(trace.rows):,} answers state no confidence, and count as 50%.")
    return notes


def _is_split_by_spelling(task: Sequence[Entry]) -> bool:
    right = {entry.answer for entry in task if entry.answer and entry.correct == 1}
    return len(right) > 1 and len(set(map(spelling, right))) < len(right)


def _trust(trace: Trace, order: Order, calibrated: Floats) -> list[list[Moment]]:
    length = max(-(-len(order.tasks) // MOMENTS), SHORTEST_MOMENT)
    rows = ~np.isnan(calibrated + trace.correct)
    cell = (trace.agent * MOMENTS + np.argsort(order.tasks)[trace.task] // length)[rows]
    sums = [
        np.bincount(cell, values[rows], len(trace.agents) * MOMENTS).reshape(-1, MOMENTS)
        for values in (np.full(len(rows), 0.01), trace.confidence, calibrated, trace.correct)
    ]
    return [
        [
            Moment(
                tasks=min((moment + 1) * length, len(order.tasks)),
                stated=stated / count,
                calibrated=trusted / count,
                accuracy=right / count,
            )
            for moment, (count, stated, trusted, right) in enumerate(agent)
            if count
        ]
        for agent in np.stack(sums, axis=-1)
    ]
