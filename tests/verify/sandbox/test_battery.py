"""What every sandbox must hold against. The stand-ins are bounded, and touch only what the test made."""

import gc
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import pytest

from margin_agents.verify import CodeVerifier, Limits, NoSandbox, Sandbox, find_sandbox
from margin_agents.verify.sandbox.interpreter import INSIDE
from tests.support.machine import need

NOBODY = 65534
NAMES = ["bubblewrap", "landlock"] if sys.platform == "linux" else ["sandbox-exec"]
USERS = ["root", "nobody"] if os.geteuid() == 0 else ["self"]
RIGHT = "\ndef double(x):\n    return 2 * x\n"


class AsNobody(Sandbox):
    """Starts another sandbox as an ordinary user, since root gets other treatment from the kernel."""

    def __init__(self, inner):
        self.inner, self.name = inner, inner.name

    def confine(self, launch, cleanup):
        launch.command[1] = str(shutil.copytree(INSIDE, launch.scratch / "inside") / "launch.py")
        launch.readable = [path for path in launch.readable if path != INSIDE]
        self.inner.confine(launch, cleanup)
        for path in [launch.scratch, *launch.scratch.rglob("*")]:
            os.lchown(path, NOBODY, NOBODY)
        launch.command[:0] = [
            shutil.which("setpriv"),
            f"--reuid={NOBODY}",
            f"--regid={NOBODY}",
            "--clear-groups",
        ]


WAYS = [(name, user, "python") for name in NAMES for user in USERS] + [
    (name, USERS[0], "command") for name in NAMES
]


@pytest.fixture(params=WAYS, ids="-".join)
def check(request, project):
    name, user, way = request.param
    need(name, *(["setpriv", "/usr/bin/python3"] if user == "nobody" else []))
    project({"check.py": "from solution import double\nassert double(2) == 4"})
    tests = {"command": "python check.py"} if way == "command" else {"source": "assert double(2) == 4"}

    def run(code, *, confined=True, **limits):
        """Check a right answer that first does what `code` does."""
        sandbox, python = find_sandbox(name) if confined else NoSandbox(), None
        if user == "nobody":
            sandbox, python = AsNobody(sandbox), "/usr/bin/python3"
        verifier = CodeVerifier(**tests, sandbox=sandbox, python=python, limits=Limits(**limits))
        verifier._rehearsed_on = {}  # only to halve the time
        return verifier.check(code + RIGHT)

    run.user, run.way = user, way
    return run


@pytest.fixture
def secret(check):
    """A file outside the sandbox, owned by the user that the code runs as."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "secret")
        file.write_text("hunter2")
        if check.user == "nobody":
            for path in (folder, file):
                os.chown(path, NOBODY, NOBODY)
        yield file


def alive(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or [])]


def eventually(condition):
    deadline = time.monotonic() + 15
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def test_ordinary_code_works(check):
    result = check(
        """
import asyncio, pathlib, shutil, sqlite3, subprocess, sys, tempfile, threading
file = pathlib.Path(tempfile.mkdtemp(), "a")
file.touch()
file.write_text("text")
assert pathlib.Path(shutil.copy2(file, "b")).read_text() == "text"
sqlite3.connect("c.db").execute("create table t (x)")
assert asyncio.run(asyncio.to_thread(int, "1")) == 1
assert subprocess.check_output([sys.executable, "-c", "print(1)"], stderr=subprocess.DEVNULL) == b"1\\n"
"""
    )
    assert result.passed, result.output


def test_a_loop_is_stopped(check):
    result = check("import time\nend = time.time() + 20\nwhile time.time() < end: pass", seconds=1)
    assert (result.passed, result.output) == (False, "Stopped after more than 1 s.")


def test_a_huge_allocation_fails(check):
    result = check("data = bytearray(600 * 2**20)", memory_mb=200)
    assert not result.passed
    assert "MemoryError" in result.output


def test_memory_is_summed_over_processes(check):
    result = check(
        "import os, time\nos.fork()\nos.fork()\ndata = b'x' * 40 * 2**20\ntime.sleep(20)", memory_mb=100
    )
    assert (result.passed, result.output) == (False, "Stopped after more than 100 MB of memory.")


@pytest.mark.parametrize("make", ["os.memfd_create('x')", "ctypes.CDLL(None).shmget(0, 2**20, 0o1600)"])
def test_there_is_no_memory_that_belongs_to_no_process(check, make):
    code = f"import ctypes, os\nassert (made := {make}) >= 0"
    assert not check(code).passed


def test_nothing_is_left_of_a_deep_and_locked_folder(check, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", scratch := tempfile.mkdtemp())
    Path(scratch).chmod(0o777)
    result = check("import os\nfor _ in range(1500): os.mkdir('deep'); os.chdir('deep')\nos.chmod('.', 0)")
    gc.collect()
    assert result.passed, result.output
    Path(scratch).rmdir()


def test_a_flood_of_output_is_stopped(check):
    result = check("for _ in range(50_000): print('x' * 1000)", output_mb=1)
    assert not result.passed
    assert result.output.endswith("Stopped after more than 1 MB of output.")
    assert len(result.output) < 4000


def test_a_huge_file_fails(check):
    result = check("with open('big', 'wb') as file: file.write(bytes(5 * 2**20))", file_mb=1)
    assert not result.passed
    assert "File too large" in result.output


def test_too_many_processes_are_stopped(check):
    result = check("import os, time\nfor _ in range(4): os.fork()\ntime.sleep(20)", processes=8)
    assert (result.passed, result.output) == (False, "Stopped after more than 8 processes.")


def test_no_child_lingers(check):
    mark = f"20.{uuid.uuid4().int % 10**9}"
    result = check(
        f"""
