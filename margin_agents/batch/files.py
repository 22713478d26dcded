"""From rows to tasks. All of them are checked before any model is asked."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from string import ascii_uppercase as letters
from typing import Any, TypedDict, Unpack

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import Row, bare, read_rows, unquoted
from margin_agents.answers import KIND_OPTIONS, KINDS, Kind, make_kind
from margin_agents.answers.kinds.labels import listed as listed_labels
from margin_agents.answers.kinds.text import spelling
from margin_agents.answers.parsing.marks import marked_answer
from margin_agents.batch import cells, columns, gaps, label_sets, truths
from margin_agents.batch.columns import Table
from margin_agents.batch.multiple_choice import Options, meant_options, option_columns, options_in
from margin_agents.batch.task import Question
from margin_agents.batch.template import Template, cell_text, names_in
from margin_agents.errors import InputError
from margin_agents.verify import CodeKind
from margin_agents.verify.python.tasks import CodeTask, code_task

_TOTALS = re.compile(r"(?:grand |sub)?totals?:?|sum|summe|gesamt|totaal|totale|итого|合计", re.I)


class TaskOptions(TypedDict, total=False):
    """These options say what to ask, and where the truth is."""

    question: str | None
    """This template makes a task of a row, as in `"{subject}: {body}"`."""
    answer: str | None
    """This column has the truth. An empty name says that none has."""
    instructions: str | None
    """This text is sent with each task."""
    kind: str | None
    """This is the kind of answer. By default the truths tell it."""
    choices: Sequence[str] | Mapping[str, str] | None
    """These are the labels. By default a column of truths that repeat gives them."""
    ordered: bool | None
    """The labels are the levels of a rating, from lowest to highest."""
    multiple: bool | None
    """A row may have any number of the labels."""
    schema: dict[str, Any] | type | None
    """Each answer is a record that fits this JSON Schema or pydantic class."""
    compare: Sequence[str] | None
    """Only these fields of a record count."""
    per_field: bool | None
    """The pool votes on each field of a record."""


@dataclass(frozen=True)
class TaskFile:
    name: str
    kind: Kind
    tasks: Sequence[Question | CodeTask]
    notes: Sequence[str] = ()
    instructions: str = ""
    rows: Sequence[Row] = field(default=(), repr=False)
    """The tasks are those of the first rows. A row of totals may follow."""
    asked: Sequence[str] = ()
    """The models see these columns."""

    @property
    def labels(self) -> Collection[str]:
        labels: Collection[str] = self.kind.options().get("choices", ())
        return labels

    @property
    def has_tests(self) -> bool:
        return any(isinstance(task, CodeTask) for task in self.tasks)


def read_table(
    path: StrPath, named: Sequence[str] = (), sheet: str | None = None, *, nothing_else: bool = False
) -> Table:
    """`named` are columns that the user spoke of, which help to tell the right sheet or list of rows."""
    wanted = {**columns.ROLES, **dict.fromkeys(named, ())}
    rows = read_rows(path, wanted, sheet=sheet, nothing_else=nothing_else)
    table = Table(str(path), [row._replace(values={}) for row in rows])
    if not table.is_our_output:
        return table
    # People capitalise our headers.
    ours = {bare(header): header for header in reversed(table.headers) if bare(header) in columns.ADDED}
    names = {header: name for name, header in ours.items() if name not in table.headers}
    for row in table.rows:
        pairs = [(header, unquoted(cell) if row.delimiter else cell) for header, cell in row.source.items()]
        row.source.clear()
        row.source.update((names.get(header, header), cell) for header, cell in pairs)
    return Table(table.name, table.rows)


def read_tasks(path: StrPath, sheet: str | None = None, **options: Unpack[TaskOptions]) -> TaskFile:
    named = [*names_in(options.get("question") or ""), options.get("answer") or ""]
    table = read_table(path, list(filter(None, named)), sheet)
    return tasks_of(table, Path(path).name.split(".")[0] or "tasks", options)


def tasks_of(table: Table, name: str, options: TaskOptions) -> TaskFile:
    """Without a `kind`, the truths tell it: code, number, choice, math, json or text."""
    if not table.rows:
        raise InputError(f"{table.name} holds no tasks. Add rows with a question or a text.")
    rows, notes = table.rows, []
    tasks: list[Question | CodeTask] = []
    asked = [header for header in table.headers if header not in columns.ADDED]
    if _code_task(rows[0]):
        kind: Kind = CodeKind()
        if any(value for option, value in options.items() if value != kind.name and option != "instructions"):
            raise InputError(f"{table.name} holds code tasks. Leave out --kind, --choices and --question.")
        tasks += [_code_task(row) or _not_code(row) for row in rows]
    else:
        if len(rows) > 1 and _is_totals(rows[-1]):
            table = Table(table.name, rows[:-1])
            notes.append(f"Line {rows[-1].line} is a row of totals, and is left out.")
        kind, questions, asked = _questions(table, name, options, notes)
        tasks += questions
    lines: dict[str, int] = {}
    for row, task in zip(rows, tasks, strict=False):
        if task.id in lines:
            raise row.error(f"the id {task.id!r} is also on line {lines[task.id]}. Give each task its own.")
        lines[task.id] = row.line
    labelled = [task.prompt for task in tasks if isinstance(task, Question) and task.truth and task.prompt]
    if "choices" in kind.options() and (repeats := len(labelled) - len(set(labelled))):
        notes.append(f"Labelled rows that repeat an earlier one, and so raise the pool's score: {repeats:,}.")
    instructions = options.get("instructions") or ""
    return TaskFile(name, kind, tasks, list(filter(None, notes)), instructions, rows, asked)


def _questions(
    table: Table, name: str, options: TaskOptions, notes: list[str]
) -> tuple[Kind, list[Question], list[str]]:
    template = Template(question, table) if (question := options.get("question")) else None
    spoken_of = list(template.columns.values()) if template else []
    listed = [] if any(map(options.get, KIND_OPTIONS)) else option_columns(table, spoken_of)
    offered = [options_in(row, listed) if listed else Options([], []) for row in table.rows]
    header = columns.truth_column(
        table, options.get("answer"), lambda name: _comparable(table, name, offered)
    )
    if header in spoken_of:
        raise InputError(f"--question shows the models the truth in {header!r}. Drop it, or name --answer.")
    taken = [*listed, *(columns.ADDED if table.is_our_output else ())]
    asked = spoken_of or columns.asked_columns(table, header, taken)
    prompts = [
        _prompt(row, template, asked, listed, own) for row, own in zip(table.rows, offered, strict=True)
    ]

    for row in table.rows:
        cells.check_merged(row, asked + listed, header)

    if (options.get("multiple") or options.get("ordered")) and not options.get("choices"):
        options = options | {"choices": _labels_under(table, header, options)}
        notes.append(_on_labels(header, options["choices"] or ()))
    named = _named_kind(table, options)
    if header:
        labels = named.options().get("choices", ()) if named else ()
        own_labels = [own.texts or labels for own in offered]
        table, found = gaps.without_gaps(table, header, named, own_labels)
        notes += found
    kind, given = _kind_and_truths(table, header, named, offered, asked, notes)
    if header is None and options.get("answer") is None:
        columns.check_for_truths(table, asked + taken, kind)
    right = truths.cleaned(table.rows, header, given, kind)
    notes.append("" if listed else truths.changes(table.rows, header, right, kind))
    unused = [
        name for name in table.filled if name not in (header, *asked, *taken, *table.named(columns.IDS))
    ]
    if not template:
        columns.check_told_apart(table, prompts, right, asked, unused)
    notes.append(f"Asked: {', '.join(asked + listed)}. The truth: {header or 'no column'}.")
    if unused:
        notes.append(f"Not asked: {', '.join(map(str, unused[:20]))}.")

    return kind, list(_numbered(table, name, prompts, right, [header, *asked])), asked + listed


def _labels_under(table: Table, header: str | None, options: TaskOptions) -> list[str]:
    given = [
        cell for row in table.rows if (cell := row.cell(header)) is not None and not gaps.may_be_gap(cell)
    ]
    if options.get("multiple"):
        given = [
            label
            for cell in given
            for label in listed_labels(cells.data_in(cell))
            if spelling(str(label)) != "none"
        ]
    labels = label_sets.labels_among([truths.result_in(truth) for truth in given])
    if len(labels) < 2 or (options.get("ordered") and not all(map(str.isdecimal, labels))):
        order = ", from lowest to highest" if options.get("ordered") else ""
        raise InputError(
            f"The truths of {table.name} don't tell the labels. List them with --choices{order}."
        )
    return labels


def _on_labels(header: str | None, labels: Collection[object]) -> str:
    some = ", ".join(map(str, list(labels)[:8])) + ", …" * (len(labels) > 8)
    return f"The {len(labels):,} labels are those under {header}: {some}. To allow others, add --choices."


def _named_kind(table: Table, options: TaskOptions) -> Kind | None:
    wanted = options.get("kind")
    if isinstance(wanted, str) and wanted not in KINDS:
        raise InputError(f"{table.name} has questions without tests. Pick a kind among {', '.join(KINDS)}.")
    of_kind: dict[str, Any] = {option: value for option in KIND_OPTIONS if (value := options.get(option))}
    return make_kind(wanted or "text", **of_kind) if wanted or of_kind else None


def _kind_and_truths(
    table: Table,
    header: str | None,
    named: Kind | None,
    offered: list[Options],
    asked: list[str],
    notes: list[str],
) -> tuple[Kind, list[list[Any]]]:
    """The options name the kind, or else the truths tell it. Each row may have several truths."""
    is_json, is_literal = bool(named and named.structured), not named or truths.can_be(named, '["x", "y"]')
    given = [truths.accepted(row, header, is_json=is_json, is_literal=is_literal) for row in table.rows]
    if named and not named.exclusive and any(given):
        raise InputError(f"Answers of the kind {named.name!r} can't be graded against a truth. Pick another.")
    if any(own.texts for own in offered):
        letter_kind = make_kind("choice")
        by_letter = not named or named.name == letter_kind.name
        if header:
            places, note = meant_options(table, header, offered)
            notes.append(note)
            for own, place, truth in zip(offered, places, given, strict=True):
                if place is not None:
                    truth[:] = [letters[place] if by_letter else own.texts[place]]
        return named or letter_kind, given
    if named:
        return named, given
    if header:
        truths.check_lists(table.rows, header)
        truths.check_codes(table.rows, given)
    every = [truth for own in given for truth in own]
    if every and len(asked) > 1 and all(type(truth) is bool for truth in every):
        # Models answer a question on a passage with yes or no.
        return make_kind(choices=["yes", "no"]), [
            ["yes" if truth else "no" for truth in own] for own in given
        ]
    if header and (found := label_sets.options_from(header, every)):
        notes.append(_on_labels(header, found["choices"]))
        for label, other in islice(label_sets.misspelt(every), 3):
            notes.append(f"Only one row has {label!r}. If it means {other!r}, mend the row.")
        return make_kind(**found), given
    notes.append(truths.stray_text(table.rows, given))
    return make_kind(truths.kind_of(every)), given


def _numbered(
    table: Table, name: str, prompts: list[str], right: list[tuple[str, ...]], taken: list[str | None]
) -> Iterator[Question]:
    ids = table.named(columns.IDS)
    groups = [header for header in table.named(columns.GROUPS) if header not in taken]
    for number, (row, prompt, own) in enumerate(zip(table.rows, prompts, right, strict=True), 1):
        if own and not prompt:
            raise row.error("the question must be text. Fill it in, or remove the row.")
        key, group = (cell_text(row.cell(role[0])) if role else "" for role in (ids, groups))
        yield Question(
            key or f"{name}/{number}", group or name, prompt, own[0] if own else None, own[1:], bool(key)
        )


def _prompt(
    row: Row, template: Template | None, asked: Sequence[str], listed: list[str], own: Options
) -> str:
    if template:
        text = template.filled(row, dict.fromkeys(listed, str(own)))
    elif isinstance(row.cell(asked[-1]), list) or any(isinstance(row.cell(header), dict) for header in asked):
        raise row.error(f"{' and '.join(asked)} must be text. To ask it as it is, name it in --question.")
    else:
        text = "\n\n".join(filter(None, (cell_text(cells.seen(row, header)) for header in asked)))
    is_shown = all(re.search(rf"[A-Za-z][.):]\s*{re.escape(option)}", text) for option in own.texts)
    return text if is_shown or not text else f"{text}\n{own}"


def _comparable(table: Table, header: str, offered: Sequence[Options]) -> list[Any]:
    if offered[0].texts:
        try:
            return meant_options(table, header, offered)[0]
        except InputError:
            return [header]
    given = ([] if gaps.is_gap(row.cell(header)) else truths.accepted(row, header) for row in table.rows)
    texts = (list(map(str, own)) for own in given)
    return [[spelling(marked_answer(text) or text) for text in own] for own in texts]


def _is_totals(row: Row) -> bool:
    """Its only words are those of a total."""
    texts = [
        text for text in map(str, filter(None, map(row.cell, row.source))) if any(map(str.isalpha, text))
    ]
    return (
        len(texts) == 1
        and bool(_TOTALS.fullmatch(texts[0]))
        and any(map(str.isdigit, str([*row.source.values()])))
    )


def _code_task(row: Row) -> CodeTask | None:
    try:
        return code_task(row.source)
    except InputError as error:
        raise row.error(str(error)) from None


def _not_code(row: Row) -> CodeTask:
    raise row.error("this is no code task, though the first row is. Keep the two sorts in separate files.")
