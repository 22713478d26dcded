"""`margin-agents serve`, in processes of its own."""

import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import psutil
import pytest
from click.testing import CliRunner

from margin_agents import Router
from margin_agents.cli import main
from tests.server.clients import error_of, forked_command, wait_until
from tests.support.loopback import Reply


def refusal(*arguments):
    result = CliRunner().invoke(main, ["serve", "-m", "openai/a", *arguments])
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def test_what_it_refuses_to_start_with(monkeypatch):
    monkeypatch.setattr("uvicorn.run", lambda *args, **options: pytest.fail("it started"))
    for host in ("0.0.0.0", "::", ""):
        assert "export MARGIN_AGENTS_API_KEY=" in refusal("--host", host)
    assert "--store" in refusal("--workers", "2", "--store", ":memory:")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("--port", str(taken.getsockname()[1]))
    monkeypatch.setenv("MARGIN_AGENTS_API_KEY", "")
    assert "not empty" in refusal("--port", "0")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "[server]" in refusal()


@pytest.fixture
def served(upstream, tmp_path):
    with forked_command(["-m", "openai/a", "--store", tmp_path / "m.db"], upstream.environment()) as served:
        yield served


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can set a limit on another process")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_full_disk_loses_no_answer_and_needs_no_restart(served, upstream):
    earlier = served.create().id
    server = psutil.Process(served.process.pid)
    roomy = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (1, roomy[1]))
    for stream in (False, True):
        with pytest.raises(openai.APIStatusError) as raised:
            served.create(stream=stream)
        error = raised.value.body
        assert (raised.value.status_code, error["code"]) == (424, "not_recorded")
        assert "disk has room" in error["message"] and error["message"].endswith("Hello.")
        assert (error["reply"]["content"], error["margin"]["id"]) == ("Hello.", "")
    assert len(upstream.requests) == 3, "the client repeated a request that was paid for"
    error_of(served.feedback(id=earlier, correct=True), 503)

    server.rlimit(psutil.RLIMIT_FSIZE, roomy)
    for id_ in (earlier, served.create().id):
        assert served.feedback(id=id_, correct=True).json()["recorded"]
    assert served.metric("margin_decisions_total", result="unrecorded") == 2

    upstream.default = Reply("Last words.", delay=0.5)
    with ThreadPoolExecutor() as threads:
        under_way = threads.submit(served.create)
        wait_until(lambda: upstream.active)
        served.process.terminate()
        assert under_way.result().choices[0].message.content == "Last words."
    assert served.process.stdout.read() == ""


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_sigterm_waits_for_a_shadow_and_sends_the_last_spans(upstream, tmp_path, monkeypatch):
    agents = 'agents = ["openai/a", {model = "openai/new", shadow = true}]'
    (config := tmp_path / "margin.toml").write_text(agents)
    upstream.script("new", lambda seen: Reply("Hello.", delay=0.5))
    monkeypatch.setattr("margin_agents.tracing.flush", (flushed := tmp_path / "flushed").touch)
    with forked_command(["--config", config, "--store", tmp_path / "m.db"], upstream.environment()) as served:
        made = served.create().id
        served.process.terminate()
        served.process.join()
    assert Router(store=tmp_path / "m.db").decision(made).responses[1].agent == "openai/new"
    assert flushed.exists()


def test_workers_share_the_store_and_the_metrics_and_are_replaced(run_serve, tmp_path):
    (config := tmp_path / "margin.toml").write_text('store = "m.db"\nagents = ["openai/a"]')
    served = run_serve("--config", config, "--workers", 2, "--offer", "tickets", key="team-key")
    served.http.headers["Connection"] = "close"
    error_of(served.http.get("/v1/models", headers={"Authorization": ""}), 401)
    ids = [served.chat(model="margin/tickets", margin={"key": "t"}).json()["id"] for _ in range(4)]

    children = psutil.Process(served.process.pid).children()
    workers = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
    assert len(workers) == 2
    for worker in workers:
        os.kill(worker.pid, signal.SIGKILL)
    wait_until(served.is_up)
    assert all(served.feedback(id=id_, correct=True).json()["recorded"] for id_ in ids)
    assert served.metric("margin_decisions_total", scope="tickets") == 4
    assert served.metric("margin_feedback_total") == 4
    assert [one.winner.grade for one in Router(store=tmp_path / "m.db").decisions("t")] == [1] * 4
