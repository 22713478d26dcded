"""What the kinds of short answers share: which part of a reply is the answer. In doubt, none is."""

import re
from collections.abc import Sequence
from enum import Enum
from itertools import pairwise

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.parsing.confidence import split_labelled
from margin_agents.answers.parsing.marks import (
    BOX,
    LINE,
    MAX_ANSWER,
    Mark,
    content_lines,
    corrects,
    marked_answers,
    undecorated,
)
from margin_agents.answers.parsing.refusals import declines
from margin_agents.errors import InputError
from margin_agents.records import whole_characters

MAX_TRUTH = 20_000
_LINES_READ = 40

_REMARK = re.compile(
    r"""^\W*(?:\(.*\)\W*$ | (?:note|ps|p\.s|sources?|hope|let\ me\ know|feel\ free|please|thanks?
    |happy|glad|enjoy
    |good\ luck|cheers|sure|certainly|of\ course|great|okay|ok|alright|anything|would\ you|do\ you
      |if\ you)\b)""",
    re.I | re.X,
)
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_LABELLED_SHARE = re.compile(r"[^:\uff1a\d]{1,40}[:\uff1a][* ]*[\d.,]+ ?%\W*")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\bRs\.)(?<!pprox\.)(?<!\b[A-Z]\.) +(?=[*(]*[A-Z])|(?<=\u3002)")


class DoubtError(Exception):
    """The text speaks of an answer, but doesn't give just one."""


def as_text(answer: object) -> str:
    """A truth or a label as a string. Refuses what is empty."""
    text = "" if answer is None else str(answer.value if isinstance(answer, Enum) else answer).strip()
    if not text:
        raise InputError("An answer can't be empty. Give its text.")
    return whole_characters(text)


def as_short_text(answer: object) -> str:
    if len(text := as_text(answer)) > MAX_TRUTH:
        raise InputError(f"A short answer can't have {len(text):,} characters. Give the answer alone.")
    return text


def sentences(line: str) -> list[str]:
    return [one for one in _SENTENCE_END.split(line) if one.strip()] or [line]


class Short(Kind):
    """A subclass says what one line means. This says which lines count."""

    trusts_boxes = False
    """Where any words can be an answer, a phrase beside a box may be a remark on it."""

    def comparison(self, task: str | None) -> Comparison:
        return Comparison(self, task)

    def value(self, line: str) -> str | None:
        """Of a line that is given as the answer. `None` if it holds nothing of this kind."""
        raise NotImplementedError

    def alone(self, line: str) -> str | None:
        """The value of a line that is nothing but an answer."""
        raise NotImplementedError

    def conclusion(self, sentence: str) -> str | None:
        """The value of a reply's last sentence, if that states a result."""
        return None

    def if_clear(self, line: str) -> str | None:
        try:
            return self.value(line)
        except DoubtError:
            return None

    def of_field(self, line: str) -> str | None:
        return self.value(line)

    def several(self, values: Sequence[str]) -> str:
        """Of boxes that stand side by side."""
        raise DoubtError

    def split(self, reply: str) -> tuple[str, float | None]:
        return split_labelled(reply, without_remarks=True)

    def read(self, text: str) -> str | None:
        try:
            marks = marked_answers(text)
            lines = [mark for mark in marks if mark.rank == LINE]
            if lines:
                return self._from_line(text, lines[-1], marks)
            if read := [(mark, one) for mark in marks if (one := self.value(mark.value)) is not None]:
                return self._from_hints(text, read)
            return None if any(mark.rank == BOX for mark in marks) else self._unmarked(text)
        except DoubtError:
            return None

    def _from_line(self, text: str, line: Mark, marks: Sequence[Mark]) -> str | None:
        later = [mark for mark in marks if mark.position > line.position]
        if not line.is_field and (correction := corrects(text, line.end)) is not None:
            after = [mark for mark in later if mark.position >= correction]
            return self.value(after[-1].value) if after else None
        if line.is_field:
            return self.of_field(line.value)
        if not line.opens_section:
            return self.value(line.value)
        section = text[line.end :]
        if (value := self.alone(line.value)) is not None and not any(
            map(self.alone, content_lines(section)[1:2])
        ):
            return value
        read = [(mark, one) for mark in later if (one := self.value(mark.value)) is not None]
        return (
            self._from_hints(text, read) if read else self._unmarked(section.strip().partition("\n\n\n")[0])
        )

    def _from_hints(self, text: str, read: Sequence[tuple[Mark, str]]) -> str | None:
        """Boxes, and phrases such as "the answer is"."""
        if (correction := corrects(text, read[0][0].end)) is not None:
            read = [one for one in read if one[0].position >= correction]
        read = [one for one in read if one[0].rank == BOX and self.trusts_boxes] or read
        values = list(dict.fromkeys(value for _, value in read))
        if len(values) < 2:
            return next(iter(values), None)
        first, last = read[0][0], read[-1][0]
        if all(mark.rank == BOX for mark, _ in read) and not re.search(
            r"\n(?! *[-*] )", text[first.position : last.position]
        ):
            return self.several(values)
        final = re.search(r"(?i)final answer", text[read[-2][0].end : last.end])
        return read[-1][1] if final and last.position > read[-2][0].end else None

    def _unmarked(self, text: str) -> str | None:
        lines = content_lines(text)
        if not lines or _is_field_without_value(text) or declines(lines[0]) or declines(lines[-1]):
            return None
        if len(lines) > 1:  # a share with a label may be the confidence, in a language that we don't know
            has_share = bool(_LABELLED_SHARE.fullmatch(lines[-1]))
            lines = [one for one in lines[: len(lines) - has_share] if not _REMARK.match(one)]
            if has_share and not (lines and self.alone(lines[-1])):
                return None
        if not lines or lines[-1].endswith(":") or len(lines[-1]) > MAX_ANSWER:
            return None
        if len(lines) == 1:
            return self.of_only_line(lines[0])
        if (correction := corrects("\n".join(lines[-_LINES_READ:]), 1)) is not None:
            lines = "\n".join(lines[-_LINES_READ:])[correction:].split("\n")[1:]
        introduced = [one for before, one in pairwise(lines[:_LINES_READ]) if before.endswith(":")]
        ends = [one for one in (*lines[:1], *introduced[-1:], *lines[-1:]) if len(one) <= MAX_ANSWER]
        values = [one for one in map(self.alone, ends) if one is not None]
        if values and self._is_a_list(lines):
            return None
        if lines and not self.alone(lines[-1]) and (last := self.conclusion(sentences(lines[-1])[-1])):
            values.append(last)
        return values[-1] if values and all(self.same(one, values[-1]) for one in values) else None

    def of_only_line(self, line: str) -> str | None:
        first, *rest = parts = [one for one in sentences(line) if not _REMARK.match(one)] or [line]
        if not rest:
            return self.value(first)
        if (correction := corrects(line, 1)) is not None:
            return self.conclusion(sentences(line[correction:])[-1])
        values = {
            self.alone(undecorated(first)),
            self.alone(undecorated(parts[-1])) or self.conclusion(parts[-1]),
        }
        values.discard(None)
        return values.pop() if len(values) == 1 else None

    def _is_a_list(self, lines: Sequence[str]) -> bool:
        return len({self.alone(one) for one in lines[-_LINES_READ:] if len(one) <= MAX_ANSWER} - {None}) > 1


def is_remark(sentence: str) -> bool:
    return bool(_REMARK.match(sentence))


def only_bold(line: str) -> str | None:
    found = _BOLD.findall(line)
    return found[0] if len(found) == 1 and not found[0].endswith(":") else None


def _is_field_without_value(text: str) -> bool:
    """JSON whose answer is missing, null or cut off."""
    return bool(re.search(r"""(?i)["']answer["']:|\A\s*+(?:```\w*\s*+)?\{\s*+["'\n]""", text))
