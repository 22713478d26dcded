"""Where feedback is one-sided, each report brings presumed outcomes of silent decisions with it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.feedback.grading import Feedback
from margin_agents.feedback.runs import shared_out
from margin_agents.learning import estimates, silence
from margin_agents.learning.calibration import Settings
from margin_agents.learning.learner import Learner
from margin_agents.learning.silence import Fate
from margin_agents.store import NewGrades, Store, StoredDecision, views
from margin_agents.store.metrics import state_of

NEIGHBOURS = 60
"""The presumed decisions are drawn from so many before the reported one, so that they are of its time."""
SAMPLE = 30


def balanced(store: Store, news: Sequence[NewGrades], now: float) -> list[NewGrades]:
    """Add to the first feedback on each decision what the silence around it teaches."""
    by_id = {new.stored.record.decision.id: new for new in news}
    by_scope: defaultdict[str, dict[str, Fate]] = defaultdict(dict)
    for decision_id, new in by_id.items():
        record = new.stored.record
        if not (new.stored.is_graded or new.grades.is_empty):
            is_right = state_of(record, new.grades) == "right"
            by_scope[record.decision.scope][decision_id] = Fate(
                (decision_id,), record.decision.key, record.time, record.decision.probability, now, is_right
            )
    for scope, reported in by_scope.items():
        learner = store.last_known(scope)
        rates, first = learner.reports.rates, next(iter(reported))
        if learner.reports.is_fit_due(len(reported)):
            fates = _with(reported, views.fates(store, scope, silence.MOST_DECISIONS))
            if (rates := silence.fit(fates, partial(_untaught, store, fates, learner.settings))) != (
                learner.reports.rates
            ):
                by_id[first] = by_id[first]._replace(rates=rates)
        reports = silence.runs_of(reported.values()) if rates.presumed else []
        for number, report in enumerate(reports, learner.reports.number):
            count = NEIGHBOURS * (4 if rates.by_runs else 1)
            before = _with(reported, views.fates(store, scope, count, until=report.made))
            if before and before[-1].ids[0] in report.ids:
                hints = list(_presumed(store, rates.draw(before, number)))
                by_id[report.ids[-1]] = by_id[report.ids[-1]]._replace(hints=hints)
    return list(by_id.values())


def _with(reported: Mapping[str, Fate], fates: Sequence[Fate]) -> list[Fate]:
    """Count the feedback that is about to be saved."""
    return [
        new._replace(is_picked=fate.is_picked) if (new := reported.get(fate.ids[0])) else fate
        for fate in fates
    ]


def _untaught(store: Store, fates: Sequence[Fate], settings: Settings) -> list[float]:
    sample = views.observations(store, [fate.ids[0] for fate in fates[:: 1 + len(fates) // SAMPLE]])
    learner = Learner.new(settings)
    pairs = [estimates.probabilities_of_choice(learner, seen) for seen in sample]
    return [fmean(side) for side in zip(*pairs, strict=True)] or [0.5]


def _presumed(store: Store, units: Sequence[Fate]) -> Iterator[tuple[StoredDecision, Grades]]:
    ids = {decision for unit in units for decision in unit.ids}
    found = {stored.record.decision.id: stored for stored in store.find("id", *ids)} if ids else {}
    for unit in units:
        steps = [found[decision] for decision in unit.ids if decision in found]
        graded = (
            shared_out(steps, float(unit.is_right))
            if len(steps) > 1
            else [(step, Feedback(correct=unit.is_right).added_to(None, step.record, {})) for step in steps]
        )
        yield from ((step, replace(grades, source="silence")) for step, grades in graded)
