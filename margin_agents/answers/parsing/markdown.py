"""The fenced blocks of a reply."""

import re
import textwrap
from bisect import bisect_right
from functools import cache, cached_property
from typing import Any, NamedTuple

FENCE = re.compile(r"^[ \t]{0,8}(`{3,}+|~{3,}+)([^`\n]*+)$", re.M)
# Models open a fence at the end of a sentence, and close the last one at the end of a line of code.
_OPENED_LATE = re.compile(r"^([^`\n]{1,300}[:.]) *(```+[\w+-]+)[ \t]*$", re.M)
_CLOSED_EARLY = re.compile(r"(?<=[^`\s])(?=`{3,9}\s*+\Z)")
_STRING = r'("(?:[^"\\\n]|\\.)*+")'
_INLINE = re.compile(
    rf"""`[^`\n]++` | \A{_STRING}\s*+\Z | (?<=":)[ ]?{_STRING}
    | (?:(?<=[\[{{])|(?<=["\d\]}}],)|(?<=true,|null,|alse,))\s{{0,80}}+{_STRING}(?=\s{{0,80}}+[,:\]}}])""",
    re.X,
)


class CodeBlocks:
    """Tells whether a position in a text lies inside a closed fence, quickly enough for every reply."""

    def __init__(self, text: str) -> None:
        self._edges: list[int] = []
        opening = None
        for fence in FENCE.finditer(text):
            if opening is None:
                opening = fence
            elif fence[1].startswith(opening[1]) and not fence[2].strip():
                self._edges += opening.start(), fence.end()
                opening = None

    def __contains__(self, position: int) -> bool:
        return bisect_right(self._edges, position) % 2 == 1


class Literals(CodeBlocks):
    """Tells whether a position is in a fence, a span of code or a JSON string, where no mark counts."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._text = text

    def __contains__(self, position: int) -> bool:
        return super().__contains__(position) or bisect_right(self._inline, position) % 2 == 1

    @cached_property
    def _inline(self) -> list[int]:
        spans = (found.span(found.lastindex or 0) for found in _INLINE.finditer(self._text))
        return [edge for span in spans for edge in span]


class Block(NamedTuple):
    info: str
    body: str
    before: str
    """This is the last line of text in front of it, if no other block lies between."""
    is_closed: bool
    longer: list[str]
    """A program may hold fences itself, so these are its bodies if one of the next few fences closed it."""
    fence: str

    @property
    def language(self) -> str:
        return re.split(r"[^\w+#-]", self.info)[0].lower()


def fenced_blocks(reply: str) -> list[Block]:
    if "```" not in reply and "~~~" not in reply:
        return []
    text = textwrap.dedent(re.sub(r"\r\n?", "\n", reply))
    text = _CLOSED_EARLY.sub("\n", _OPENED_LATE.sub(r"\1\n\2", text))
    lines, blocks, previous_end = text.split("\n"), list[Block](), 0
    bare = [number for number, line in enumerate(lines) if line.rstrip() in ("```", "~~~")][:200]
    for token in _parser().parse(text):
        if token.type == "fence":
            start, end = token.map
            before = next((line.strip() for line in reversed(lines[previous_end:start]) if line.strip()), "")
            is_closed = end > start + 1 and lines[end - 1].lstrip("> \t").startswith(token.markup)
            later = [number for number in bare if number >= end][:4] if len(blocks) < 8 else []
            longer = ["\n".join(lines[start + 1 : number]) for number in later]
            body = token.content.removesuffix("\n")
            blocks.append(Block(token.info.strip(), body, before, is_closed, longer, token.markup))
            previous_end = end
    return blocks


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["fence", "list", "blockquote", "code"]).disable("inline")
