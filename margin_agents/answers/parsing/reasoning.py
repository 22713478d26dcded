"""Take a model's private reasoning and its control tokens off a reply."""

# ruff: noqa: RUF001

import re
from collections.abc import Callable
from functools import cache

from margin_agents.answers.parsing.markdown import Literals

_ANYWHERE = [
    (r"<(?:\w{1,12}:)?think(?:ing)?>", r"</(?:\w{1,12}:)?think(?:ing)?>"),
    (r"\[THINK(?:ING)?\]", r"\[/THINK(?:ING)?\]"),
    ("◁think▷", "◁/think▷"),
    (
        r"<\|(?:begin_of_thought|start_thinking|think(?:ing)?)\|>",
        r"<\|(?:end_of_thought|end_thinking|/think(?:ing)?)\|>",
    ),
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    (
        r"<\|channel\|>(?:analysis|commentary)",
        r"<\|channel\|>final[^<]{0,20}(?:<\|constrain\|>\w+)?<\|message\|>",
    ),
]
_AT_THE_START = [
    *(
        (f"<{tag}>", f"</{tag}>")
        for tag in ("thoughts?", "reasoning", "scratchpad", "analysis", "reflection")
    ),
    (r"analysis(?=(?-i:[A-Z]))", "assistantfinal"),
    ("Here is my thought process:", "Here is my response:"),
    ("Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),
    (r"Thinking\.\.\.\n", r"\.\.\.done thinking\."),
]
"""These are ordinary text anywhere else."""
_CONTROL = r"""<\|(?:start|im_start|start_header_id)\|>assistant
    | <[|｜][\w▁/]{2,40}[|｜]> | <(?:end_of_turn|eos)> | </s>\s*\Z
    | \[END\ FINAL\ RESPONSE\]"""
_END_OF_TURN = re.compile(r"im_end|eot_id|endoftext|end.of.(?:turn|sentence|text)|return", re.I)
_UNQUOTED = r"""(?<![`"'\u201c])"""  # In quotes or backticks, a marker is being talked about.
_OUTSIDE_A_SENTENCE = r"(?<![^\W\d][ ])(?<![-,:|*\u2022][ ])(?<![(/\u3040-\u9fff])(?<![ ]\*\*)(?<!<code>)"
_GOES_ON = re.compile(r"[.,;:)]|[*]{0,2} [a-z]+(?: \w|[.,])")

_OPENING = "|".join(opening for opening, _ in _ANYWHERE)
_CLOSING = "|".join(closing for _, closing in _ANYWHERE)
_FIRST = [
    (re.compile(rf"\s*+(?:{start})", re.I), re.compile(end, re.I)) for start, end in _ANYWHERE + _AT_THE_START
]
_MARKER = re.compile(f"(?P<opens>{_OPENING})|{_CLOSING}", re.I)

OPENING = re.compile(
    rf"{_UNQUOTED}(?:{_OUTSIDE_A_SENTENCE}(?:{_OPENING})|(?<=\w[ ])(?:{_OPENING})(?=\n))"
    rf"|\A\s*(?:{'|'.join(opening for opening, _ in _AT_THE_START)})",
    re.I,
)
_STRAY_CLOSING = re.compile(rf"""(?:{_UNQUOTED}|(?=\S{{1,40}}?>(?![`"'\u201d]))){_OUTSIDE_A_SENTENCE}""")
CONTROL = re.compile(rf"{_UNQUOTED}(?:{_CONTROL})", re.X)


def visible(reply: str, task: str = "", *, is_short: bool = False) -> str:
    """Reasoning that never ends leaves nothing.

    A marker is content in code, in a JSON string, in the middle of a sentence, or if the `task` has it too.
    """
    is_in_task = cache(task.__contains__)
    if first := opening_block(reply):
        opening, closing = first
        if _is_asked_about(opening, is_in_task):
            return reply
        end = closing.search(reply, opening.end())
        reply = reply[end.end() :].lstrip() if end else ""
    if not (_MARKER.search(reply) or CONTROL.search(reply)):
        return reply
    shorter = _without_controls(_without_reasoning(reply, is_in_task, is_short=is_short))
    return shorter.strip() if len(shorter) < len(reply) else reply


def opening_block(reply: str) -> tuple[re.Match[str], re.Pattern[str]] | None:
    """Find the marker of reasoning that a reply starts with, and the pattern of the one that ends it."""
    return next(((found, closing) for opening, closing in _FIRST if (found := opening.match(reply))), None)


def stem_of(opening: re.Match[str]) -> str:
    """Return the part of an opening marker that its closing one has too."""
    return opening[0].strip().lstrip("<[")


def _without_reasoning(reply: str, is_in_task: Callable[[str], bool], *, is_short: bool) -> str:
    literals = Literals(reply)
    kept: list[str] = []
    start, thinking, mentioned = 0, False, False
    for marker in _MARKER.finditer(reply):
        position = marker.start()
        if position in literals:
            continue
        if thinking:
            if not marker["opens"]:
                start, thinking = marker.end(), False
        elif marker["opens"]:
            mentioned = not OPENING.match(reply, position) or _is_asked_about(marker, is_in_task)
            if not mentioned:
                kept.append(reply[start:position])
                start, thinking = position, True
        elif mentioned:
            mentioned = False
        elif _ends_reasoning(reply, marker, is_in_task(marker[0]), is_short=is_short):
            kept.clear()  # The chat template opened it, so all of it so far was reasoning.
            start = marker.end()
    if thinking and kept[-1].rpartition("\n")[2].strip() and kept[-1].endswith(" "):
        thinking = False  # Unclosed and in the middle of a line: a mention.
    return "".join(kept) + ("" if thinking else reply[start:])


def _is_asked_about(opening: re.Match[str], is_in_task: Callable[[str], bool]) -> bool:
    """The task has this marker or its closing one, and here a sentence begins with it."""
    return is_in_task(stem_of(opening)) and bool(_GOES_ON.match(opening.string, opening.end()))


def _ends_reasoning(reply: str, marker: re.Match[str], is_in_task: bool, *, is_short: bool) -> bool:
    """Tell a closing marker that has no opening one from a mention of it."""
    before, after = (
        reply[max(marker.start() - 8, 0) : marker.start()],
        reply[marker.end() : marker.end() + 12],
    )
    if _GOES_ON.match(reply, marker.end()):
        return False
    if not _STRAY_CLOSING.match(reply, marker.start()):  # Reasoning may stop in the middle of a sentence.
        starts_anew = after.removeprefix("\n\n")[:1].isupper() and "Confidence" not in after
        return starts_anew and before[-2:-1].isalpha() and before.endswith(" ") and not is_in_task
    # Reasoning that is left in does a short answer no harm, but prose would show it to the reader.
    is_alone = after.startswith(("\n", "\r")) and not before.rstrip().endswith(":")
    return not is_in_task or (is_alone and not is_short)


def _without_controls(reply: str) -> str:
    literals, kept, start, has_text = Literals(reply), [], 0, False
    has_strikes = "<s>" in reply[1:]
    for token in CONTROL.finditer(reply):
        is_spaced = reply[token.start() - 1 : token.start()] in (" ", "(")
        if (
            token.start() in literals
            or (is_spaced and _GOES_ON.match(reply, token.end()))
            or (token[0].startswith("</s>") and has_strikes)
        ):
            continue
        kept.append(reply[start : token.start()])
        start, has_text = token.end(), has_text or bool(kept[-1].strip())
        if has_text and _END_OF_TURN.search(token[0]):  # What follows is a turn that the model made up.
            return "".join(kept)
    return "".join(kept) + reply[start:]
