"""Runs every Python block of the README and docs/, and every example.

The blocks of one page run in order, in one namespace and an empty folder. All providers are the loopback
server, and port 8000 stands for `margin-agents serve`. A page that reaches for any other address fails.

A `text` block right below a Python block is what that prints. `REWRITE_DOCS=1` brings those up to date.
"""

import ast
import asyncio
import inspect
import io
import os
import re
import runpy
import socket
import sys
import textwrap
import threading
import types
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path

import pytest

from margin_agents import Router
from tests.support.loopback import Loopback
from tests.support.machine import need
from tests.support.obliging import oblige

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(?:python|py)\b.*\n((?s:.*?))^\1```$", re.M)
OUTPUT = re.compile(r"\n\n```text\n((?s:.*?))^```$", re.M)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
SERVED = re.compile(r"(?:127\.0\.0\.1|localhost):8000")
MODELS = ["ollama_chat/first", "ollama_chat/second"]
DRAWN_PORTS = range(32768, 65536)


def blocks_in(path):
    """Each is padded, so that a traceback gives its line in the page."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".py":
        return [text]
    return [
        "\n" * text.count("\n", 0, one.start(2)) + textwrap.dedent(one[2]) for one in BLOCK.finditer(text)
    ]


def with_outputs(text, printed):
    """Put what each Python block printed into the output block below it, if it has one."""
    for block, output in reversed(list(zip(BLOCK.finditer(text), printed, strict=True))):
        if shown := OUTPUT.match(text, block.end()):
            text = text[: shown.start(1)] + output + text[shown.end(1) :]
    return text


def prose_of(page):
    return re.sub(r"^ *```(?s:.*?)^ *```$", "", page.read_text(encoding="utf-8"), flags=re.M)


def broken_links(page):
    for name, anchor in LINK.findall(prose_of(page)):
        target = page.parent / name if name else page
        if not target.exists():
            yield name
        elif anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(target), re.M)
            if anchor not in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]:
                yield f"{name}#{anchor}"


MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = [page for page in MANUAL if blocks_in(page)]


@contextmanager
def serving():
    import uvicorn

    from margin_agents.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(Router(MODELS)), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def confine(monkeypatch, ports):
    """Refuse every address but our own. A pool would swallow the error, so they are also listed."""
    refused = []

    def guarded(function, address_in):
        def call(*args, **kwargs):
            if (address := address_in(args)) not in [("127.0.0.1", port) for port in ports]:
                refused.append(address)
                raise OSError(f"{address} is not a server of this test")
            return function(*args, **kwargs)

        return call

    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda args: args[1]))
    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda args: args[:2]))
    return refused


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(path):
        blocks = blocks_in(path)
        source = "".join(blocks)
        assert "postgresql://" not in source, "No database is running. Show that address in a shell block."
        if "CodeVerifier" in source:
            need("sandbox")
        with ExitStack() as stack:
            server = stack.enter_context(Loopback(oblige))
            for name in re.findall(r"ollama(?:_chat)?/([\w.:/-]+)", f"{source} {MODELS}"):
                server.install(name)
            for name, value in server.environment().items():
                monkeypatch.setenv(name, value)
            ports = [int(server.url.rpartition(":")[2])]
            if SERVED.search(source):
                ports.append(stack.enter_context(serving()))
            refused = confine(monkeypatch, ports)
            printed = execute([SERVED.sub(f"127.0.0.1:{ports[-1]}", block) for block in blocks], path)
        # A late call of an earlier test may still be retrying that test's server, on a port drawn at random.
        assert not [one for one in refused if one[1] not in DRAWN_PORTS or str(one[1]) in source]
        return printed

    def execute(blocks, path):
        script = types.ModuleType("__main__")
        script.__file__ = str(path)
        monkeypatch.setitem(sys.modules, "__main__", script)
        monkeypatch.setattr(sys, "argv", [str(path), *MODELS])
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("margin_agents.evaluation.experiments.COLD_STARTS", 2)  # most of a small replay
        printed = []
        for block in blocks:
            code = compile(block, path, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            with redirect_stdout(io.StringIO()) as output:
                if inspect.iscoroutine(result := eval(code, vars(script))):
                    asyncio.run(result)
            printed.append(output.getvalue())
        return printed

    return run


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(run, page):
    text = page.read_text(encoding="utf-8")
    current = with_outputs(text, run(page))
    if os.environ.get("REWRITE_DOCS"):
        page.write_text(current, encoding="utf-8")
    else:
        assert text == current, "The page shows other output than its code prints. See REWRITE_DOCS above."


def test_output_replaces_only_the_block_right_below_its_code():
    page = "```python\na\n```\n\n```text\nold\n```\n\n```python\nb\n```\n\nThen:\n\n```text\nother\n```\n"
    assert with_outputs(page, ["new\n", "unshown\n"]) == page.replace("old", "new")


def test_links_lead_to_files_and_headings():
    pages = [*MANUAL, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"]
    assert [(page.name, link) for page in pages for link in broken_links(page)] == []


def test_a_link_to_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# It's here\n[a](#its-here) [b](page.md#gone) [c](gone.md) [d](https://example.org#x)\n")
    assert list(broken_links(page)) == ["page.md#gone", "gone.md"]


def test_the_api_page_is_current_and_has_every_public_name():
    script = runpy.run_path(str(ROOT / "docs/make_api.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run python docs/make_api.py."
    modules = {f"margin_agents{module}" for _, module in script["SECTIONS"]}
    public = {name for module in modules for name in sys.modules[module].__all__}
    assert public <= {name for names in script["SECTIONS"].values() for name in names}


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(run, example):
    assert any(run(example))


def test_a_broken_block_fails_at_its_line_in_the_page(run, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nzero = 0\n```\n\n1. Then:\n\n   ```python\n   1 / zero\n   ```\n")
    with pytest.raises(ZeroDivisionError) as raised:
        run(page)
    assert raised.traceback[-1].lineno + 1 == 8


def test_a_page_fails_if_a_member_reaches_for_another_address(run, tmp_path):
    page = tmp_path / "page.md"
    with Loopback() as other:
        page.write_text(
            "```python\nfrom margin_agents import Agent, Router\n"
            f"Router(['openai/a', Agent('openai/b', api_base='{other.url}', retries=0)]).ask('Why?')\n```\n"
        )
        with pytest.raises(AssertionError, match=other.url.rpartition(":")[2]):
            run(page)
        assert other.paths == []


def test_a_page_can_call_the_server(run, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nfrom openai import OpenAI\n"
        "print(OpenAI(base_url='http://localhost:8000/v1').models.list().data[0].id)\n```\n"
    )
    assert run(page) == ["margin\n"]
