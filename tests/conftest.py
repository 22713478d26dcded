import gc
import os
import subprocess
from collections import Counter

import pytest

from tests.support.machine import need
from tests.support.quick import Quick

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_OFFLINE_MODE"] = "true"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads only spin on matrices as small as ours
gc.set_threshold(50_000, 10, 10)  # or the collector scans LiteLLM's and LangChain's objects again and again


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        need(*mark.args)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")
    parser.addoption(
        "--quick", action="store_true", help="skip slow tests, and those that need a process or a socket"
    )


def pytest_configure(config):
    if config.option.quick:
        config.pluginmanager.register(Quick())


def skips_by_reason(config):
    skipped = config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    return Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)


def pytest_terminal_summary(terminalreporter, config):
    if skips := skips_by_reason(config):
        terminalreporter.section("skipped, which --no-skips forbids" if config.option.no_skips else "skipped")
        for reason, count in skips.most_common():
            terminalreporter.line(f"{count:4} because {reason}")


def pytest_sessionfinish(session):
    if session.config.option.no_skips and skips_by_reason(session.config):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    gc.freeze()  # which spares the same scans at the exit


@pytest.fixture(autouse=True)
def own_user_folder(tmp_path, monkeypatch):
    """No test sees the real user's store, config or keys."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user-config"))
    for name in list(os.environ):
        if name.startswith("MARGIN_AGENTS_") or name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres, find_programs

    if not find_programs():
        pytest.skip("PostgreSQL is not installed")
    with Postgres(fsync=False) as server:
        yield server


@pytest.fixture(scope="session")
def running_server():
    from tests.support.loopback import Loopback

    with Loopback() as server:
        yield server


@pytest.fixture
def server(running_server, monkeypatch):
    """The loopback models, with every provider's address pointing at them."""
    running_server.reset()
    monkeypatch.setattr("margin_agents.pool.backends.ollama_host._hosts", {})
    for name, value in running_server.environment().items():
        monkeypatch.setenv(name, value)
    return running_server


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def address(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_store()
    return ":memory:" if request.param == "memory" else str(tmp_path / "margin.db")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Makes a project out of {path: text}, and works in it."""
    root = tmp_path / "project"

    def make(files, *, git=False):
        # This environment's many pytest plugins would take seconds to load in each run.
        for name, text in {"pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n", **files}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        if git:
            subprocess.run(["git", "init", "-q", root], check=True)
        monkeypatch.chdir(root)
        return root

    return make
