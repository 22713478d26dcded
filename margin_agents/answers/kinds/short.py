"""What the kinds of short answers share: which part of a reply is the answer. In doubt, none is."""

import re
from collections.abc import Sequence
from enum import Enum
from itertools import pairwise

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.parsing.confidence import end_of_answer
from margin_agents.answers.parsing.marks import (
    BOX,
    LINE,
    MAX_ANSWER,
    DoubtError,
    Mark,
    content_lines,
    corrects,
    marked_answers,
    undecorated,
)
from margin_agents.answers.parsing.quotations import without_quotations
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
_NUMERAL = re.compile(r"\d+(?:[.,]\d+)*")
_ANNOUNCES = re.compile(
    r"(?i)\b(?:so|therefore|thus|hence|total|in all|altogether|finally|result|left|remain\w*"
    r"|(?:that|this|which) (?:makes|gives|leaves|means))\b|=|\*\*|所以|因此|共"
)
_COUNTS_AND_GOES_ON = re.compile(r"\d\$? [a-z]{3,}+.*(?:[,;]|\b(?:and|that|which|while|as|when|where)\b)")


def as_text(answer: object) -> str:
    """Write a truth or a label as a string, and refuse an empty one."""
    text = "" if answer is None else str(answer.value if isinstance(answer, Enum) else answer).strip()
    if not text:
        raise InputError("An answer can't be empty. Give its text.")
    return whole_characters(text)


def as_short_text(answer: object) -> str:
    if len(text := as_text(answer)) > MAX_TRUTH:
        raise InputError(f"A short answer can't have {len(text):,} characters. Give the answer alone.")
    return text


def sentences(line: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(line) if sentence.strip()] or [line]


def is_withheld(line: str) -> bool:
    """Say whether a line declines to answer, or takes its answer back."""
    return declines(line) or corrects(line, 1) is not None


def has_rival(before: str) -> bool:
    """Say whether a sentence counts something in another clause, before the number that it states."""
    return bool(_COUNTS_AND_GOES_ON.search(before))


