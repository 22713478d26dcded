"""A store's history as a trace, and a trace as a warm start for a store."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from operator import itemgetter

from margin_agents._util.labels import check_label
from margin_agents._util.paths import StrPath
from margin_agents._util.times import iso
from margin_agents.answers.comparison.evidence import Grades
from margin_agents.answers.comparison.fields.grading import Marked
from margin_agents.errors import InputError
from margin_agents.evaluation.trace import Entry, Labelled, Lesson, Trace, grades_of
from margin_agents.learning import estimates
from margin_agents.learning.checks import checks_in
from margin_agents.learning.grades import implied_grades
from margin_agents.learning.observation import ANY_VERSION, Observation
from margin_agents.learning.scorers import scorer_for
from margin_agents.store import DecisionRecord, Store, views
from margin_agents.store.database import existing

MOST_ESTIMATED, MOST_DECISIONS = 5000, 50_000


def read_history(store: StrPath, scope: str | None = None, *, ungraded: bool = False) -> Trace:
    """Return the tasks that a scope has learned from, in that order, as a trace.

    A store's only scope needs no naming. If feedback was selective, the ungraded tasks follow, with estimated
    grades. With `ungraded`, the trace has every decision on record, oldest first.
    """
    with closing(Store(existing(store))) as opened:
        if ungraded:
            return _everything(opened, scope)
        scopes = [name for name in opened.scopes() if opened.learner(name).outcomes]
        if not scopes:
            raise InputError(
                "The store has no outcomes yet. Give feedback on some decisions, name a trace, or export "
                "with --ungraded."
            )
        if scope is None and len(scopes) == 1:
            scope = scopes[0]
        if scope is None or scope not in scopes:
            raise InputError(f"Name a scope that has outcomes, with --scope: {', '.join(map(repr, scopes))}.")
        if _is_taught_indirectly(opened, scope):
            return Trace(
                f"scope {scope}", _as_it_happened(opened, scope), True, opened.learner(scope).settings
            )
        tasks = [
            _entries(record.decision.id if record else f"imported/{number}", record, observation, grades)
            for number, (record, observation, grades) in enumerate(opened.history(scope), 1)
            if observation.drawn is not False and grades.known and observation.heard
        ]
        if not tasks:
            raise InputError(f"The history of the scope {scope!r} has been pruned. Give more feedback first.")
        estimated = _passed_over(opened, scope, len(tasks))
        return Trace(f"scope {scope}", tasks + estimated, not estimated, opened.learner(scope).settings)


def _everything(store: Store, scope: str | None) -> Trace:
    scopes = store.scopes(scope)
    if len(scopes) > 1:
        raise InputError(f"Name a scope, with --scope: {', '.join(map(repr, scopes))}.")
    tasks = [
        _entries(record.decision.id, record, record.observation, grades or Grades())
        for name in scopes
        for record, grades, *_ in views.newest_first(store, name, None, None, views.AT_ONCE)
        if record.observation.heard
    ]
    if not tasks:
        raise InputError("No decisions are on record. Check --store and --scope.")
    return Trace(f"scope {scopes[0]}", tasks[::-1], True, store.learner(scopes[0]).settings)


def _is_taught_indirectly(store: Store, scope: str) -> bool:
    return any(type_ != "outcome" or grades.is_guess for *_, type_, grades in views.lessons(store, scope))


def _as_it_happened(store: Store, scope: str) -> list[Sequence[Entry]]:
    """Give the latest decisions in their order, with what each taught and when, and with estimates."""
    newest = islice(views.newest_first(store, scope, None, None, views.AT_ONCE), MOST_DECISIONS)
    found = [stored for stored in newest if stored.record.observation.heard][::-1]
    made = [stored.record.time for stored in found]
    places = {stored.record.decision.id: place for place, stored in enumerate(found)}
    lessons: list[list[Lesson]] = [[] for _ in found]
    for decision, time, number, type_, grades in views.lessons(store, scope):
        if (place := places.get(decision)) is not None:
            lessons[place].append(Lesson(max(bisect_left(made, time) - 1 - place, 0), number, type_, grades))
    decisions = [(stored.record.observation, stored.grades or Grades()) for stored in found]
    expected, tasks = estimates.expected_grades(store.learner(scope), decisions), []
    for stored, (seen, grades), answers, taught in zip(found, decisions, expected, lessons, strict=True):
        certain = replace(grades, known={}) if grades.is_guess else grades.without_verifier
        entries, checks = _entries(stored.record.decision.id, stored.record, seen, certain), checks_in(seen)
        tasks.append(
            [
                entry._replace(estimated_grade=answer.grade, checks=checks.get(entry.agent), lessons=taught)
                for entry, answer in zip(entries[: len(seen.heard)], answers, strict=False)
            ]
        )
    return list(tasks)


def _passed_over(store: Store, scope: str, graded_tasks: int) -> list[Sequence[Entry]]:
    """Give the ungraded tasks with estimates, if the graded ones were picked for being hard or easy."""
    learner, recent = store.learner(scope), store.recent(scope, MOST_ESTIMATED + graded_tasks)
    recent = [decision for decision in recent if decision.observation.heard]
    graded = [task for task in recent if task.grades.known]
    ungraded = [task for task in recent if task.grades.is_empty and task.observation.drawn is None]
    if not estimates.is_selective(*([task.observation for task in side] for side in (graded, ungraded))):
        return []
    expected = estimates.expected_grades(
        learner, [(task.observation, task.grades) for task in ungraded + graded]
    )
    return [
        [
            entry._replace(estimated_grade=answer.grade)
            for entry, answer in zip(_entries(decision, stored.record, seen, grades), chances, strict=False)
        ]
        for (decision, seen, grades, _), chances in zip(ungraded, expected, strict=False)
        for stored in store.find("id", decision)
    ]


def warm_start(trace: Trace, store: StrPath, scope: str, *, add: bool = False) -> None:
    """Teach a scope a trace, in the trace's order. A scope that has outcomes takes more only with `add`."""
    check_label(scope, "A scope")
    with closing(Store(store)) as opened:
        if (outcomes := opened.learner(scope).outcomes) and not add:
            raise InputError(
                f"The scope {scope!r} has {outcomes:,} outcomes already, and a trace that is imported twice "
                "counts twice. To learn this one on top, pass add=True (on the command line, --add)."
            )
        observations = (
            Observation(tuple(vote._replace(version=ANY_VERSION) for vote in votes), trace.exclusive)
            for votes in trace.votes
        )
        recorded = [
            (place + lesson.delay, lesson.number, observation, lesson.grades)
            for place, (observation, task) in enumerate(zip(observations, trace.tasks, strict=True))
            for lesson in (
                [Lesson(0, 0, "outcome", grades_of(task))] if task[0].lessons is None else task[0].lessons
            )
            if lesson.type != "verdict"
        ]
        opened.warm_start(scope, [event[2:] for event in sorted(recorded, key=itemgetter(0, 1))])


