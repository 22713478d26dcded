"""Find a reply's statement of confidence, and take it out of the text."""

import re
from collections.abc import Sequence

from margin_agents.answers.parsing.languages import CONFIDENCE
from margin_agents.answers.parsing.markdown import CodeBlocks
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
    rf"""(?<![a-z0-9])(?:(?P<quote>["'])|[*_]{{1,3}})?{_NAME}(?(quote)["']|[*_]{{0,3}})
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
IN_PROSE = re.compile(
    rf"""(?:^(?:\#{{1,4}}[ ])?|(?<=[^\w\s,:#/][ ])|(?<=[ ])(?=[(\[])
    |(?<=\w[ ])(?=(?-i:C)onfidence:[ ]\d{{1,3}}%\s*+\Z))[*_(\["]{{0,3}}{_NAME}[*_]{{0,3}}
    [ ]?[:\uff1a][*_\s]{{0,8}}{_STATED}[*_]{{0,3}}[)\]"]?{_REMARK}(?:\.[ ]I\b[^\n]{{0,300}})?
    [.*_]{{0,3}}[ \t\r]{{0,8}}$""",
    _FLAGS | re.M,
)
_BARE_VALUE = re.compile(_STATED, _FLAGS)
_ECHOED_REQUEST = re.compile(r"^[^\n]{0,300}Confidence: <[^<>\n]{1,40}>%[^\n]{0,300}$\n?", re.M)
_LEAD_IN = re.compile(r"""(?:[ ]?[|,;(\[]|[ ][-\u2013\u2014]|(?<=\n)[-#"]{1,4})\Z""")
_DIVIDER = re.compile(r"\s+(?:---|[-|\u2013\u2014])\Z")
_STARTED = re.compile(r"\n\**Conf(?:id(?:ence(?:\**:\**[ \d.]*)?)?)?\Z")
_ENGLISH = ("confidence", "certainty", "probability")
SIGN_OFF = 300


def read_confidence(value: object) -> float | None:
    """Read a confidence that stands alone, such as the value of a JSON field."""
    found = _BARE_VALUE.match(str(value).strip())
    return _probability(found) if found else None


def split_labelled(reply: str, *, without_remarks: bool = False) -> tuple[str, float | None]:
    """For short answers: drop every statement, and return the one that belongs to the last answer."""
    reply = without_run_on(_without_request(reply))
    marks = marked_answers(reply)
    labelled = [found for found in _LABELLED.finditer(reply) if _is_label(found)]
    # Before the answer, "at a confidence level of 99%" is part of the working.
    labelled = [
        one
        for one in labelled
        if not (marks and one.start() < marks[0].position and one["link"] in (" of", " is"))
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
    statements = statements or list(_IN_WORDS.finditer(reply))
    own = _of_last_answer(statements, answers)
    # With no mark to go by, the answer is what the statement follows.
    follows_answer = own and not marks and reply[: own.start()].strip(" \n*#-")
    if without_remarks and own and follows_answer and corrects(reply, own.end()) is None:
        reply = reply[: own.end()]
    repeats = [one for one in _IN_WORDS.finditer(reply) if _LINE_IN_WORDS.match(reply, one.start())]
    return _without(reply, sorted(statements + repeats, key=re.Match.start)), _probability(
        own
    ) if own else None


def split_prose(reply: str) -> tuple[str, float | None]:
    """For prose and code: drop one statement that is set apart from the rest, and touch nothing else."""
    reply = _without_request(reply)
    code = CodeBlocks(reply)
    candidates = [*IN_TAG.finditer(reply), *filter(_reads_as_ours, IN_PROSE.finditer(reply))]
    candidates = sorted((found for found in candidates if found.start() not in code), key=re.Match.start)
    for found in candidates[-1:] + candidates[:1]:
        before, after = reply[: found.start()], reply[found.end() :]
        if not after.strip():
            return _without_end(before.rstrip(), _DIVIDER), _probability(found)
        if not before.strip():
            return after.lstrip("\r\n"), _probability(found)
        ends_paragraph = before.endswith("\n") and after.startswith("\n\n")
        if ends_paragraph and len(after) <= SIGN_OFF and "\n" not in after.strip():
            return before.rstrip() + after, _probability(found)
    return reply, None


def without_started_statement(reply: str) -> str:
    """Drop the beginning of a confidence line from the end of a reply that broke off."""
    return reply[: started.start()].rstrip() if (started := _STARTED.search(reply)) else reply


def _without_request(reply: str) -> str:
    """Small models sometimes repeat the line that asks them for a confidence."""
    if "Confidence: <" not in reply:
        return reply
    return _ECHOED_REQUEST.sub("", reply).rstrip()


def _is_label(found: re.Match[str]) -> bool:
    """Without a colon, "probability of 0.3" and "confidence is low" are ordinary words."""
    if _has_colon(found):
        return found["name"].lower() in _ENGLISH or found["number"] is not None
    return found["name"].lower() == "confidence" and found["number"] is not None


def _has_colon(found: re.Match[str]) -> bool:
    return found["link"].endswith((":", "\uff1a"))


def _follows_colon(reply: str, position: int) -> bool:
    return reply[max(position - 4, 0) : position].rstrip(" *").endswith(":")


def _reads_as_ours(found: re.Match[str]) -> bool:
    """Tell the line that we asked for from a setting such as `confidence: 0.9`."""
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
        last if all(undecorated(one.value).casefold() == first for one in answers[stated_of + 1 :]) else None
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
    if (
        not told
        and (
            found.groupdict().get("range")
            or re.match(r" ?(?:\(?(?:out )?o[fn]|stars?|\u2030)", found.string[found.end() :][:9])
        )
        and 1 < value <= 10
    ):
        return None  # on some scale that we can't read
    scale = _float(told) if told else 100 if value > 1 else 1
    return round(value / scale, 12) if 0 < scale >= value else None


def _top_of(scale: str) -> str | None:
    return "100" if "%" in scale else next(reversed(re.findall(_NUMBER, scale)), None)


def _float(number: str) -> float:
    return float(number.replace(",", "."))
