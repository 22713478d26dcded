"""`feedback --file`: many outcomes, from a spreadsheet that somebody has filled in."""

from collections.abc import Iterator

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import Row
from margin_agents.answers import make_kind
from margin_agents.batch import columns, truths
from margin_agents.batch.files import read_table
from margin_agents.batch.template import as_text
from margin_agents.errors import InputError
from margin_agents.router.feedback import Feedback, Lesson
from margin_agents.router.options import FeedbackOptions
from margin_agents.store import Store

_THUMBS = dict.fromkeys(("true", "yes", "y", "right", "1", "1.0"), True)
_THUMBS |= dict.fromkeys(("false", "no", "n", "wrong", "0", "0.0"), False)


def read_lessons(
    path: StrPath, store: Store, answer: str | None, sheet: str | None, options: FeedbackOptions
) -> list[Lesson]:
    """Rows that have neither a truth nor a thumb are passed over."""
    table = read_table(path, ["key", "correct", *filter(None, [answer])], sheet)
    ids, keys, thumbs = (
        table.named(names)[:1] for names in (["decision"], ["key", *columns.IDS], ["correct"])
    )
    if not (ids or keys):
        raise InputError(f"{path} has no column `decision` or `id`, to say which decision a row is about.")
    header = columns.truth_column(
        table, answer, lambda one: [truths.accepted(row, one) for row in table.rows]
    )
    if header not in table.filled and not thumbs:
        raise InputError(
            f"{path} has no outcomes. Put the right answers in a column `truth`, or true and false in a "
            "column `correct`, in the rows that were checked. If every row's prediction was checked, add "
            "--answer prediction."
        )

    def lessons() -> Iterator[tuple[Row, Lesson]]:
        for row in table.rows:
            decision, key, thumb = (
                next((row.cell(one) for one in role), None) for role in (ids, keys, thumbs)
            )
            about: FeedbackOptions = {**options, "key": None if decision else as_text(key) or None}
            if (truth := row.cell(header)) is not None:
                about["truth"] = truth
            elif thumb is not None and str(thumb).casefold() not in _THUMBS:
                raise row.error(f"correct is {thumb!r}. Write true or false, or leave it blank.")
            elif thumb is not None:
                about["correct"] = _THUMBS[str(thumb).casefold()]
            else:
                continue
            if decision or not ids:  # a row that failed has no decision
                try:
                    yield row, Lesson.of(as_text(decision) or None, about, row.place)
                except InputError as error:
                    raise row.error(str(error)) from None

    return _with_numbers_read(list(lessons()), header, store)


def _with_numbers_read(found: list[tuple[Row, Lesson]], header: str | None, store: Store) -> list[Lesson]:
    """Only the whole column tells the decimal mark."""
    kinds = [{one.record.decision.kind for one in store.find(own.by, own.label)} for _, own in found]
    given = [
        truths.accepted(row, header, is_json="json" in kind)[:1]
        for (row, _), kind in zip(found, kinds, strict=True)
    ]
    numbers = [own * (kind == {"number"}) for own, kind in zip(given, kinds, strict=True)]
    read = truths.cleaned([row for row, _ in found], numbers, make_kind("number"))
    return [
        lesson._replace(feedback=Feedback((number or own)[0])) if own else lesson
        for (_, lesson), own, number in zip(found, given, read, strict=True)
    ]