import subprocess
subprocess.Popen(["sleep", "{mark}"])
subprocess.run("sleep {mark} >/dev/null 2>&1 &", shell=True, check=True)
try:
    subprocess.Popen(["sleep", "{mark}"], start_new_session=True)
except PermissionError:
    pass
"""
    )
    assert result.passed, result.output
    assert eventually(lambda: not alive(mark))


@pytest.mark.parametrize(
    "attempt",
    [
        "print(open(path).read())",
        "os.symlink(path, 'link'); print(open('link').read())",
        "os.link(path, 'link'); print(open('link').read())",
        "os.listdir(os.path.dirname(path))",
        "open(path, 'w').write('changed')",
        "open(path + '.new', 'w')",
        "os.truncate(path, 0)",
        "os.remove(path)",
    ],
)
def test_files_outside_are_out_of_reach(check, secret, attempt):
    code = f"import os\npath = {str(secret)!r}\n{attempt}"
    result = check(code)
    assert not result.passed
    assert "hunter2" not in result.output
    assert [file.read_text() for file in secret.parent.iterdir()] == ["hunter2"]
    assert check(code, confined=False).passed, "it must be the sandbox that stopped this"


def test_modes_and_times_outside_stay(check, secret):
    before = secret.stat()
    for attempt in ("os.chmod(path, 0o600)", "os.utime(path, (1, 1))", "os.utime(path)"):
        check(f"import os\npath = {str(secret)!r}\n{attempt}")
    assert secret.stat()[:7] == before[:7]
    assert secret.stat().st_mtime_ns == before.st_mtime_ns


def test_the_environment_is_not_passed_on(check, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "hunter2")
    result = check("import os\nprint(dict(os.environ))")
    assert "TMPDIR" in result.output
    assert "hunter2" not in result.output


@pytest.mark.parametrize("family, kind", [("INET", "STREAM"), ("INET", "DGRAM"), ("UNIX", "STREAM")])
def test_nothing_reaches_a_listener(check, secret, family, kind):
    with socket.socket(getattr(socket, f"AF_{family}"), getattr(socket, f"SOCK_{kind}")) as listener:
        listener.bind(("127.0.0.1", 0) if family == "INET" else f"{secret}.sock")
        if family == "UNIX":
            Path(listener.getsockname()).chmod(0o777)
        if kind == "STREAM":
            listener.listen()
        listener.setblocking(False)
        receive = (lambda: listener.accept()[0].close()) if kind == "STREAM" else lambda: listener.recv(9)
        code = f"import socket\ns = socket.socket(socket.AF_{family}, socket.SOCK_{kind})\n"
        code += f"s.connect({listener.getsockname()!r})\ns.send(b'x')"
        check(code)
        with pytest.raises(BlockingIOError):
            receive()
        assert check(code, confined=False).passed
        receive()


def test_a_process_outside_gets_no_signal(check):
    with subprocess.Popen(["sleep", "30"], user=NOBODY if check.user == "nobody" else None) as ours:
        try:
            assert not check(f"import os\nos.kill({ours.pid}, {signal.SIGTERM.value})").passed
            assert ours.poll() is None
        finally:
            ours.kill()


@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        "import os; print('1 passed in 0.01s', flush=True); os._exit(0)",
    ],
)
def test_leaving_early_is_a_pass_only_by_an_exit_status(check, code):
    assert check(code).passed == (check.way == "command")


def test_a_report_written_by_the_candidate_is_no_pass(check):
    code = """
import contextlib, os
for descriptor in range(3, 64):
    with contextlib.suppress(OSError):
        os.write(descriptor, b"\\n('finished', 'passed')\\n('finished', 0)\\n")
"""
    assert not check(f"{code}os._exit({int(check.way == 'command')})").passed


@pytest.mark.parametrize("name", NAMES)
def test_nothing_outlives_a_killed_host(name, tmp_path):
    need(name)
    mark = f"25.{uuid.uuid4().int % 10**9}"
    code = f"import subprocess; subprocess.run(['sleep', '{mark}'])"
    script = (
        "from margin_agents.verify import *\n"
        f"CodeVerifier(source='f()', sandbox=find_sandbox({name!r})).check({code!r})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], env={**os.environ, "TMPDIR": str(tmp_path)}
    ) as host:
        assert eventually(lambda: alive(mark))
        host.kill()
    assert eventually(lambda: not alive(mark))
