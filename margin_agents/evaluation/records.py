"""The column `fields` of a trace: a record's votes on each field, with what feedback said of them."""

import json
from collections.abc import Sequence

from pydantic import TypeAdapter

from margin_agents._util.tables import Row
from margin_agents.answers.comparison.fields.grading import UNSEEN, Marked
from margin_agents.answers.comparison.fields.slots import FIRST_VALUE, NO_VOTE
from margin_agents.evaluation.trace import Entry

MOST_GROUPS = FIRST_VALUE + 1000

_MARKED = TypeAdapter(Marked)


def read_fields(row: Row) -> Marked | None:
    cell = row.values.get("fields")
    if not str(cell).startswith(('{"column"', "{'column'")):  # blank, or a column with another meaning
        return None
    try:
        if _is_sound(marked := _MARKED.validate_python(json.loads(cell) if isinstance(cell, str) else cell)):
            return marked
    except (ValueError, RecursionError):
        pass
    raise row.error("fields is not as `store export` writes it. Export again, or rename the column.")


def side_by_side(task: Sequence[Entry]) -> bool:
    """Do all of a task's entries have the same slots, or none?"""
    return len({entry.fields and entry.fields.column.slots for entry in task}) == 1


def _is_sound(marked: Marked) -> bool:
    slots, groups = marked.column.slots, marked.column.groups
    right = marked.marks.right if marked.marks else {}
    return (
        len(slots) == len(groups) > 0
        and slots[0].parent == -1
        and all(0 <= slot.parent < index for index, slot in enumerate(slots[1:], 1))
        and all(slot.size >= 0 for slot in slots)
        and all(NO_VOTE <= group < MOST_GROUPS for group in groups)
        and all(0 <= index < len(slots) and group >= UNSEEN for index, group in right.items())
        and (marked.marks is None or marked.marks.missed >= 0)
    )
