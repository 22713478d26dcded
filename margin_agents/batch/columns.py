"""Which column has which role. Where that is in doubt, the run stops and names the flag that settles it."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

from margin_agents._util.tables import Row, bare
from margin_agents.answers import Kind
from margin_agents.answers.kinds.text import spelling
from margin_agents.answers.schema.validation import Schema
from margin_agents.errors import InputError

QUESTIONS = ("question", "prompt", "problem", "input", "query", "text", "task")
TEXTS = (
    "body",
    "message",
    "review",
    "sentence",
    "content",
    "ticket",
    "document",
    "description",
    "instruction",
)
"""These are asked only if there is no question."""
PASSAGES = ("passage", "context", "article", "paragraph", "story")
TRUTHS = (
    *("answer", "truth", "target", "expected", "label", "solution", "output", "answers", "accepted_answers"),
    *("gold", "ground_truth", "correct_answer", "final_answer", "expected_answer", "expected_output"),
    *("answerkey", "answer_key", "answer_index", "answer_idx", "target_scores"),
)
OPTIONS = ("options", "choices", "endings", "target_scores")
IDS = ("id", "task_id", "unique_id")
GROUPS = ("group", "subject", "category", "level")
OURS = ("prediction", "probability", "decision")
NOTE = "prediction_note"
CHECKSUM = "prediction_checksum"
RUNNER_UP = "prediction_runner_up"
ADDED = (*OURS, RUNNER_UP, NOTE, CHECKSUM)
"""These are all the columns that an output may have beside the input's."""
ROLES = {
    "question": QUESTIONS + TEXTS,
    "passage": PASSAGES,
    "answer": TRUTHS,
    "id": IDS,
    "group": GROUPS,
    "decision": (),
}

_PARTS = re.compile(
    r"instructions?|system|system_prompt|task_prefix|premise|hypothesis|table|code|hint|(?:sentence|text)_?\w"
)
_HEADINGS = ("subject", "title")
_ASIDES = re.compile(
    r"explan|rationale|reason|solution|cot_|note|comment|source|author|licen|meta|answer|respon|predict|equation"
    r"|distractor|url|step|proof"
)
_SENTENCE = 8
_SAMPLE = 200


