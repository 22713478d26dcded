"""A set of labels that the user didn't list, taken from the column of truths."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from margin_agents._util.tables import bare
from margin_agents.answers.kinds.choice import bare_label
from margin_agents.answers.kinds.short import as_text
from margin_agents.answers.parsing.ledger import is_number

MOST_LABELS, LONGEST_LABEL = 1000, 100
MOST_LONE = 0.1
"""The share of rows whose label occurs once is about the chance of a new label (Good and Turing)."""
FEWEST_ROWS = {True: 6, False: 30}
"""This goes by whether the column's name speaks of labels."""

_OF_LABELS = re.compile(r"label|class|categor|intent|sentiment|topic|tag|rating|stars")
_OF_RATINGS = re.compile(r"rating|stars")


def labels_among(truths: Sequence[Any]) -> list[str]:
    """List the distinct ones, each in its commonest spelling, and numbers by size."""
    spelt = {bare_label(text): text for text, _ in reversed(Counter(map(as_text, truths)).most_common())}
    are_whole = all(re.fullmatch(r"-?\d+", text) for text in spelt.values())
    return sorted(spelt.values(), key=lambda text: (int(text) if are_whole else 0, text))


def misspelt(truths: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """Give each label that occurs once and is much like a common one, together with that one."""
    counts = Counter(bare_label(as_text(truth)) for truth in truths)
    common = [label for label, count in counts.items() if count > 2]
    for label in (label for label, count in counts.items() if count == 1):
        yield from ((label, other) for other in difflib.get_close_matches(label, common, n=1, cutoff=0.85))


def options_from(header: str, truths: Sequence[Any]) -> dict[str, Any] | None:
    """Give the options for a column whose truths repeat so much that its labels are likely all there are."""
    if not all(
        isinstance(truth, str | int) and 0 < len(str(truth).strip()) <= LONGEST_LABEL for truth in truths
    ):
        return None
    is_named = bool(_OF_LABELS.search(bare(header)))
    counts = Counter(bare_label(as_text(truth)) for truth in truths)
    lone = sum(count == 1 for count in counts.values())
    if (
        len(truths) < FEWEST_ROWS[is_named]
        or not 1 < len(counts) <= MOST_LABELS
        or lone > MOST_LONE * len(truths)
    ):
        return None
    labels = labels_among(truths)
    # Under another name, numbers are the results of sums, and letters the options of a quiz.
    if not is_named and any(is_number(label) or re.fullmatch(r"\(?[A-J]\)?", label) for label in labels):
        return None
    if _OF_RATINGS.search(bare(header)) and all(label.isdecimal() and len(label) < 3 for label in labels):
        return {"choices": range(int(labels[0]), int(labels[-1]) + 1), "ordered": True}
    return {"choices": labels}
