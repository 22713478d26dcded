"""A model's Markdown as HTML. It can't bring markup of its own, load anything, or hide an address."""

import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from margin_agents._util.text import printable

LONGEST = 20_000
"""A longer text is shown as it was written, because parsing it could hold up the page."""
_PLAIN = {"paragraph_open", "paragraph_close", "inline", "text", "softbreak"}
_OPERAND = re.compile(r"[0-9A-Za-z)\]]")
_HEADINGS = {"h1": "h4", "h2": "h4", "h3": "h5", "h4": "h5", "h5": "h6"}
"""A reply's headings rank below the page's own."""

# An image becomes a link to it. A reference's definition stays text, since it would otherwise vanish.
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(["image", "reference"])


def markdown(text: str) -> Markup | None:
    """Return `None` for a text that has no Markdown, or is too long."""
    tokens = _MARKDOWN.parse(printable(text, keeps_direction=True)) if len(text) <= LONGEST else []
    everything = [inner for token in tokens for inner in (token, *(token.children or ()))]
    if all(token.type in _PLAIN for token in everything):
        return None
    for token in everything:
        _keep_products(token.children or [])
        token.tag = _HEADINGS.get(token.tag, token.tag)
        token.attrs.pop("style", None)  # The page's policy forbids it.
        if token.tag == "code":  # Here, a direction mark would disguise what the code does.
            token.content = printable(token.content)
        elif token.nesting == 1 and token.level == 0 and token.block:
            token.attrs["dir"] = "auto"
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def _keep_products(tokens: Sequence[Token]) -> None:
    """Markdown would show 2*3*4 as 234 with an italic 3, and a reviewer would grade that."""
    are_literal: list[bool] = []
    for place, token in enumerate(tokens):
        if token.markup in ("*", "**") and token.nesting:
            if token.nesting == 1:
                are_literal.append(place > 0 and bool(_OPERAND.fullmatch(tokens[place - 1].content[-1:])))
            if are_literal[-1] if token.nesting == 1 else are_literal.pop():
                token.type, token.content = "text", token.markup


def _link_close(renderer: RendererHTML, tokens: Sequence[Token], place: int, *_: Any) -> str:
    opening = next(tokens[before] for before in range(place, -1, -1) if tokens[before].type == "link_open")
    if opening.markup == "autolink":
        return "</a>"
    return f'</a> <bdi class="small">({escape(opening.attrs["href"])})</bdi>'


_MARKDOWN.add_render_rule("link_close", _link_close)
