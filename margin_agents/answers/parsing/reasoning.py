"""Take a model's private reasoning and its control tokens off a reply."""

# ruff: noqa: RUF001

import re

from margin_agents.answers.parsing.markdown import CodeBlocks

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
_IN_JSON = re.compile(r'":\s{0,4}\[?"')
_UNQUOTED = r"""(?<![`"'])"""  # in quotes or backticks, a marker is being talked about

_OPENING = "|".join(opening for opening, _ in _ANYWHERE)
_CLOSING = "|".join(closing for _, closing in _ANYWHERE)
_FIRST = [
    (re.compile(rf"\s*+(?:{one})", re.I), re.compile(other, re.I)) for one, other in _ANYWHERE + _AT_THE_START
]
_MARKER = re.compile(
    rf"""{_UNQUOTED}(?P<opens>{_OPENING})|{_UNQUOTED}(?:{_CLOSING})|(?:{_CLOSING})(?![`"'])""", re.I
)

OPENING = re.compile(rf"{_UNQUOTED}(?:{_OPENING})|\A\s*(?:{'|'.join(one for one, _ in _AT_THE_START)})", re.I)
CLOSING = re.compile("|".join(closing for _, closing in _ANYWHERE + _AT_THE_START), re.I)
CONTROL = re.compile(rf"{_UNQUOTED}(?:{_CONTROL})", re.X)


def visible(reply: str) -> str:
    """Reasoning that never ends leaves nothing. A marker in code, or in a JSON string, is content."""
    for opening, closing in _FIRST:
        if start := opening.match(reply):
            end = closing.search(reply, start.end())
            reply = reply[end.end() :].lstrip() if end else ""
            break
    if not (_MARKER.search(reply) or CONTROL.search(reply)):
        return reply
    shorter = _without_controls(_without_reasoning(reply))
    return shorter.strip() if len(shorter) < len(reply) else reply


def _is_content(reply: str, position: int, code: CodeBlocks) -> bool:
    line = reply[max(position - 2000, 0) : position].rpartition("\n")[2].replace('\\"', "")
    return position in code or (line.count('"') % 2 == 1 and bool(_IN_JSON.search(line)))


def _without_reasoning(reply: str) -> str:
    code = CodeBlocks(reply)
    kept: list[str] = []
    start, thinking = 0, False
    for marker in (one for one in _MARKER.finditer(reply) if not _is_content(reply, one.start(), code)):
        if not marker["opens"]:
            if not thinking:  # The chat template opened it, so all of it so far was reasoning.
                kept.clear()
            start, thinking = marker.end(), False
        elif not thinking:
            kept.append(reply[start : marker.start()])
            start, thinking = marker.start(), True
    if thinking and kept[-1].rpartition("\n")[2].strip() and kept[-1].endswith(" "):
        thinking = False  # Unclosed and in the middle of a sentence: a mention.
    return "".join(kept) + ("" if thinking else reply[start:])


def _without_controls(reply: str) -> str:
    code, kept, start, has_text = CodeBlocks(reply), [], 0, False
    for token in CONTROL.finditer(reply):
        around = reply[max(token.start() - 2, 0) : token.start()] + reply[token.end() : token.end() + 2]
        if (
            _is_content(reply, token.start(), code)
            or re.fullmatch(r"\w  [a-z]", around)
            or (token[0].startswith("</s>") and "<s>" in reply[1:])
        ):
            continue
        kept.append(reply[start : token.start()])
        start, has_text = token.end(), has_text or bool(kept[-1].strip())
        if has_text and _END_OF_TURN.search(token[0]):  # what follows is a turn that the model made up
            return "".join(kept)
    return "".join(kept) + reply[start:]
