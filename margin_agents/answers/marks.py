"""Find where a reply marks its answer: after a label, in a tag or a box, or with "the answer is".

Every repetition in a pattern here is bounded or possessive, which keeps reading linear.
"""

import json
import re
from bisect import bisect_right
from collections import deque

MAX_ANSWER = 2_000
"""Characters in a short answer."""
_MARKS_READ = 8

_LABEL = re.compile(
    r"""
    (?P<quote>["'])(?:final[ _]?)?(?:answer|guess)(?P=quote)[ ]{0,3}:
    | (?<!\w)(?:final[ _])?(?:answer|guess)[*_]{0,3}[ ]{0,3}[:\uff1a](?:[*_]{2,3}(?=\s))?
    | ^[#* ]{0,8}(?:final[ ])?answer(?:[* ]{0,4}\r?$|[ ][-\u2013\u2014][ ])
    | (?P<tag><answer>)
    | ^\#{4}(?=[ ]{0,3}[-$]?[\d,.]{1,40}[ \r]{0,3}$)
    | (?P<box>\\(?:boxed|fbox)[ ]?(?=\{))
    | \b(?:final|correct|corrected|right)[ ]answer[ ](?:is|should[ ]be)\b:?(?![ ]not\b)
    | (?P<weak>\b(?:the|my)[ ]answer[ ](?:is|should[ ]be)\b:?(?![ ]not\b))
    """,
    re.I | re.M | re.X,
)
_CORRECTION = re.compile(
    r"\b(?:wait|hmm|actually|correction|sorry|mistake|wrong|reconsider|on second thought|no(?=,))\b", re.I
)
_ABOUT_ANSWER = re.compile(r"\b(?:for|of|in|behind) (?:my|the|this) $", re.I)
_NEXT_QUESTION = re.compile(r"^(?:Question|Q|User):", re.M)
_QUOTED = re.compile(r"""(["'])((?:\\.|[^\\\n])*?)\1(?=[ ]{0,3}(?:[,}\r\n]|$))""")
_FENCE = re.compile(r"^[ \t]{0,8}(`{3,}+|~{3,}+)([^`\n]*+)$", re.M)
# JSON would read \frac as a form feed and \times as a tab, and refuses \sqrt.
_ESCAPE = re.compile(
    r"""(\\[\\"'/]|\\u[0-9a-fA-F]{4})|\\(?=[^bfnrt]|[bf][a-z]{2}|text(?:bf)?\{"""
    r"|(?:times|theta|tfrac|tan|neq|nabla|right|rho)(?![a-z]))"
)
_WRAPPERS = [("**", "**"), ("*", "*"), ("_", "_"), ("`", "`"), ('"', '"'), ("'", "'"), ("\u201c", "\u201d")]


class CodeBlocks:
    """Tells whether a position in a text lies inside a closed code fence."""

    def __init__(self, text: str) -> None:
        self._edges: list[int] = []
        opening = None
        for fence in _FENCE.finditer(text):
            if opening is None:
                opening = fence
            elif fence[1].startswith(opening[1]) and not fence[2].strip():
                self._edges += opening.start(), fence.end()
                opening = None

    def __contains__(self, position: int) -> bool:
        return bisect_right(self._edges, position) % 2 == 1


def keep_backslashes(json_text: str) -> str:
    """Escape the backslashes of LaTeX that a model wrote into JSON strings."""
    return _ESCAPE.sub(lambda found: found[1] or r"\\", json_text)


def without_run_on(text: str) -> str:
    """Cut where a small model, having answered, makes up the next question."""
    first = _LABEL.search(text)
    question = first and _NEXT_QUESTION.search(text, first.end())
    return text[: question.start()] if question else text


def marked_answers(text: str) -> list[tuple[int, str]]:
    """The last few marked answers, each with its position. The final one stands."""
    marks: deque[re.Match[str]] = deque(maxlen=_MARKS_READ)
    labelled, previous_end = False, 0
    for mark in _LABEL.finditer(text):
        if marks and marks[-1]["quote"] and not mark["quote"] and _in_json_string(text, mark.start()):
            continue
        if labelled and _ABOUT_ANSWER.search(text, max(mark.start() - 16, 0), mark.start()):
            continue  # "The reason for my answer: ..."
        # After a proper label, "the answer is ..." is explanation, unless the model says it erred.
        if not (mark["weak"] and labelled) or _CORRECTION.search(text, previous_end, mark.start()):
            marks.append(mark)
            labelled = labelled or not mark["weak"]
        previous_end = mark.end()
    return [(mark.start(), value) for mark in marks if (value := _value(text, mark))]


def _in_json_string(text: str, position: int) -> bool:
    line = text[max(position - MAX_ANSWER, 0) : position].rpartition("\n")[2]
    return line.replace('\\"', "").count('"') % 2 == 1


def marked_answer(text: str) -> str | None:
    answers = marked_answers(text)
    return answers[-1][1] if answers else None


def _value(text: str, mark: re.Match[str]) -> str | None:
    rest = text[mark.end() : mark.end() + 2 * MAX_ANSWER].lstrip()
    if mark["box"]:
        value = _braced(rest)
    elif mark["tag"]:
        value = re.split("</answer>", rest, maxsplit=1, flags=re.I)[0]
    elif mark["quote"]:
        quoted = _QUOTED.match(rest)
        value = _unescape(quoted[2]) if quoted else re.split(r""",\s?["']|\n""", rest)[0].rstrip(",} \r")
        value = "" if not quoted and (value == "null" or value.startswith('"')) else value
    else:
        value = next(iter(content_lines(rest)), "")
        if value.count("**") % 2:  # The bold began before the label.
            value = value.replace("**", "", 1)
    return value.strip() if len(value) <= MAX_ANSWER else None


def content_lines(text: str) -> list[str]:
    """The lines that hold more than a fence, a rule or a bracket of display maths."""
    lines = map(str.strip, text.splitlines())
    return [line for line in lines if line not in ("", "---", "$$", r"\[", r"\]") and not _FENCE.match(line)]


def _braced(text: str) -> str:
    depth = 0
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[1 : brace.start()]
    return ""


def _unescape(body: str) -> str:
    try:
        return str(json.loads('"' + keep_backslashes(body).replace("\\'", "'") + '"', strict=False))
    except ValueError:
        return body


def undecorated(answer: str) -> str:
    """Take off bold, quotes and the full stop, however they are nested."""
    answer = answer.strip()
    for _ in range(4):
        if answer[-1:].isalnum():
            break
        bare = answer.rstrip(".,;\u3002 ") if answer.count(".") < 2 or answer[-3:-2] != "." else answer
        bare = bare.removesuffix("...")
        for left, right in _WRAPPERS:
            inner = bare[len(left) : -len(right)]
            if bare.startswith(left) and bare.endswith(right) and inner and left not in inner:
                bare = inner.strip()
        answer = bare or answer
    return answer
