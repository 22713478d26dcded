"""A scope's decisions and the asks that got no answer, a page at a time, newest first."""

import heapq
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import regex

from margin_agents.errors import InputError
from margin_agents.records import BLAMELESS, INSTRUCTING, Decision, Failure
from margin_agents.store import Store, StoredDecision, views
from margin_agents.store.conversation import Conversation
from margin_agents.store.entries import State, Unanswered

PAGE = 40
MOST_READ = 2000
"""Where no index serves the filter, one page reads at most this many decisions."""
NO_ANSWER = "unanswered"

_TERM = re.compile(r'"([^"]+)"|([^\s"]+)')
_UNTYPED = regex.compile(r"[\p{Diacritic}&&\p{Mn}]|\p{Cf}", regex.V1)
"""People who search leave out accents, vowel points and invisible marks."""


class Row(NamedTuple):
    id: str
    time: float
    key: str | None
    task: str | None
    conversation: Conversation | None
    failures: Sequence[Failure]
    state: str = NO_ANSWER
    decision: Decision | None = None
    is_uncalled: bool = False

    @classmethod
    def of(cls, found: StoredDecision | Unanswered) -> Self:
        if isinstance(found, Unanswered):
            return cls(found.id, found.time, found.key, found.task, found.conversation, found.failures)
        record, decision = found.record, found.record.decision
        asked = decision.id, record.time, decision.key, record.task, record.conversation, decision.failures
        return cls(*asked, found.state, decision, not record.observation.heard)

    @property
    def text(self) -> str:
        """The system prompt is left out, since its words would find every decision."""
        messages = self.conversation.messages if self.conversation else ()
        said = [message["content"] for message in messages if message["role"] not in INSTRUCTING]
        answer = self.decision.answer if self.decision else ""
        return "\n".join([*(said or [self.task or ""]), answer, self.key or ""])


_STATES: dict[str, State] = {"waiting": "waiting", "right": "right", "wrong": "wrong"}
_TESTS: dict[str, Callable[[Row], bool]] = {
    "": lambda row: True,
    "abstained": lambda row: bool(row.decision and row.decision.abstained),
    "uncalled": lambda row: row.is_uncalled,
    "failures": lambda row: any(failure.cause not in BLAMELESS for failure in row.failures),
}


class Filter(NamedTuple):
    only: str = ""
    """This is a state, or the name of one of the tests above."""
    winner: str = ""
    find: str = ""
    """This is an id, a key, or words in any order. Quotes keep a phrase together."""

    def keeps(self, row: Row, terms: Sequence[str]) -> bool:
        if self.winner and not (row.decision and row.decision.agent == self.winner):
            return False
        if not (_TESTS[self.only](row) if self.only in _TESTS else row.state == self.only):
            return False
        text = _folded(row.text) if terms else ""
        return all(term in text for term in terms)


class Page(NamedTuple):
    rows: list[Row]
    older: str | None = None
    """The cursor of the next page. After `MOST_READ` decisions, there is one though this is not full."""
    is_by_key: bool = False
    elsewhere: Decision | None = None
    """The id that was looked for is that of this decision, in another scope."""


def page_of(store: Store, scope: str, wanted: Filter, cursor: str = "") -> Page:
    name = wanted.find if wanted.find.isprintable() else ""
    for stored in store.find("id", name) if name else ():
        if stored.record.decision.scope != scope:
            return Page([], elsewhere=stored.record.decision)
        return Page([row] if wanted.keeps(row := Row.of(stored), ()) else [])
    key = name if name and views.has_key(store, scope, name) else None
    terms = [] if key else [_folded(phrase or word) for phrase, word in _TERM.findall(wanted.find)]
    rows: list[Row] = []
    for count, row in enumerate(_newest_first(store, scope, wanted.only, key, _place(cursor))):
        if len(rows) == PAGE or count == MOST_READ:
            return Page(rows, cursor, bool(key))
        cursor = f"{row.time!r}_{row.id}"
        if wanted.keeps(row, terms):
            rows.append(row)
    return Page(rows, None, bool(key))


def unanswered_ask(store: Store, ask_id: str) -> Unanswered | None:
    return views.unanswered_ask(store, ask_id) if ask_id.isprintable() else None


def _newest_first(
    store: Store, scope: str, only: str, key: str | None, before: tuple[float, str] | None
) -> Iterator[Row]:
    sources: list[Iterator[StoredDecision | Unanswered]] = []
    if only != NO_ANSWER:
        sources.append(views.newest_first(store, scope, _STATES.get(only), before, PAGE + 1, key))
    if only not in _STATES:
        sources.append(views.newest_unanswered(store, scope, before, PAGE + 1, key))
    rows = (map(Row.of, source) for source in sources)
    return heapq.merge(*rows, key=lambda row: (row.time, row.id), reverse=True)


def _folded(text: str) -> str:
    bare = text if text.isascii() else _UNTYPED.sub("", unicodedata.normalize("NFKD", text))
    return " ".join(bare.casefold().split())


def _place(cursor: str) -> tuple[float, str] | None:
    time, _, decision = cursor.partition("_")
    if cursor and not (time.replace(".", "", 1).isdecimal() and decision.isprintable()):
        raise InputError("This link to older decisions is damaged. Start again from the newest.")
    return (float(time), decision) if cursor else None
