"""A scope's latest graded decisions: in their order, by label and by field."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from margin_agents._util.figures import percent
from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.corrections import Node, told
from margin_agents.answers.comparison.fields.slots import IN, LIST, OBJECT
from margin_agents.reporting.activity import FAIR_SHARE
from margin_agents.reporting.summary import Table
from margin_agents.store import DecisionRecord, Store, views
from margin_agents.store.metrics import POOL, UNITS, tally_of_grades, tally_of_presumed

LATEST = 1000
FIRST_POINT, MOST_POINTS = 10, 40
_AT_ONCE = 100

Outcome = Mapping[str, float]
"""This has the grade of the pool and of each graded agent."""


class Point(NamedTuple):
    graded: int
    pool: float
    agent: float | None


@dataclass
class _Label:
    given: list[float] = field(default_factory=list)
    """These are the grades of the answers that gave it."""
    found: list[bool] = field(default_factory=list)
    """For each task of which it is the stated truth, this says whether the pool gave it."""
    taken_for: Counter[str] = field(default_factory=Counter)


class Breakdown:
    """It counts as the sums behind `status` do, so it leaves out what an audit didn't draw."""

    def __init__(self, store: Store, scope: str, since: float | None) -> None:
        self.outcomes: list[Outcome] = []
        self.has_presumed = False
        self._labels: defaultdict[str, _Label] = defaultdict(_Label)
        self._fields: defaultdict[str, list[Outcome]] = defaultdict(list)
        latest = [seen for _, seen, _, time in store.recent(scope, _AT_ONCE) if time >= (since or 0)]
        self.is_by_field = any(seen.shown for seen in latest)
        self.is_audited = any(seen.drawn is not None for seen in latest)
        for record, grades in _graded(store, scope, since or 0):
            self._add(record, grades)

    def curve(self, agent: str | None) -> list[Point]:
        """Give the accuracy so far. Each answer was given before its own grade was known."""
        shared = [outcome for outcome in self.outcomes if agent in outcome]
        is_fair = agent and len(shared) >= FAIR_SHARE * len(self.outcomes)
        outcomes = shared if is_fair else self.outcomes
        if len(outcomes) < 2 * FIRST_POINT:
            return []
        pool, alone = (list(accumulate(row.get(who or POOL, 0) for row in outcomes)) for who in (POOL, agent))
        counts = range(len(outcomes), FIRST_POINT - 1, -(len(outcomes) // MOST_POINTS + 1))
        return [Point(n, pool[n - 1] / n, alone[n - 1] / n if is_fair else None) for n in reversed(counts)]

    def labels_table(self) -> Table:
        """Where only mistakes are reported, they alone have a truth, and so recall can't be told."""
        rows = []
        for name, label in sorted(self._labels.items(), key=lambda item: (-_mistakes(item[1]), item[0])):
            precision = fmean(label.given) if label.given else None
            recall = fmean(label.found) if label.found and not self.has_presumed else None
            mistaken = "".join(f"{other} ({count:,})" for other, count in label.taken_for.most_common(1))
            figures = f"{len(label.given):,}", percent(precision), f"{len(label.found):,}", percent(recall)
            rows.append([name, *figures, mistaken or "-"])
        return Table(["label", "predicted", "precision", "true", "recall", "most often taken for"], rows)

    def fields_table(self) -> Table:
        rows = []
        for name, outcomes in sorted(self._fields.items(), key=lambda item: (_mean(item[1], POOL), item[0])):
            counts = Counter(agent for outcome in outcomes for agent in outcome if agent != POOL)
            rivals = sorted(agent for agent, count in counts.items() if count >= FAIR_SHARE * len(outcomes))
            accuracies = {agent: _mean(outcomes, agent) for agent in rivals}
            highest = max(accuracies.values(), default=None)
            best = [agent for agent in rivals if accuracies[agent] == highest]
            who = f"a tie of {len(best)}" if len(best) > 1 else next(iter(best), "-")
            rows.append([name, f"{len(outcomes):,}", percent(_mean(outcomes, POOL)), percent(highest), who])
        return Table(["field", "checked", "the pool", "best alone", "best agent"], rows)

    def _add(self, record: DecisionRecord, grades: Grades) -> None:
        tally = (tally_of_presumed if grades.is_hint else tally_of_grades)(record, grades)
        if record.decision.abstained or not tally.of(POOL, "graded"):
            return
        graded = (who for who in (POOL, *tally.agents) if tally.of(who, "graded"))
        self.outcomes.append(outcome := {who: tally.of(who, "grades") / UNITS for who in graded})
        self.has_presumed |= grades.is_hint
        options = record.kind_options or {}
        if options.get("multiple"):
            self._add_labels(record, grades)
        elif "choices" in options:
            self._add_label(record.decision.answer, grades.truth, outcome[POOL])
        else:
            for name, marked in _marked_fields(record, grades):
                self._fields[name].append(marked)

    def _add_label(self, answer: str, truth: str | None, grade: float) -> None:
        """A thumb names the truth only when it is up, so counting it would flatter the recall."""
        self._labels[answer].given.append(grade)
        if truth:
            self._labels[truth].found.append(answer == truth)
            self._labels[truth].taken_for.update({answer} - {truth})

    def _add_labels(self, record: DecisionRecord, grades: Grades) -> None:
        given = json.loads(record.decision.answer)
        right = Node.of(given)
        for part in json.loads(grades.truth or "[]"):
            right = told(right, part)
        for label in given if grades.truth or grades.thumb == 1 else ():
            self._labels[label].given.append(label in right.value)
        for label in right.value if grades.truth else ():
            self._labels[label].found.append(label in given)


def _graded(store: Store, scope: str, since: float) -> Iterator[tuple[DecisionRecord, Grades]]:
    """Give the outcomes, and those that were presumed from silence. A judge's word is neither."""
    latest = views.latest_outcomes(store, scope, LATEST)
    latest = [event for event in latest if event.time >= since and event.grades.source != "judge"]
    for start in range(0, len(latest), _AT_ONCE):
        page = latest[start : start + _AT_ONCE]
        found = views.by_id(store, [event.id for event in page])
        for event in page:
            if (stored := found.get(event.id)) and (
                grades := event.grades if event.grades.is_hint else stored.grades
            ):
                yield stored.record, grades


def _marked_fields(record: DecisionRecord, grades: Grades) -> Iterator[tuple[str, Outcome]]:
    if (shown := record.observation.shown) is None or grades.marks is None:
        return
    # The marks don't name these, but leaving them out would flatter the pool.
    yield from [("(found by no agent)", {POOL: 0.0})] * grades.marks.missed
    columns = {POOL: shown} | {vote.agent: vote.column for vote in record.observation.votes if vote.column}
    for index, right in grades.marks.right.items():
        slot = shown.slots[index]
        # An item counts if it belongs or the pool gave it. An object or a list counts through its parts.
        if IN in (right, shown.groups[index]) if slot.role == "item" else right not in (OBJECT, LIST):
            name = f"{slot.name} (which items)" if slot.role == "item" else slot.name or "value"
            yield name, {who: column.groups[index] == right for who, column in columns.items()}


def _mean(outcomes: Sequence[Outcome], who: str) -> float:
    return fmean(outcome[who] for outcome in outcomes if who in outcome)


def _mistakes(label: _Label) -> float:
    return len(label.given) - sum(label.given) + label.found.count(False)