def _entries(
    task: str, record: DecisionRecord | None, observation: Observation, grades: Grades
) -> Sequence[Entry]:
    responses = {response.agent: response for response in record.decision.responses} if record else {}
    # A shadow's prose or record was not compared with the others', as a replay would need.
    shadows = observation.shadows if scorer_for(observation.votes).goes_by_groups else ()
    votes, labelled = (*observation.heard, *shadows), record and _labelled(record, grades)
    implied = implied_grades(observation, grades, {})
    # A trace tells agreement by spelling alone. Long answers aren't stored, so they get a number.
    spelt = {vote.group: responses[vote.agent].answer for vote in reversed(votes) if record}
    if "" in spelt.values() or len(set(spelt.values())) < len(spelt):
        spelt = {}
    return [
        Entry(
            task,
            vote.agent,
            vote.confidence,
            implied.get(vote.agent),
            spelt.get(vote.group, f"answer {vote.group + 1}"),
            source=vote.source,
            version=vote.version,
            cost=responses[vote.agent].cost if record else None,
            likeness=vote.likeness,
            fields=Marked(vote.column, grades.marks) if vote.column else None,
            seconds=responses[vote.agent].seconds if record else None,
            time=iso(record.time) if record else None,
            prior=vote.prior,
            call_fits=float(vote.fits) if vote.checksum or not vote.fits else None,
            labelled=labelled,
            probabilities=responses[vote.agent].probabilities if labelled else None,
        )
        for vote in votes
    ]


def _labelled(record: DecisionRecord, grades: Grades) -> Labelled | None:
    options, known = record.kind_options or {}, grades.known
    if record.observation.shown or not (choices := tuple(options.get("choices", ()))):
        return None
    graded = {given.answer: known[given.agent] for given in record.decision.responses if given.agent in known}
    truth = grades.truth if grades.label is None else choices[grades.label]
    graded |= {truth: 1} if truth else {}
    return Labelled(choices, options.get("ordered", False), graded, record.task or "")
