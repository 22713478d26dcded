"""Write docs/api.md from the docstrings. Run it after you change a public name or what is said of one."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path, PurePath
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel

from margin_agents._util.options import declared

PAGE = Path(__file__).with_name("api.md")
OPENING = """\
# Python API

<!-- `python docs/make_api.py` writes this page from the docstrings, so change those. -->

This page describes every public name. To see them at work, start with the [quickstart](quickstart.md).

Later releases keep what this manual describes: these names, the commands with their flags, and the server's
routes. [Stores](store.md#upgrading) keep opening. All other modules and attributes are internal."""

FIELDS = "*"
"""Among a class's members, this stands for all of its fields."""
SECTIONS = {
    ("Asking and teaching", ""): {
        "Router": "agents options ask aask decide feedback afeedback review decision decisions status forget "
        "as_runnable close",
        "Agent": "",
        "default_models": "",
        "Kind": "name instructions short exclusive slow structured parse_value read read_calls clean same "
        "group response_format",
        "MarginCalibrator": "calibrate update",
    },
    ("Results", ""): {
        "Decision": "* value winner",
        "Response": FIELDS,
        "Failure": FIELDS,
        "records:Judgement": FIELDS,
        "records:RecordField": FIELDS,
    },
    ("What the pool has learned", ""): {
        "Status": FIELDS,
        **{f"reporting.status:{part}Status": FIELDS for part in ("Scope", "Agent", "Band", "Field", "Check")},
        **{
            f"reporting.activity:{name}": FIELDS
            for name in ("Activity", "AgentActivity", "Reliability", "BudgetStatus")
        },
    },
    ("Errors", ""): {
        f"{name}Error": ""
        for name in (
            *("Margin", "Input", "MissingExtra", "NoAnswer", "Budget", "Abstained"),
            *("UnknownDecision", "FeedbackConflict", "Store"),
        )
    },
    ("LangChain", ".langchain"): {
        "ChatMargin": "router kind scope on_abstain cache feedback afeedback bind_tools "
        "with_structured_output",
        "MarginClassifier": "router scope on_abstain feedback afeedback",
        "MarginMiddleware": "",
    },
    ("Files of tasks", ".batch"): {"run": ""},
    ("The coding assistant", ".coding"): {
        "Assistant": "fix write repair",
        "Attempt": "decision checks task failure changes diff apply",
        "coding.fixing.bug_fix:FixAttempt": "basis is_supported sent tests",
    },
    ("Running code", ".verify"): {
        "CodeVerifier": "check rehearse close",
        "Check": FIELDS,
        "Limits": FIELDS,
        **dict.fromkeys(("CodeKind", "find_sandbox", "Sandbox", "NoSandbox", "SandboxError"), ""),
    },
    ("Recorded answers", ".evaluation"): dict.fromkeys(
        (
            "replay",
            "keep",
            "shift",
            "write_report",
            "read_trace",
            "write_trace",
            "read_history",
            "warm_start",
        ),
        "",
    ),
    ("The server", ".server"): {"create_app": ""},
}
"""Each section has a module, its names, and their public members. A name with a colon is only returned."""
OPTIONS = {
    "Router": "router.options:RouterOptions",
    "Router.ask": "router.options:AskOptions",
    "Router.feedback": "feedback.teaching:FeedbackOptions",
    "run": "batch.files:TaskOptions",
}
"""These classes declare the keywords that a function takes."""
NOT_MADE_BY_USERS = ("Attempt", "FixAttempt", "Check")


def page() -> str:
    parts = ["\n".join(_contents())]
    for (title, module), names in SECTIONS.items():
        parts += [f"## {title}", _imports(module, names)]
        for name, members in names.items():
            found = resolve_name(f"margin_agents.{name}" if ":" in name else f"margin_agents{module}:{name}")
            parts += _entry(found, members.split())
    body = re.sub(r"docs/(\w+\.md)(#[\w-]+)?", _link, "\n\n".join(parts))
    return f"{OPENING}\n\n{body}\n"


def _imports(module: str, names: Iterable[str]) -> str:
    returned = ", ".join(f"`{name.partition(':')[2]}`" for name in names if ":" in name)
    exception = f" These are only returned, and are not there to import: {returned}." if returned else ""
    return textwrap.fill(f"Import this section's names from `margin_agents{module}`.{exception}", 110)


def _contents() -> Iterator[str]:
    yield "| For | Names |\n|---|---|"
    for (title, _), names in SECTIONS.items():
        links = [f"[`{name}`](#{name.lower()})" for name in names if ":" not in name]
        yield f"| {title} | {', '.join(links)} |"


def _link(match: re.Match[str]) -> str:
    title = PAGE.with_name(match[1]).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
    return f"[{title}]({match[1]}{match[2] or ''})"


def _entry(thing: Any, members: list[str]) -> Iterator[str]:
    name = thing.__name__
    yield f"### {name}"
    yield from _described(thing, name)
    if not members:
        return
    documented = _attribute_docs(thing)
    if FIELDS in members:
        members = [*documented, *members[1:]]
    methods = [member for member in members if member not in documented and _is_method(thing, member)]
    rows = [
        (f"`{member}`", _required(documented.get(member) or _property_doc(thing, member), f"{name}.{member}"))
        for member in members
        if member not in methods
    ]
    if rows:
        yield _table(("Attribute", "Meaning"), rows)
    for method in methods:
        yield f"#### {name}.{method}"
        yield from _described(getattr(thing, method), f"{name}.{method}")


def _is_method(owner: type, member: str) -> bool:
    return inspect.isfunction(getattr(owner, member))


def _property_doc(owner: type, member: str) -> str | None:
    found = getattr(owner, member, None)
    return found.__doc__ if isinstance(found, property) else None


def _described(thing: Any, name: str) -> Iterator[str]:
    if signature := _signature(thing, name):
        yield f"```text\n{signature}\n```"
    for paragraph in inspect.cleandoc(_required(thing.__doc__, name)).split("\n\n"):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif paragraph.startswith("Args:"):
            arguments = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", paragraph, re.M)
            yield _table(("Argument", "Meaning"), [(f"`{argument}`", text) for argument, text in arguments])
        else:
            yield paragraph
    if name in OPTIONS:
        yield _options(resolve_name(f"margin_agents.{OPTIONS[name]}"))


def _signature(thing: Any, name: str) -> str | None:
    """Annotations are left out, since they name internal types."""
    if isinstance(thing, type):
        if "__init__" not in vars(thing) or issubclass(thing, Exception) or name in NOT_MADE_BY_USERS:
            return None
        thing = thing.__init__
    parameters = [
        own.replace(annotation=own.empty, default=_plain(own.default))
        for own in inspect.signature(thing).parameters.values()
        if own.name != "self"
    ]
    text = f"{'await ' if inspect.iscoroutinefunction(thing) else ''}{name}{inspect.Signature(parameters)}"
    return textwrap.fill(text, 100, subsequent_indent="    ")


def _plain(default: object) -> object:
    return str(default) if isinstance(default, PurePath) else default


def _options(options: type) -> str:
    documented = _attribute_docs(options)
    texts = {name: _required(documented[name], f"{options.__name__}.{name}") for name in declared(options)}
    rows = [(f"`{name}`", text) for name, text in texts.items() if not text.startswith("Internal")]
    return _table(("Option", "Meaning"), rows)


def _attribute_docs(owner: type) -> dict[str, str | None]:
    """Python drops the string after an attribute, so it is read from the source, also of the bases."""
    docs: dict[str, str | None] = {}
    body = ast.parse(inspect.getsource(owner)).body[0]
    assert isinstance(body, ast.ClassDef)
    for statement, following in pairwise([*body.body, ast.Pass()]):
        match statement:
            case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
                if not name.startswith("_") and name != "model_config":
                    docs[name] = (
                        ast.literal_eval(following.value) if isinstance(following, ast.Expr) else None
                    )
    for written in body.bases:  # A TypedDict forgets its bases, so they are found by name.
        base = vars(inspect.getmodule(owner)).get(ast.unparse(written), BaseModel)
        if base.__module__.startswith("margin_agents"):
            docs |= {name: text for name, text in _attribute_docs(base).items() if name not in docs}
    return docs


def _required(text: str | None, name: str) -> str:
    if not text:
        raise ValueError(f"{name} is public, so it needs a docstring.")
    return text


def _table(head: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    lines = [f"| {name} | {' '.join(text.split())} |" for name, text in [head, *rows]]
    return "\n".join([lines[0], "|---|---|", *lines[1:]])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
