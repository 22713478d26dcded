"""Find where a reply marks its answer: after a label, in a tag or a box, or with "the answer is".

Every repetition in a pattern here is bounded or possessive, which keeps reading linear.
"""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from margin_agents.answers.parsing.backslashes import short_string
from margin_agents.answers.parsing.languages import ANSWER
from margin_agents.answers.parsing.markdown import FENCE

MAX_ANSWER = 2_000
"""A short answer may have so many characters."""
_MARKS_READ = 8

PHRASE, BOX, LINE = range(3)

_LABEL = re.compile(
    rf"""
    (?=[^\W\d_]|["'<\\]|^[#* ])(?<![a-z](?=[a-z]))  # This rules most positions out at once.
    (?:(?P<quote>["'])(?:final[ _]?)?(?:answer|guess)(?P=quote)[ ]{{0,3}}:
    | (?P<label>(?<!\w)(?:(?:final|correct(?:ed)?)[ _])?(?:answer|guess)|(?<![^\W\u3040-\u9fff])(?:{ANSWER})
        |^[#* ]{{0,8}}(?:verdict|decision|label|classification|category))
      [*_]{{0,3}}[ ]{{0,3}}[:\uff1a](?:[*_]{{2,3}}(?=\s))?
    | ^[#* ]{{0,8}}(?:final[ ])?answer(?:[* ]{{0,4}}\r?$|[ ][-\u2013\u2014][ ])
    | (?P<tag><answer>)
    | ^\#{{4}}(?=[ ]{{0,3}}[-$]?[\d,.]{{1,40}}[ \r]{{0,3}}$)
    | (?P<box>\\(?:boxed|fbox)[ ]?(?=\{{))
    | (?P<phrase>\b(?:the|my|final|correct|corrected|right|best)[ ](?:answer|option|choice)[ ](?:is
      |should[ ]be)\b:?
        (?![ ]not\b)|(?:答案|答え|正解)[是为為は][:\uff1a]?
          |정답은))
    """,
    re.I | re.M | re.X,
)
_CORRECTION = re.compile(
    r"""(?:^|(?<=[.!?…\u2014][ ])|(?<=\())[*_(]{0,3}(?:(?:but|oh|hmm+)[, ]{1,2})?
    (?:wait|actually|correction|corrected|oops|sorry|hold[ ]on|on[ ]second[ ]thought|scratch[ ]that|no(?=,)
    |I[ ](?:made[ ]an?[ ](?:mistake|error)|was[ ]wrong|mis\w+ed)|that(?:'s|[ ]is|[ ]was)[ ](?:wrong|incorrect)
    |let[ ]me[ ](?:reconsider|correct))\b""",
    re.I | re.M | re.X,
)
_STARTS_A_STATEMENT = re.compile(r"(?:^|[\n.!?|。])[^\w\n]*(?:\d\. )?(?:(?:my|the|so|short|best)\W+)*$", re.I)
_NEXT_QUESTION = re.compile(r"^(?:Question|Q|User):", re.M)
_QUOTED = re.compile(r"""(["'])((?:\\.|[^\\\n])*?)\1(?=[ ]{0,3}(?:[,}\r\n]|$))""")
_OPERAND = r"-?(?:[\d(]|[A-Za-z]\b)"
_POWER = re.compile(rf"(?<=[A-Za-z0-9)])\*\*(?={_OPERAND})|(?<=[A-Za-z0-9)] )\*\*(?= {_OPERAND})")
_WRAPPERS = [("**", "**"), ("*", "*"), ("_", "_"), ("`", "`"), ('"', '"'), ("'", "'"), ("\u201c", "\u201d")]


class DoubtError(Exception):
    """The text speaks of an answer, but doesn't give just one."""


class Mark(NamedTuple):
    position: int
    value: str
    rank: int
    end: int
    """The label ends here."""
    opens_section: bool
    """Its value is on a later line, and may be only the start of the working."""
    is_field: bool


def without_run_on(text: str) -> str:
    """Cut where a small model, having answered, makes up the next question."""
    first = _LABEL.search(text)
    question = first and _NEXT_QUESTION.search(text, first.end())
    return text[: question.start()] if question else text


def corrects(text: str, start: int) -> int | None:
    """Find where the model last takes back what it said, after `start`."""
    last = deque(_CORRECTION.finditer(text, start), maxlen=1)
    return last[0].start() if last else None


def labels_in(text: str) -> Iterator[re.Match[str]]:
    return _LABEL.finditer(text)


