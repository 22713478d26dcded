"""Read a file of tasks, and check all of it before any model is asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import Row, read_rows
from margin_agents.answers import Kind, make_kind
from margin_agents.batch.task import Question
from margin_agents.errors import InputError
from margin_agents.verify import CodeKind
from margin_agents.verify.python.tasks import CodeTask, code_task

_COLUMNS = {
    "question": ("prompt", "problem", "input", "query", "text", "task"),
    "answer": ("truth", "target", "expected", "label", "solution", "output"),
    "id": ("task_id", "unique_id"),
    "group": ("subject", "category", "level"),
}
_NUMERAL = re.compile(
    r"[-+\u2212]?[$€£]?(?!0\d)\d+(?:[.,\s]\d{3})*(?:[.,/]\d+)?(?:[eE][-+]?\d+)?\s?[%€]?|-?\.\d+"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class TaskFile:
    name: str
    kind: Kind
    tasks: Sequence[Question | CodeTask]
    warning: str = ""


def read_tasks(path: StrPath, kind: str | None = None, choices: Sequence[str] | None = None) -> TaskFile:
    """Without `kind`, the answers tell it: code, number, choice, math or text."""
    name = Path(path).name.split(".")[0] or "tasks"
    rows = list(read_rows(path, _COLUMNS, required=("question", "answer")))
    if not rows:
        raise InputError(f"{path} holds no tasks. Add rows with a question and an answer.")
    if _code_task(rows[0]):
        if choices or kind not in (None, "code"):
            raise InputError(f"{path} holds code tasks. Leave out --kind and --choices.")
        found = TaskFile(name, CodeKind(), [_code_task(row) or _not_code(row) for row in rows])
    else:
        if kind in ("code", "open"):
            raise InputError(f"Answers of the kind {kind!r} can't be graded against a truth. Pick another.")
        truths = [_truth(row) for row in rows]
        made = make_kind(kind or ("choice" if choices else _kind_of(truths)), choices=choices or None)
        numbered = enumerate(zip(rows, truths, strict=True), 1)
        questions = [_question(row, truth, made, name, number) for number, (row, truth) in numbered]
        guessed_text = kind is None and made.name == "text"
        found = TaskFile(name, made, questions, _stray_text(rows, truths) if guessed_text else "")
    lines: dict[str, int] = {}
    for row, task in zip(rows, found.tasks, strict=True):
        if task.id in lines:
            raise row.error(f"the id {task.id!r} is also on line {lines[task.id]}. Give each task its own.")
        lines[task.id] = row.line
    return found


def _code_task(row: Row) -> CodeTask | None:
    try:
        return code_task(row.source)
    except InputError as error:
        raise row.error(str(error)) from None


def _not_code(row: Row) -> CodeTask:
    raise row.error("this is no code task, though the first row is. Keep the two sorts in separate files.")


def _truth(row: Row) -> object:
    truth = row.need("answer")
    # GSM8K gives the working, and then the result after ####.
    return truth.rpartition("####")[2].strip() if isinstance(truth, str) else truth


def _kind_of(truths: Sequence[object]) -> str:
    if all(isinstance(truth, dict) for truth in truths):
        return "json"
    texts = list(map(str, truths))
    if all(map(_NUMERAL.fullmatch, texts)):
        return "number"
    if all(re.fullmatch(r"[A-J]|\([A-J]\)", text) for text in texts):
        return "choice"
    return "math" if any(re.search(r"\\(?:boxed|frac|sqrt)\b", text) for text in texts) else "text"


def _stray_text(rows: Sequence[Row], truths: Sequence[object]) -> str:
    """One bad cell among numbers turns the whole file into text, which the user should hear of."""
    strays = [row for row, truth in zip(rows, truths, strict=True) if not _NUMERAL.fullmatch(str(truth))]
    if 2 * len(strays) >= len(rows):
        return ""
    return (
        f"Most answers are numbers, but not the one on line {strays[0].line}, so all are compared as text. "
        "To compare values, mend it or pass --kind number."
    )


def _question(row: Row, truth: object, kind: Kind, name: str, number: int) -> Question:
    prompt = row.need("question")
    if isinstance(prompt, dict | list) or not str(prompt).strip():
        raise row.error("the question must be text.")
    if isinstance(truth, dict | list) and kind.name != "json":
        raise row.error("the answer is a list or an object. Give one answer, or pass --kind json.")
    # Spreadsheets that separate with semicolons write a decimal comma, though not all who type in them do.
    if kind.name == "number" and row.delimiter == ";" and _THOUSANDS_OR_DECIMALS.fullmatch(str(truth)):
        raise row.error(f"{truth} could have thousands or decimals. Drop the separator, or add a final 0.")
    try:
        cleaned = kind.clean(truth)
    except InputError as error:
        raise row.error(str(error)) from None
    task_id, group = row.values.get("id", f"{name}/{number}"), row.values.get("group", name)
    return Question(str(task_id), str(group), str(prompt).strip(), cleaned)
