"""Find a reply's statement of confidence, and take it out of the text."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from margin_agents.answers.parsing.languages import CONFIDENCE
from margin_agents.answers.parsing.markdown import Literals
from margin_agents.answers.parsing.marks import (
    LINE,
    Mark,
    corrects,
    marked_answers,
    undecorated,
    without_run_on,
)

_NUMBER = r"(?:\d{1,9}+(?:[.,]\d{1,20}+)?+|\.\d{1,20}+)(?:e-\d{1,2})?+(?!\d)"
_FROM = r"(?:[01][ ]?(?:-|\u2013|to)[ ]?)?"
_VALUE = rf"""
    (?:about[ ]|around[ ]|approximately[ ]|roughly[ ]|[~\u2248>][ ]?)?
    (?P<boxed>\\boxed\{{)?(?:%(?=\d\d))?(?P<sign>-)?(?P<number>{_NUMBER})
    (?:%?[ ]?(?:-|\u2013|to)[ ]?(?P<upper>{_NUMBER}))?
    (?:[ ]?(?P<percent>\\?[%\uff05]|per[ ]?cent\b)
      |(?:[ ]?(?:/|(?:out[ ])?of)[ ]?|[ ]\(?on[ ]a[ ](?:scale[ ](?:of
        |from)[ ])?{_FROM})(?P<scale>{_NUMBER})(?:[ -]point)?(?:[ ]scale)?)?
    (?(boxed)\}}%?)
"""
_WORD = r"(?:very[ ])?(?:high|medium|moderate|low|certain|unknown|unsure|none|null|n/a)\b"
_NAME = rf"""
    (?:(?:my|overall|final)[ ])?(?P<name>confidence|certainty|probability
      |{CONFIDENCE})(?:[ _](?:level|score|rating))?
    (?:[ ]in[ ](?:my|this|the)[ ]answer)?
    (?:[ ]?(?P<range>[(\[][^()\n]{{1,24}}[)\]]|(?:out[ ]of|on[ ]a[ ]scale[ ](?:of
      |from))[ ][-\d to]{{1,9}}(?<![ ])))?
"""
# A number, a word, or a word and then a number: "High (90%)".
_STATED = rf"""(?:(?:{_WORD}[ ]?[(,-][ ]?)?{_VALUE}|{_WORD})"""
_TAGGED = rf"(?P<tag><confidence>)\s{{0,8}}{_STATED}\s{{0,8}}</confidence>"
_FLAGS = re.I | re.X

_LABELLED = re.compile(
    rf"""(?<![a-z0-9])(?:(?P<quote>["'])|[*_]{{1,3}}+)?(?=[^\W\d_]){_NAME}(?(quote)["']|[*_]{{0,3}})
    (?P<link>[ ]{{0,3}}[:=\uff1a]|[ ]is:?|[ ]of|[ ]-(?=[ ])|(?=\s{{1,4}}\d))
    [*_\s]{{0,8}}(?P<open>["'\[<$]|\\[(\[][ ]?)?{_STATED}
    (?(open)(?:["'\]>$]|[ ]?\\[)\]])?)[*_]{{0,3}}(?!\w)""",
    _FLAGS,
)
IN_TAG = re.compile(_TAGGED, _FLAGS)
_IN_WORDS = re.compile(
    rf"""(?:\bI(?:['\u2019]m|[ ]am)[ ]|\bwith[ ]|\(){_VALUE}[ ](?:sure|certain(?:ty)?|confiden(?:t|ce))\b
    (?![ ](?:interval|level))""",
    _FLAGS,
)
_LINE_IN_WORDS = re.compile(rf"^(?:{_IN_WORDS.pattern})[.!)]?[ \r]?$", _FLAGS | re.M)
# What may follow a statement on its line: a bracket that closes it, a full stop, a reason.
_REMARK = r"(?:[ ]?\([^\n]{0,300}\)|[ ][-\u2013\u2014][ ][^\n]{0,300})?"
_TAIL = re.compile(rf"""(?:[)\]]|"$)?{_REMARK}[.*_]{{0,3}}""", re.M)
# A reason may follow a percentage or a mark of punctuation, but "95% of voters" and "3 ways" state nothing.
_REASON = r"""(?:(?:[,;.:]|(?(percent)(?![ ](?:of|CI|interval|level)\b)|(?!)))[ ][^\n]{0,3000}
    |[\u2014\uff0c\uff08\u3001\u3002][^\n]{0,3000})?"""
IN_PROSE = re.compile(
    rf"""(?:^(?:\#{{1,4}}[ ])?|(?<=[^\w\s,:#/][ ])|(?<=[ ])(?=[(\[])
    |(?<=\w[ ])(?=(?-i:C)onfidence:[ ]\d{{1,3}}%\s*+\Z))[*_(\["]{{0,3}}{_NAME}[*_]{{0,3}}
    [ ]?[:\uff1a][*_\s]{{0,8}}{_STATED}[*_]{{0,3}}[)\]"]?{_REMARK}(?P<reason>{_REASON})
    [.*_]{{0,3}}[ \t\r]{{0,8}}$""",
    _FLAGS | re.M,
)
_BARE_VALUE = re.compile(_STATED, _FLAGS)
_ECHOED_REQUEST = re.compile(r"^[^\n]{0,300}Confidence: <[^<>\n]{1,40}>%[^\n]{0,300}$\n?", re.M)
_LEAD_IN = re.compile(r"""(?:[ ]?[|,;(\[]|[ ][-\u2013\u2014]|(?<=\n)[-#"]{1,4})\Z""")
_DIVIDER = re.compile(r"\s+(?:---|[-|\u2013\u2014])\Z")
_STARTED = re.compile(r"\n\**Conf(?:id(?:ence(?:\**:\**[ \d.]*)?)?)?\Z")
_END = 20_000
_GROUNDS = ("reason", "source", "reference", "citation", "explanation", "justification", "rationale", "why")
_ENGLISH = ("confidence", "certainty", "probability")


def read_confidence(value: object) -> float | None:
    """Read a confidence that stands alone, such as the value of a JSON field."""
    found = _BARE_VALUE.match(str(value).strip())
    return _probability(found) if found else None


def statements_in(reply: str) -> Iterator[re.Match[str]]:
    """Find the statements that have the label which we ask for, or a translation of it."""
    labelled = (found for found in _LABELLED.finditer(reply) if _is_label(found) and _has_colon(found))
    return (found for found in labelled if found["name"].lower() != "probability")


def split_labelled(reply: str) -> tuple[str, float | None]:
    """Drop every statement from a short answer, and return the one that belongs to the last answer."""
    reply = without_run_on(_without_request(reply))
    statements, answers = _statements_and_answers(reply)
    own = _of_last_answer(statements, answers)
    repeats = [found for found in _IN_WORDS.finditer(reply) if _LINE_IN_WORDS.match(reply, found.start())]
    text = _without(reply, sorted(statements + repeats, key=re.Match.start))
    return text, _probability(own) if own else None


def end_of_answer(reply: str) -> int | None:
    """Find the end of the last statement, if text comes before and after it. A JSON field ends nothing."""
    if any(statements_in(reply.rstrip().rpartition("\n")[2][-20:])):
        return None
    statements, answers = _statements_and_answers(reply)
    if not statements or (last := statements[-1]).groupdict().get("quote"):
        return None
    is_within_sentence = "link" not in last.groupdict() or not _has_colon(last)
    if answers and is_within_sentence and reply[last.end() :].partition("\n")[0].strip(" .!)\r"):
        return None
    has_more = reply[: last.start()].strip(" \n*#-") and any(map(str.isalnum, reply[last.end() :]))
    return last.end() if has_more else None


def _statements_and_answers(reply: str) -> tuple[list[re.Match[str]], list[Mark]]:
    marks = marked_answers(reply)
    labelled = [found for found in _LABELLED.finditer(reply) if _is_label(found)]
    # Before the answer, "at a confidence level of 99%" is part of the working.
    labelled = [
        found
        for found in labelled
        if not (marks and found.start() < marks[0].position and found["link"] in (" of", " is"))
    ]
    statements = [found for found in labelled if found["name"].lower() != "probability"]
    # Beside a proper statement, "a confidence of 100% would need a source" is a remark.
    statements = (
        [found for found in statements if _has_colon(found)] or statements or list(IN_TAG.finditer(reply))
    )
    boxes = {found.start("boxed") for found in statements}
    marks = [mark for mark in marks if mark.position not in boxes]
    answers = [
        mark for mark in marks if mark.rank == LINE or corrects(reply, marks[0].end) is not None
    ] or marks
    if not statements:
        # Ahead of the answer, or as the answer, a probability is part of the working.
        start = answers[0].position if answers else len(reply) - len(reply.lstrip())
        statements = [
            found
            for found in labelled
            if found["quote"] or (found.start() > start and not _follows_colon(reply, found.start()))
        ]
    return statements or list(_IN_WORDS.finditer(reply)), answers


def split_prose(reply: str) -> tuple[str, float | None]:
    """Drop from prose or code the one statement that we asked for, with its reason, and nothing else."""
    reply = _without_request(reply)
    literals = Literals(reply)
    found = sorted(
        [*IN_TAG.finditer(reply), *filter(reads_as_ours, _near_the_ends(reply))], key=re.Match.start
    )
    found = [statement for statement in found if statement.start() not in literals]
    for statement in found[-1:] + found[:1]:
        before, after = reply[: statement.start()], reply[_end_of(statement) :]
        if not before.strip():
            return after.lstrip("\r\n").removeprefix(" ") if after.strip() else "", _probability(statement)
        if not after.strip():
            ends_row = before.rstrip(" ").endswith("\n") and before.rstrip().endswith("|")
            text = before.rstrip() if ends_row else _without_end(before.rstrip(), _DIVIDER)
            return text, _probability(statement)
    if found and _is_ours_in_the_middle(found[-1], has_rivals=len(found) > 1):
        before, after = reply[: found[-1].start()], reply[_end_of(found[-1]) :]
        gap = before[len(before.rstrip()) :] if after.startswith(" ") else ""
        return before.rstrip() + gap + after.lstrip(" "), _probability(found[-1])
    return reply, None


def _near_the_ends(reply: str) -> Iterator[re.Match[str]]:
    """A search holds every thread up, so the middle of a huge reply is passed over."""
    if len(reply) <= 2 * _END:
        return IN_PROSE.finditer(reply)
    head = IN_PROSE.finditer(reply, 0, max(reply.rfind("\n", 0, _END), 0))
    return chain(head, IN_PROSE.finditer(reply, len(reply) - _END))


def _end_of(statement: re.Match[str]) -> int:
    """What follows on the line is a reason, unless it is the reply itself or has a label, as sources do."""
    reason = statement.groupdict().get("reason") or ""
    is_first = not statement.string[: statement.start()].strip()
    rest = statement.string[statement.end() :]
    if reason.startswith(". ") and (":" in reason or (is_first and not rest.strip())):
        return statement.start("reason") + 1
    return statement.end() - statement[0].endswith("\r")


def _is_ours_in_the_middle(statement: re.Match[str], *, has_rivals: bool) -> bool:
    """Sources or a sign-off may follow our line. One of several, or a field among fields, is the reply's."""
    before, after = statement.string[: statement.start()], statement.string[statement.end() :]
    if before.endswith(("\n\n", "\n\r\n")):
        return True
    above, below = before.removesuffix("\n").rpartition("\n")[2], after.removeprefix("\n").partition("\n")[0]
    is_grounded = below.lstrip("*-# ").lower().startswith(_GROUNDS)
    return not has_rivals and (is_grounded or not (_is_field(above) and _is_field(below)))


def _is_field(line: str) -> bool:
    name, colon, value = line.strip().partition(": ")
    return bool(colon) and len(name) <= 30 and "." not in name and not value.endswith((".", "!", "?"))


def without_started_statement(reply: str) -> str:
    """Drop the beginning of a confidence line from the end of a reply that broke off."""
    return reply[: started.start()].rstrip() if (started := _STARTED.search(reply)) else reply


def _without_request(reply: str) -> str:
    """Small models sometimes repeat the line that asks them for a confidence."""
    if "Confidence: <" not in reply:
        return reply
    literals = Literals(reply)

    def kept(found: re.Match[str]) -> str:
        return found[0] if reply.index("Confidence: <", found.start()) in literals else ""

    return _ECHOED_REQUEST.sub(kept, reply).rstrip()


def _is_label(found: re.Match[str]) -> bool:
    """Without a colon, "probability of 0.3" and "confidence is low" are ordinary words."""
    if _has_colon(found):
        return found["name"].lower() in _ENGLISH or found["number"] is not None
    return found["name"].lower() == "confidence" and found["number"] is not None


def _has_colon(found: re.Match[str]) -> bool:
    return found["link"].endswith((":", "\uff1a"))


def _follows_colon(reply: str, position: int) -> bool:
    return reply[max(position - 4, 0) : position].rstrip(" *").endswith(":")


def reads_as_ours(found: Any) -> bool:
    """Tell the line that we asked for from a setting such as `confidence: 0.9`."""
    if found["reason"] and not (
        found["percent"] or found["scale"] or (found["number"] or "").startswith("0.")
    ):
        is_reason = found["reason"][0] == "," and not found["reason"][2:3].isdigit()
        return bool(found["name"] == "Confidence" and (is_reason or found["reason"].startswith(". I")))
    name = found["name"]
    if name.lower() not in _ENGLISH:
        return bool(found["percent"])
    return name.lower() == "confidence" and bool(name[0].isupper() or found["percent"])


def _of_last_answer(statements: Sequence[re.Match[str]], answers: Sequence[Mark]) -> re.Match[str] | None:
    if not statements:
        return None
    last = statements[-1]
    if not answers or last.start() > answers[-1].position or statements[0].start() < answers[0].position:
        return last
    # The statement was made of an earlier answer. It holds only if the later ones repeat that.
    stated_of = max(index for index, mark in enumerate(answers) if mark.position <= last.start())
    first = undecorated(answers[stated_of].value.partition(last[0])[0].rstrip(" |,;(")).casefold()
    return (
        last
        if all(undecorated(mark.value).casefold() == first for mark in answers[stated_of + 1 :])
        else None
    )


def _without(reply: str, statements: Sequence[re.Match[str]]) -> str:
    pieces, start = [], 0
    for found in statements:
        before = reply[start : found.start()].rstrip(" \t")
        in_json = found.groupdict().get("quote")
        before = before.rstrip().removesuffix(",") if in_json else _without_end(before, _LEAD_IN)
        tail = _TAIL.match(reply, found.end())
        start = max(start, tail.end() if tail else found.end())
        if in_json and before.endswith("{") and reply.startswith(",", start):
            start += 1
        pieces.append(before.removesuffix("\n") if reply.startswith(("\n", "\r"), start) else before)
    return "".join([*pieces, reply[start:]]).strip()


def _without_end(text: str, ending: re.Pattern[str]) -> str:
    found = ending.search(text, max(len(text) - 8, 0))
    return text[: found.start()] if found else text


def _probability(found: re.Match[str]) -> float | None:
    if found["number"] is None or found["sign"]:
        return None
    value = _float(found["number"])
    if found["upper"] and _float(found["upper"]) > value:
        value = (value + _float(found["upper"])) / 2
    told = found["scale"] or (found["percent"] and "100") or _top_of(found.groupdict().get("range") or "")
    line = found.string[max(found.start() - 80, 0) : found.start()].rpartition("\n")[2]
    told = told or (re.search(r"(?i)scale|out of", line) and _top_of(line))
    after = found.string[found.end() : found.end() + 9]
    has_scale = found.groupdict().get("range") or re.match(r" ?(?:\(?(?:out )?o[fn]|stars?|\u2030)", after)
    if has_scale and not told and 1 < value <= 10:
        return None  # It is on some scale that we can't read.
    scale = _float(told) if told else 100 if value > 1 else 1
    return round(value / scale, 12) if 0 < scale >= value else None


def _top_of(scale: str) -> str | None:
    return "100" if "%" in scale else next(reversed(re.findall(_NUMBER, scale)), None)


def _float(number: str) -> float:
    return float(number.replace(",", "."))