class Short(Kind):
    """A subclass says what one line means. This says which lines count."""

    trusts_boxes = False
    """Where any words can be an answer, a phrase beside a box may be a remark on it."""

    def comparison(self, task: str | None) -> Comparison:
        return Comparison(self, task)

    def value(self, line: str) -> str | None:
        """Read a line that is given as the answer. Return `None` if it holds nothing of this kind."""
        raise NotImplementedError

    def alone(self, line: str) -> str | None:
        """Read a line only if it is nothing but an answer."""
        raise NotImplementedError

    def conclusion(self, sentence: str) -> str | None:
        """Read a reply's last sentence, if that states a result."""
        return None

    def if_clear(self, line: str) -> str | None:
        try:
            return self.value(line)
        except DoubtError:
            return None

    def of_field(self, line: str) -> str | None:
        return self.value(line)

    def several(self, values: Sequence[str]) -> str:
        """Join the values of boxes that stand side by side."""
        raise DoubtError

    def own_part(self, reply: str, task: str) -> str:
        text, before_repeat = without_quotations(reply, task)
        text = self._without_aside(text)
        # The repeated mark may stand in the middle of a line, under the model's own answer.
        endings = filter(None, (before_repeat, before_repeat.rpartition("\n")[0]))
        stated = next(filter(None, (self._stated(self.split(ending)[0]) for ending in endings)), None)
        return text if not stated or self.same(stated, self.read(self.split(text)[0]) or stated) else ""

    def _stated(self, text: str) -> str | None:
        """Read a text that ends in a bare answer or a conclusion, and not in mere talk."""
        last = sentences(next(reversed(content_lines(text)), ""))[-1][:MAX_ANSWER]
        return self.alone(last) or self.conclusion(last)

    def _without_aside(self, reply: str) -> str:
        """The confidence ends a reply. Only a correction, or an answer line of its own, can follow it."""
        if (end := end_of_answer(reply)) is None or corrects(reply, end) is not None:
            return reply
        before, after = reply[:end], reply[end:]
        if not (later := marked_answers(after)):
            return before
        lines = [mark for mark in later if _is_answer_line(after, mark)]
        if lines and not any(map(str.isalpha, after[: lines[0].position].partition("\n")[2])):
            return reply
        text = self.split(before)[0]
        is_marked, answer = bool(marked_answers(text)), self.read(text)
        if lines:
            return reply if not (is_marked or answer) or answer == self.read(self.split(reply)[0]) else ""
        return before if is_marked or self._stated(text) else ""

    def read(self, text: str) -> str | None:
        try:
            marks = marked_answers(text)
            lines = [mark for mark in marks if mark.rank == LINE]
            if lines:
                return self._from_line(text, lines[-1], marks)
            if read := self._values_of(marks):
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
        value, second = self.alone(line.value), content_lines(section)[1:2]
        if value is not None and not any(map(self.alone, second)):
            return value
        if read := self._values_of(later):
            return self._from_hints(text, read)
        return self._unmarked(section.strip().partition("\n\n\n")[0])

    def _values_of(self, marks: Sequence[Mark]) -> list[tuple[Mark, str]]:
        return [(mark, value) for mark in marks if (value := self.value(mark.value)) is not None]

    def _from_hints(self, text: str, read: Sequence[tuple[Mark, str]]) -> str | None:
        """Go by boxes, and phrases such as "the answer is"."""
        if (correction := corrects(text, read[0][0].end)) is not None:
            read = [(mark, value) for mark, value in read if mark.position >= correction]
        read = [(mark, value) for mark, value in read if mark.rank == BOX and self.trusts_boxes] or read
        values = list(dict.fromkeys(value for _, value in read))
        if len(values) < 2:
            return next(iter(values), None)
        first, last = read[0][0], read[-1][0]
        are_side_by_side = not re.search(r"\n(?! *[-*] )", text[first.position : last.position])
        if are_side_by_side and all(mark.rank == BOX for mark, _ in read):
            return self.several(values)
        final = re.search(r"(?i)final answer", text[read[-2][0].end : last.end])
        return read[-1][1] if final and last.position > read[-2][0].end else None

    def _unmarked(self, text: str) -> str | None:
        lines = content_lines(text)
        if not lines or _is_field_without_value(text) or declines(lines[0]) or declines(lines[-1]):
            return None
        if len(lines) > 1:  # A share with a label may be the confidence, in a language that we don't know.
            has_share = bool(_LABELLED_SHARE.fullmatch(lines[-1]))
            lines = [line for line in lines[: len(lines) - has_share] if not is_remark(line)]
            if has_share and not (lines and self.alone(lines[-1])):
                return None
        if not lines or lines[-1].endswith(":") or len(lines[-1]) > MAX_ANSWER:
            return None
        if len(lines) == 1:
            return self.of_only_line(lines[0])
        if (correction := corrects("\n".join(lines[-_LINES_READ:]), 1)) is not None:
            lines = "\n".join(lines[-_LINES_READ:])[correction:].split("\n")[1:]
        introduced = [line for before, line in pairwise(lines[:_LINES_READ]) if before.endswith(":")]
        ends = [line for line in (*lines[:1], *introduced[-1:], *lines[-1:]) if len(line) <= MAX_ANSWER]
        values = [value for value in map(self.alone, ends) if value is not None]
        if values and self._is_a_list(lines):
            return None
        if (
            lines
            and not self.alone(lines[-1])
            and (last := self._concluded([*lines[:-1], *sentences(lines[-1])]))
        ):
            values.append(last)
        return values[-1] if values and all(self.same(value, values[-1]) for value in values) else None

    def of_only_line(self, line: str) -> str | None:
        first, *rest = parts = [sentence for sentence in sentences(line) if not is_remark(sentence)] or [line]
        if not rest:
            return self.value(first)
        if (correction := corrects(line, 1)) is not None:
            return self.conclusion(sentences(line[correction:])[-1])
        values = {
            self.alone(undecorated(first)),
            self.alone(undecorated(parts[-1])) or self._concluded(parts),
        }
        values.discard(None)
        return values.pop() if len(values) == 1 else None

    def _concluded(self, parts: Sequence[str]) -> str | None:
        """After other numbers, the last one is the result only if its sentence says so, or repeats one."""
        value = self.conclusion(parts[-1])
        earlier, own = (_NUMERAL.findall(text) for text in (" ".join(parts[:-1]), parts[-1]))
        is_one_more = value and _NUMERAL.search(value) and earlier and earlier[-1] not in own
        return None if is_one_more and not _ANNOUNCES.search(parts[-1]) else value

    def _is_a_list(self, lines: Sequence[str]) -> bool:
        return (
            len({self.alone(line) for line in lines[-_LINES_READ:] if len(line) <= MAX_ANSWER} - {None}) > 1
        )


def _is_answer_line(text: str, mark: Mark) -> bool:
    """Tell it from "Other answer: ..." and from "Category: ...", which may follow an answer."""
    opens_line = not any(map(str.isalpha, text[: mark.position].rpartition("\n")[2]))
    label = text[mark.position : mark.end].lower().strip("#*: ")
    return mark.rank == LINE and opens_line and not label.endswith(("category", "label", "classification"))


def is_remark(sentence: str) -> bool:
    return bool(_REMARK.match(sentence))


def only_bold(line: str) -> str | None:
    found = _BOLD.findall(line)
    return found[0] if len(found) == 1 and not found[0].endswith(":") else None


def _is_field_without_value(text: str) -> bool:
    """Recognise JSON whose answer is missing, null or cut off."""
    return bool(re.search(r"""(?i)["']answer["']:|\A\s*+(?:```\w*\s*+)?\{\s*+["'\n]""", text))
