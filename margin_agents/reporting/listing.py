"""A scope's decisions, a page at a time, newest first."""

from collections.abc import Callable
from typing import NamedTuple

from margin_agents.errors import InputError
from margin_agents.records import BLAMELESS, Decision
from margin_agents.reporting.reasons import explained
from margin_agents.store import Store, StoredDecision, views
from margin_agents.store.entries import State

PAGE = 40
MOST_READ = 2000
"""For one page, where no index serves the filter."""

_STATES: dict[str, State] = {"waiting": "waiting", "right": "right", "wrong": "wrong"}
_TESTS: dict[str, Callable[[Decision], bool]] = {
    "abstained": lambda decision: decision.abstained,
    "failures": lambda decision: any(one.cause not in BLAMELESS for one in decision.failures),
}


class Filter(NamedTuple):
    only: str = ""
    """A state, "abstained" or "failures"."""
    winner: str = ""
    find: str = ""
    """An id, a key, or words of the task or the answer."""

    def keeps(self, stored: StoredDecision) -> bool:
        decision, words = stored.record.decision, self.find.casefold()
        texts = stored.record.task or "", decision.answer, decision.key or ""
        return (
            self.winner in ("", decision.agent)
            and (self.only not in _TESTS or _TESTS[self.only](decision))
            and any(words in text.casefold() for text in texts)
        )


class Page(NamedTuple):
    rows: list[tuple[Decision, State | None]]
    older: str | None = None
    """The cursor of the next page. After `MOST_READ` decisions, there is one though this is not full."""


def page_of(store: Store, scope: str, wanted: Filter, cursor: str = "") -> Page:
    if wanted.find and wanted.find.isprintable():
        named = store.find("id", wanted.find) or store.find("key", wanted.find)
        if named:
            return Page([(explained(one), one.state) for one in reversed(named[-MOST_READ:])])
    rows: list[tuple[Decision, State | None]] = []
    found = views.newest_first(store, scope, _STATES.get(wanted.only), _place(cursor), PAGE + 1)
    for count, stored in enumerate(found):
        if len(rows) == PAGE or count == MOST_READ:
            return Page(rows, cursor)
        cursor = f"{stored.record.time!r}_{stored.record.decision.id}"
        if wanted.keeps(stored):
            rows.append((explained(stored), stored.state))
    return Page(rows)


def _place(cursor: str) -> tuple[float, str] | None:
    time, _, decision = cursor.partition("_")
    if cursor and not (time.replace(".", "", 1).isdecimal() and decision.isprintable()):
        raise InputError("This link to older decisions is damaged. Start again from the newest.")
    return (float(time), decision) if cursor else None
