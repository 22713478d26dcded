import contextlib
import os
import sys
import tempfile
from pathlib import Path

import landlockpy
import pytest

from margin_agents import Response, Router
from margin_agents.errors import InputError
from margin_agents.verify import CodeVerifier, Limits, NoSandbox, SandboxError, find_sandbox
from margin_agents.verify.sandbox import isolation
from margin_agents.verify.sandbox.base import Launch

uncached = find_sandbox.__wrapped__


@pytest.fixture
def fake_bwrap(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return install


@pytest.mark.needs("bubblewrap")
def test_bubblewrap_comes_first():
    assert find_sandbox().name == "bubblewrap"


@pytest.mark.needs("landlock")
def test_landlock_steps_in_where_bubblewrap_fails(fake_bwrap):
    fake_bwrap("echo 'setting up uid map: Permission denied' >&2; exit 1")
    assert uncached().name == "landlock"


@pytest.mark.needs("bubblewrap")
def test_a_sandbox_that_confines_nothing_is_refused(fake_bwrap):
    fake_bwrap('while [ "$1" != -- ]; do shift; done; shift; exec "$@"')
    with pytest.raises(SandboxError, match="allowed a read and a write and a connection"):
        uncached("bubblewrap")


@pytest.mark.needs("landlock")
def test_without_any_the_error_gives_each_cause_and_the_remedy(fake_bwrap, monkeypatch):
    fake_bwrap("echo 'no namespaces' >&2; exit 1")
    monkeypatch.setattr(landlockpy, "abi_version", lambda: 0)
    with pytest.raises(SandboxError, match=r"(?s)no namespaces.*Linux 6\.2.*apt install bubblewrap"):
        uncached()


@pytest.mark.needs("landlock")
def test_where_landlock_cannot_scope_signals_all_are_refused(monkeypatch):
    verifier = CodeVerifier(source="f()", sandbox=find_sandbox("landlock"))
    monkeypatch.setattr(landlockpy, "abi_version", lambda: 4)
    assert "PermissionError" in verifier.check("import os\ndef f(): os.kill(os.getpid(), 0)").output


@pytest.mark.needs("bubblewrap")
def test_a_sandbox_that_breaks_later_teaches_nothing(fake_bwrap):
    verifier = CodeVerifier(source="assert f() == 1")
    verifier.rehearse()
    fake_bwrap("exit 0")
    router = Router(verifier=verifier)
    decision = router.decide([Response(agent="a", answer="def f(): return 1", confidence=0.9)], kind="code")
    assert (decision.verified, decision.responses[0].grade) == (False, None)
    assert "didn't start" in decision.warnings[0]
    assert router.decide([Response(agent="a", answer="x = 1")], kind="code").evidence == 0


def test_no_sandbox_is_never_found_by_name():
    with pytest.raises(InputError, match="Choose from"):
        find_sandbox(NoSandbox.name)


@pytest.mark.needs("sandbox")
def test_the_scratch_folder_goes_even_if_locked(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = "import os\nos.makedirs('a/b')\nos.chmod('a', 0)\ndef f(): pass"
    assert CodeVerifier(source="f()").check(code).passed
    assert not list(tmp_path.glob("margin-agents-*"))


def test_the_macos_profile_quotes_paths(monkeypatch, tmp_path):
    monkeypatch.setattr(isolation, "_program", lambda name: name)
    launch = Launch([sys.executable], {}, tmp_path, [Path('/odd") (allow default')])
    isolation.SandboxExec().confine(launch, contextlib.ExitStack())
    assert "(deny default)" in launch.command[2]
    assert r'(subpath "/odd\") (allow default")' in launch.command[2]


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf"), "3"])
def test_a_bad_limit_is_refused(seconds):
    with pytest.raises(InputError, match="above 0"):
        Limits(seconds=seconds)
