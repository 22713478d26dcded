"""From a template and its values to a response. Whatever is put into a template stays text."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Response
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape

from margin_agents._util import figures
from margin_agents._util.text import one_line, printable
from margin_agents._util.times import iso, minute
from margin_agents.answers.comparison.fields.corrections import in_words
from margin_agents.answers.comparison.fields.values import path_name
from margin_agents.records import STUDENT
from margin_agents.reporting import summary
from margin_agents.router import Router
from margin_agents.ui.inputs import carried
from margin_agents.ui.prose import markdown


@dataclass(frozen=True)
class Visit:
    """This is one request, as a screen sees it."""

    router: Router
    query: Mapping[str, str]
    form: Mapping[str, str]
    scopes: list[str]
    scope: str | None
    """It is `None` in an empty store."""
    browser: str
    """This secret tells this browser from other reviewers'."""
    is_signed_in: bool


def link(path: str, **query: object) -> str:
    """The address is relative, so that the page works below any path of a proxy."""
    given = {name: value for name, value in query.items() if value}
    return f"./{path}?{urlencode(given)}" if given else f"./{path}"


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303)


def page(template: str, visit: Visit | None, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(visit=visit, **values), status)


def _shown(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value), keeps_direction=True) if is_text else value


def exact(value: object) -> Markup:
    """The browser sends an input's value back, so none of its characters may be spelt out."""
    return escape(carried(str(value)))


def call_in_words(call: Any) -> str:
    """A stored message may hold a tool call of any shape."""
    match call:
        case {"function": {"name": name, "arguments": arguments}}:
            return f"{name}({arguments})"
    return in_words(call)


def chance(probability: float | None) -> str:
    """Rounding must not make it look certain."""
    if probability and probability < 0.005:
        return "under 1%"
    return "over 99%" if probability and 0.995 <= probability < 1 else figures.percent(probability)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("margin_agents.ui"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"link": link, "summary": summary, "STUDENT": STUDENT}
_TEMPLATES.filters |= {
    function.__name__: function
    for function in (
        *(figures.counted, figures.dollars, figures.percent, figures.seconds),
        *(call_in_words, chance, exact, in_words, iso, markdown, minute, one_line, path_name, printable),
    )
}
