"""`feedback --file`: many outcomes, from a spreadsheet that somebody has filled in."""

from margin_agents._util.paths import StrPath
from margin_agents._util.tables import OUTCOME_WORDS, Row
from margin_agents.answers import Kind
from margin_agents.batch import columns, gaps, truths
from margin_agents.batch.files import read_table
from margin_agents.batch.template import cell_text
from margin_agents.batch.written import WrittenRow, class_of
from margin_agents.errors import InputError
from margin_agents.feedback.teaching import FeedbackOptions, FeedbackRequest
from margin_agents.store import Store, StoredDecision

_ROLES = ["decision"], ["key", *columns.IDS], ["correct"]


def read_feedback(
    path: StrPath, store: Store, answer: str | None, sheet: str | None, options: FeedbackOptions
) -> tuple[list[FeedbackRequest], list[Row]]:
    """Return the feedback, and the rows that have an outcome but no decision, since no model answered.

    Rows that have no truth, no changed prediction and no thumb are passed over.
    """
    table = read_table(path, ["key", "correct", *filter(None, [answer])], sheet)
    by_id, by_key, thumbs = (next(iter(table.named(names)), None) for names in _ROLES)
    if not (by_id or by_key):
        raise InputError(f"{path} has no column `decision` or `id`, to say which decision a row is about.")
    header = columns.truth_column(
        table,
        answer,
        lambda name: [
            [] if gaps.is_gap(row.cell(name)) else truths.accepted(row, name) for row in table.rows
        ],
    )
    found, undecided, copies = [], [], 0
    for row in table.rows:
        label = cell_text(row.cell(by_id or by_key))
        stored = store.find("id" if by_id else "key", label) if label else []
        kinds, column = set(map(class_of, stored)), header
        if header and _is_gap(row, header, stored, store):
            row = gaps.blanked(row, header)
        written = WrittenRow(row, store)
        if table.is_our_output:
            row, column = _as_meant(written, header)
        is_json = any(kind.structured for kind in kinds)
        given = truths.accepted(row, column, is_json=is_json, is_literal=not _labels(stored))
        if column and not (is_json or _labels(stored) or gaps.is_among(row.cell(column), _answers(stored))):
            truths.check_lists([row], column, "put it in quotes")
        # Feedback takes one truth, so of several it gets the one that was answered.
        given = sorted(given, key=lambda truth: not gaps.is_among(truth, _answers(stored)))[:1]
        if not given and row.cell(thumbs) is None:
            continue
        is_from_input = bool(given and table.is_our_output and stored and all(map(_had_truth, stored)))
        if is_from_input and column and column != "prediction" and written.wrote(column, row.cell(column)):
            copies += 1  # The run has taught it, and it may have been corrected since.
        elif label or not table.is_our_output:
            corrects = is_from_input and all(own.first_event == own.last_event for own in stored)
            found.append((row, label, given, kinds.pop() if len(kinds) == 1 else Kind, corrects))
        else:
            undecided.append(row)
    if not (found or undecided or copies):
        raise InputError(
            f"{path} has no outcomes. Put the right answers in a column `truth`, or true and false in a "
            "column `correct`, in the rows that were checked. If every row's prediction was checked, add "
            "--answer prediction."
        )
    readers = {
        kind: kind.cell_reader(
            [cell for _, _, given, own, _ in found if own is kind for cell in given], table.rows[0].delimiter
        )
        for kind in {kind for *_, kind, _ in found}
    }
    requests = []
    for row, label, given, kind, corrects in found:
        about: FeedbackOptions = {**options, "key": None if by_id else label}
        about["replace"] = corrects or options.get("replace", False)
        try:
            about |= {"truth": readers[kind](given[0])} if given else {"correct": _thumb(row.cell(thumbs))}
            requests.append(FeedbackRequest.of(label if by_id else None, about, row.place))
        except InputError as error:
            raise row.error(str(error)) from None
    return requests, undecided


def _had_truth(stored: StoredDecision) -> bool:
    """A person who types over such a truth in the output means to correct it, and needs no `--replace`."""
    return bool(stored.record.digests and stored.record.digests.truth)


def _labels(stored: list[StoredDecision]) -> list[str]:
    return [label for own in stored for label in (own.record.kind_options or {}).get("choices", ())]


def _answers(stored: list[StoredDecision]) -> list[str]:
    return [response.answer for own in stored for response in own.record.decision.responses]


def _is_gap(row: Row, header: str, stored: list[StoredDecision], store: Store) -> bool:
    """A mark for no truth is an answer if it is a label, or if a model gave it."""
    cell, labels = row.cell(header), _labels(stored)
    if not (gaps.may_be_gap(cell) or gaps.is_sentinel(cell)):
        return False
    # A run has already read the truths that it copied from its input.
    if gaps.is_gap(cell) or (header != "prediction" and WrittenRow(row, store).wrote(header, cell)):
        return True
    if labels:
        return not gaps.is_among(cell, labels)
    if gaps.is_sentinel(cell) or gaps.is_among(cell, _answers(stored)):
        return False
    raise row.error(
        f"{cell} under {header} could be an answer, or a mark that there is none. Leave the cell blank, or "
        "put the answer in quotes."
    )


def _as_meant(written: WrittenRow, header: str | None) -> tuple[Row, str | None]:
    """Find the truth's column in a row of our output, and undo a spreadsheet's respelling there."""
    row = written.row
    is_corrected = row.cell("prediction") is not None and written.has_typed_prediction
    if header is None or row.cell(header) is None:
        if not is_corrected:
            return row, None
        header = "prediction"
    truth = written.meant(header)
    if is_corrected and not written.is_same_answer(truth, written.meant("prediction")):
        raise row.error(f"{header} and the corrected prediction differ. Make them the same.")
    return row._replace(source=row.source | {header: truth}), header


def _thumb(cell: object) -> bool:
    if (word := str(cell).casefold()) not in OUTCOME_WORDS:
        raise InputError(f"correct is {cell!r}. Write true or false, or leave it blank.")
    return OUTCOME_WORDS[word]