def marked_answers(text: str) -> list[Mark]:
    """Return the last few marks, and the last answer line even if it lies before them."""
    found: deque[re.Match[str]] = deque(maxlen=_MARKS_READ)
    lines: deque[re.Match[str]] = deque(maxlen=1)
    for mark in _LABEL.finditer(text):
        if not (found and found[-1]["quote"] and not mark["quote"] and _in_json_string(text, mark.start())):
            found.append(mark)
            if rank_of(text, mark) == LINE:
                lines.append(mark)
    marks = []
    for mark in dict.fromkeys([*(line for line in lines if line not in found), *found]):
        if value := _value(text, mark):
            ends_line = text[mark.end() : mark.end() + 20].lstrip(" *\r").startswith("\n")
            is_field = bool(mark["quote"])
            opens_section = ends_line and not (mark["tag"] or is_field)
            marks.append(Mark(mark.start(), value, rank_of(text, mark), mark.end(), opens_section, is_field))
    return marks


def rank_of(text: str, mark: re.Match[str]) -> int:
    """In the middle of a sentence, "the answer:" is a turn of phrase."""
    if mark["label"] and mark["label"][0].islower():
        before = "x" * (mark.start() > 30) + text[max(mark.start() - 30, 0) : mark.start()]
        return LINE if _STARTS_A_STATEMENT.search(before) or mark["label"].startswith("final") else PHRASE
    return BOX if mark["box"] else PHRASE if mark["phrase"] else LINE


def _in_json_string(text: str, position: int) -> bool:
    line = text[max(position - MAX_ANSWER, 0) : position].rpartition("\n")[2]
    return line.replace('\\"', "").count('"') % 2 == 1


def marked_answer(text: str) -> str | None:
    """Return the value of the last mark of the highest rank."""
    marks = marked_answers(text)
    return max(reversed(marks), key=lambda mark: mark.rank).value if marks else None


def _value(text: str, mark: re.Match[str]) -> str | None:
    rest = text[mark.end() : mark.end() + 2 * MAX_ANSWER].lstrip()
    if mark["box"]:
        value = _braced(rest)
    elif mark["tag"]:
        value = re.split("</answer>", rest, maxsplit=1, flags=re.I)[0]
    elif mark["quote"]:
        quoted = _QUOTED.match(rest)
        value = short_string(quoted[2]) if quoted else re.split(r""",\s?["']|\n""", rest)[0].rstrip(",} \r")
        value = "" if not quoted and (value == "null" or value.startswith('"')) else value
    else:
        value = next(iter(content_lines(rest)), "")
        if value.startswith("> ") and value[2:3].isalpha():  # Before a number, the mark may be a bound.
            value = value[2:]
        value = _without_lone_bold(value)
    return value.strip() if len(value) <= MAX_ANSWER else None


def _without_lone_bold(value: str) -> str:
    """Bold that began before the label leaves its closing stars in the value."""
    masked = with_carets(value, "^^")
    start = masked.find("**")
    return value[:start] + value[start + 2 :] if masked.count("**") % 2 else value


def with_carets(line: str, caret: str = "^") -> str:
    """Between two operands, as in `x**2`, stars are a power, unless they close bold, as in `**12**g`."""
    written = _POWER.sub(caret, line)
    end = line.rfind("**")
    if written.count("**") % 2 and _POWER.match(line, end):
        return _POWER.sub(caret, line[:end]) + line[end:]
    return written


def content_lines(text: str) -> list[str]:
    """Return the lines that hold more than a fence, a rule or a bracket of display maths."""
    lines = map(str.strip, text.splitlines())
    return [line for line in lines if line not in ("", "---", "$$", r"\[", r"\]") and not FENCE.match(line)]


def _braced(text: str) -> str:
    depth = 0
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[1 : brace.start()]
    return ""


def undecorated(answer: str) -> str:
    """Take off bold, quotes and the full stop, however they are nested."""
    answer = answer.strip()
    for _ in range(4):
        if answer[-1:].isalnum():
            break
        bare = answer.rstrip(".,;。 ") if answer.count(".") < 2 or answer[-3:-2] != "." else answer
        bare = bare.removesuffix("...")
        for left, right in _WRAPPERS:
            inner = bare[len(left) : -len(right)]
            if bare.startswith(left) and bare.endswith(right) and inner and left not in inner:
                bare = inner.strip()
        answer = bare or answer
    return answer