@dataclass
class Table:
    name: str
    rows: Sequence[Row]

    @cached_property
    def headers(self) -> list[str]:
        return list(dict.fromkeys(header for row in self.rows for header in row.source))

    @cached_property
    def is_our_output(self) -> bool:
        return set(OURS) <= set(map(bare, self.headers))

    @cached_property
    def filled(self) -> list[str]:
        return [header for header in self.headers if any(row.cell(header) is not None for row in self.rows)]

    def named(self, names: Iterable[str]) -> list[str]:
        """List the columns with these names that hold anything, best first."""
        return [header for name in names for header in self.filled if bare(header) == name]

    def header(self, name: str, flag: str) -> str:
        """Find the column that the user named."""
        for header in self.headers:
            if name == header or (bare(name) == bare(header) and name not in self.headers):
                return header
        raise InputError(f"{flag} names {name!r}, but {self.name} has only: {self.listing}.")

    @property
    def listing(self) -> str:
        return ", ".join(map(str, self.headers[:40]))

    def sample(self, header: str) -> list[Any]:
        cells = [cell for row in self.rows if (cell := row.cell(header)) is not None]
        return cells[:: len(cells) // _SAMPLE + 1]

    def is_prose(self, header: str) -> bool:
        """Characters stand in for words, for the scripts that have no spaces."""
        texts = list(map(str, self.sample(header)))
        return (
            median(max(len(text.split()), 0 if text.isascii() else len(text) / 5) for text in texts)
            >= _SENTENCE
        )


def input_cells(row: Row) -> dict[str, Any]:
    """An input may be an earlier output, whose own columns are then left out."""
    return {header: cell for header, cell in row.source.items() if header not in ADDED}


def asked_columns(table: Table, truth: str | None, taken: Collection[str]) -> list[str]:
    """List any passage, and the question. `taken` are the columns that have another role."""
    free = [header for header in table.filled if header not in (truth, *taken)]
    questions = [header for header in table.named(QUESTIONS) if header in free]
    passages = [header for header in table.named(PASSAGES) if header in free][:1]
    texts = (questions or [header for header in table.named(TEXTS) if header in free] or passages)[:1]
    blank = [header for header in table.headers if bare(header) in QUESTIONS and header not in taken]
    if blank and not texts:
        raise InputError(f"The column {blank[0]!r} of {table.name} is empty. Fill it in, or give --question.")
    if not texts:
        longest = sorted(free, key=lambda header: -median(len(str(cell)) for cell in table.sample(header)))
        likely = [header for header in free if table.is_prose(header)] or longest[:1]
        raise InputError(
            f"{table.name} has no column named question or text. It has: {table.listing}. Say what to ask, "
            f"as in {_flag(likely or ['column'])}."
        )
    asked = [header for header in passages if not _is_within(table, header, texts)] + texts
    unused = [header for header in free if header not in asked and _looks_asked(table, header, texts[0])]
    # Some files also have the whole exchange in one column.
    solved = [
        header
        for header in unused
        if truth and all(_is_within(table, part, [header]) for part in (truth, *texts))
    ]
    if unused := [
        header for header in unused if header not in solved and not _is_within(table, header, asked)
    ]:
        together = [header for header in table.headers if header in asked + unused]
        raise InputError(
            f"{table.name} has {_listed(unused)} beside {_listed(asked)}, and that looks like part of the "
            f"task. To ask it too, add {_flag(together)}. To leave it out, add {_flag(asked)}."
        )
    return asked


def truth_column(table: Table, named: str | None, read: Callable[[str], list[Any]]) -> str | None:
    """`read` gives a column's truths, in a form in which two columns that say the same are equal."""
    if named is not None:
        return table.header(named, "--answer") if named else None
    first, *others = table.named(TRUTHS) or [""]
    worked = [header for header in others if bare(header) == "solution" and table.is_prose(header)]
    if rivals := [header for header in others if header not in worked and read(header) != read(first)]:
        raise InputError(
            f"In {table.name}, each of {_listed([first, *rivals])} could be the truth, and they differ. "
            f"Name the right one, as in --answer {shlex.quote(first)}."
        )
    return first or None


def check_told_apart(
    table: Table, prompts: Sequence[str], truths: Sequence[Sequence[str]], asked: list[str], unused: list[str]
) -> None:
    """If most tasks are the same question with other truths, what tells them apart was left out."""
    graded = [(prompt, tuple(own)) for prompt, own in zip(prompts, truths, strict=True) if own]
    varied = [header for header in unused if len(set(map(str, table.sample(header)))) > 1]
    if varied and 2 * len(dict(graded)) <= len(set(graded)) > 1:
        raise InputError(
            f"The tasks of {table.name} have the same question, and other truths. Add the columns that tell "
            f"them apart, as in {_flag(asked + varied)}."
        )


def check_for_truths(table: Table, taken: Collection[str], kind: Kind) -> None:
    """With no column of truths in sight, they may be under other names."""
    labels = set(map(spelling, kind.options().get("choices", ())))
    fields = Schema(schema).fields if (schema := kind.options().get("schema")) else ()
    for header in (column for column in table.filled if column not in (*taken, *table.named(IDS))):
        cells = table.sample(header)
        if sum(spelling(str(cell)) in labels for cell in cells) > len(cells) / 2:
            problem = f"holds labels. If they are right, add --answer {shlex.quote(header)}"
        elif header in fields:
            problem = "is a field of the schema. Put truths in one column `truth`, as JSON"
        else:
            continue
        raise InputError(
            f"The column {header!r} of {table.name} {problem}. To leave it out, add --answer ''."
        )


def _looks_asked(table: Table, header: str, question: str) -> bool:
    name, texts = bare(header), list(map(str, table.sample(header)))
    is_varied = len(set(texts)) > len(texts) / 2
    if name in _HEADINGS:  # a ticket's subject, as against a quiz's
        return is_varied and bare(question) in ("text", *TEXTS)
    if name == "task":  # often the name of the benchmark
        return median(len(text.split()) for text in texts) > 3
    if name in QUESTIONS + TEXTS + PASSAGES or _PARTS.fullmatch(name):
        return True
    return name not in TRUTHS + IDS + GROUPS and not _ASIDES.search(name) and table.is_prose(header)


def _is_within(table: Table, header: str, asked: Sequence[str]) -> bool:
    return all(
        any(str(cell) in str(row.cell(other)) for other in asked)
        for row in table.rows
        if (cell := row.cell(header)) is not None
    )


def _listed(headers: Sequence[str]) -> str:
    return " and ".join(map(repr, headers))


def _flag(headers: Sequence[str]) -> str:
    return "--question " + shlex.quote("\\n\\n".join(f"{{{header}}}" for header in headers))
