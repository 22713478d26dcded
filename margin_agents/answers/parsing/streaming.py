"""Which part of a prose reply can be shown while the rest is still being written."""

import regex

from margin_agents.answers.parsing import confidence
from margin_agents.answers.parsing.reasoning import CONTROL, OPENING, opening_block, stem_of

LOOKBEHIND, LONGEST_MARKER = 8, 1000
MOST_HELD = 1000
"""Held text is searched again for each piece, so past this length the rest waits for the end."""

_STATEMENT = regex.compile(confidence.IN_PROSE.pattern, regex.I | regex.X | regex.M)
_TAGGED = regex.compile(confidence.IN_TAG.pattern, regex.I | regex.X)
_REASONING = regex.compile(OPENING.pattern, regex.I)
_CONTROL = regex.compile(CONTROL.pattern, regex.X)
_DIVIDER = regex.compile(r"(?r)\s*(?:(?<=\s)(?:-{1,3}|[|\u2013\u2014])\s*)?\Z")


class ReplyStream:
    """What `feed` returns adds up to the start of the text that `read_reply` will find.

    Only the whole reply tells whether a marker or a statement in its middle is content, so from there on
    the text waits for the end.
    """

    def __init__(self, task: str = "") -> None:
        self._task, self._held = task, ""
        self._shown = ""
        """Only the end of what was shown is kept, for patterns that look behind them."""
        self._searched = 0
        """So much of the held text is reasoning that has no end yet."""
        self._after_removal = self._has_paused = False

    def feed(self, piece: str) -> str:
        if self._has_paused:
            return ""
        self._held += piece
        if not self._shown and not self._drop_markers():
            return ""
        if self._after_removal and not self._shown:
            self._held = self._held.lstrip()
        text, start = self._shown + self._held, len(self._shown)
        statement = _statement_in(text, start)
        if statement and _is_whole(statement) and not text[: statement.start()].strip():
            self._held, self._after_removal = text[statement.end() :], True
            return self.feed("")
        self._has_paused = bool(statement and _is_whole(statement))
        doubts = (statement, *(marker.search(text, start, partial=True) for marker in (_REASONING, _CONTROL)))
        end = min((found.start() for found in doubts if found), default=len(text))
        safe = text[start : _DIVIDER.search(text, 0, end).start()]  # type: ignore[union-attr]
        self._shown, self._held = (self._shown + safe)[-LOOKBEHIND:], self._held[len(safe) :]
        self._has_paused |= len(self._held) > MOST_HELD
        return safe

    def _drop_markers(self) -> bool:
        """Take reasoning and control tokens off the start of the reply. Say whether that is done."""
        if first := opening_block(self._held):
            opening, closing = first
            # A marker that the task has too may be the subject of the reply.
            self._has_paused = not self._searched and stem_of(opening) in self._task
            end = closing.search(self._held, max(self._searched - LONGEST_MARKER, opening.end()))
            if self._has_paused or not end:
                self._searched = len(self._held)
                return False
            self._held, self._searched, self._after_removal = self._held[end.end() :], 0, True
        text = self._held.lstrip()
        if (token := CONTROL.match(text)) and not _REASONING.match(text, partial=True):
            self._held, self._after_removal = text[token.end() :], True
        return True


def rest_of(text: str, shown: str) -> str:
    """Return what is left to show of the final `text`. It may lack what turned out to be reasoning."""
    end = shown[-200:]
    start = text.find(end, max(len(shown) - 400, 0))
    return text[len(shown) :] if text.startswith(shown) else text[start + len(end) :] if start >= 0 else ""


def _statement_in(text: str, start: int) -> regex.Match[str] | None:
    """Find the first that may be taken out, though it may be incomplete."""
    labelled = _STATEMENT.finditer(text, start, partial=True)
    ours = (found for found in labelled if not _is_whole(found) or confidence.reads_as_ours(found))
    firsts = next(ours, None), _TAGGED.search(text, start, partial=True)
    return min(filter(None, firsts), key=lambda found: found.start(), default=None)


def _is_whole(statement: regex.Match[str]) -> bool:
    return not statement.partial and bool(statement.string[statement.end() :].strip())
