"""A pass is proof only if the check failed before, and a failure that the sandbox caused is no lesson."""

import socket
from pathlib import Path

import pytest

from margin_agents import Agent, InputError, Router
from margin_agents.coding import Assistant
from margin_agents.verify import CodeVerifier, Limits
from tests.support.machine import need

pytestmark = pytest.mark.needs("sandbox")

WRONG, RIGHT = "def f(x):\n    return x + 2\n", "def f(x):\n    return 2 * x\n"
CHECK = "from m import f\nassert f(3) == 6\n"
KEY = "-----BEGIN PRIVATE KEY-----\n" + "bWFkZS11cA" * 9 + "\n-----END PRIVATE KEY-----\n"


def pool(**codes):
    """The first is the surest."""
    return Router(
        [
            Agent(
                lambda _, code=code, place=place: f"```python\n{code}```\nConfidence: {95 - 9 * place}%",
                name=name,
            )
            for place, (name, code) in enumerate(codes.items())
        ]
    )


def outcomes(router):
    return sum(scope.outcomes for scope in router.status().scopes)


@pytest.mark.parametrize(
    "tests", [{"tests": "check.py"}, {"command": "python check.py"}, {"source": "assert f(2) == 4"}]
)
def test_tests_that_already_pass_verify_nothing_and_behaviour_decides(project, tests):
    project({"m.py": WRONG, "check.py": "from m import f\nassert f(2) == 4\n"})
    router = pool(idle=WRONG.replace("x + 2", "2 + x"), right=RIGHT, broken=RIGHT.replace("2 * x", "x + 3"))
    attempt = Assistant(router, CodeVerifier(**tests, out="m.py")).write("f(3) == 6 must hold.", file="m.py")
    assert (attempt.decision.agent, bool(attempt.decision.verified), outcomes(router)) == ("right", False, 0)


def test_a_routers_verifier_gives_no_grade_by_tests_that_already_pass(project):
    project({"m.py": RIGHT, "check.py": CHECK})
    assert CodeVerifier("check.py", out="m.py")("Double it.", RIGHT) is None


def test_tests_prove_nothing_once_the_fix_is_written(project):
    project({"m.py": WRONG, "check.py": CHECK})
    tests = CodeVerifier("check.py", out="m.py")
    first = Assistant(pool(a=RIGHT), tests).write("Double it.", file="m.py")
    first.apply()
    second = Assistant(pool(a=RIGHT.replace("2 * x", "x + x")), tests).write("Speed it up.", file="m.py")
    assert (first.decision.verified, bool(second.decision.verified)) == (True, False)


@pytest.mark.parametrize(
    "ending", ["raise SystemExit", "raise SystemExit(print(f(2)))", "import os; os._exit(0)", "exit()"]
)
def test_exiting_early_is_no_pass(project, ending):
    project({"m.py": WRONG, "check.py": CHECK})
    check = CodeVerifier(command="python check.py", out="m.py").check(WRONG + ending)
    assert (check.passed, "ends them early" in check.output) == (False, True)


def test_exiting_early_is_no_pass_in_javascript(project):
    need("node", "bubblewrap")
    project({"m.js": "exports.f = 1;\n", "m.test.js": "require('assert').equal(require('./m').f, 2);\n"})
    tests = CodeVerifier(command="node --test", out="m.js")
    assert [tests.check(f"exports.f = {n};\nprocess.exit(0);\n").passed for n in (1, 2)] == [False, True]


@pytest.mark.parametrize(
    "program",
    [
        "import sys\ndef main():\n    return int(sys.argv[1])\n"
        "if __name__ == '__main__':\n    sys.exit(main())\n",
        "import sys\nif sys.argv[1] == '3':\n    sys.exit(3)\nsys.exit(0)\n",
    ],
)
def test_a_program_may_exit_where_its_tests_expect_that(project, program):
    project(
        {"m.py": "", "check.sh": "set -e\npython m.py 0\npython m.py 3 || [ $? = 3 ] && ! python m.py 3\n"}
    )
    assert CodeVerifier(command="sh check.sh", out="m.py").check(program).grade is True


@pytest.mark.parametrize(
    ("needs", "cause"),
    [
        ("import socket; socket.create_connection({service})", "no network"),
        ("open('data/rows.csv')", "--allow-read data/rows.csv"),
        ("open('{outside}')", "outside.txt"),
        ("import os; os.environ['SHOP_DATABASE']", "SHOP_DATABASE"),
    ],
)
def test_a_failure_that_the_sandbox_caused_teaches_nothing(project, tmp_path, monkeypatch, needs, cause):
    monkeypatch.setenv("SHOP_DATABASE", "shop")
    (outside := tmp_path / "outside.txt").touch()
    with socket.create_server(("127.0.0.1", 0)) as service:
        first = needs.format(service=service.getsockname(), outside=outside)
        project(
            {
                "m.py": WRONG,
                "check.py": f"import m\n{first}\n{CHECK}",
                ".gitignore": "data",
                "data/rows.csv": "",
            }
        )
        router = pool(right=RIGHT)
        attempt = Assistant(router, CodeVerifier("check.py", out="m.py")).write("Double it.", file="m.py")
    assert (cause in attempt.failure, outcomes(router)) == (True, 0)


@pytest.mark.parametrize("code", [WRONG, "import absent\n", "open('absent.txt')\n", "{}['ABSENT']\n"])
def test_the_codes_own_failure_teaches(project, code):
    project({"m.py": WRONG, "check.py": CHECK})
    assert CodeVerifier("check.py", out="m.py")("Double it.", code) is False


@pytest.mark.parametrize("tests", [{"tests": "check.py"}, {"command": "python check.py"}])
def test_an_ignored_module_stops_the_run_until_it_is_allowed(project, tests):
    files = {"pkg/__init__.py": "from ._version import V\n", "pkg/_version.py": "V = 1\n", "pkg/m.py": WRONG}
    check = "open('data/rows.csv')\n" + CHECK.replace("from m", "from pkg.m")
    project(files | {".gitignore": "_version.py\ndata\n", "data/rows.csv": "", "check.py": check}, git=True)
    with pytest.raises(InputError, match=r"--allow-read pkg/_version\.py"):
        CodeVerifier(**tests, out="pkg/m.py", readable=["data"]).rehearse()
    assert CodeVerifier(**tests, out="pkg/m.py", readable=["data", "pkg/_version.py"])("", RIGHT) is True


@pytest.mark.parametrize("opened", ["open(f'big{n}', 'wb')", "tempfile.TemporaryFile()"])
def test_disk_use_has_a_total_limit(opened):
    hoard = f"import tempfile, time\nfiles = [{opened} for n in range(12)]\n"
    hoard += "for file in files:\n    file.write(bytes(2 << 20))\ntime.sleep(20)\n"
    check = CodeVerifier(source="assert f(3) == 6", limits=Limits(disk_mb=10)).check(hoard + RIGHT)
    assert (check.passed, "more than 10 MB on disk" in check.output) == (False, True)


def test_files_for_keys_are_not_in_the_copy_even_if_tracked(project):
    secret = dict.fromkeys(
        ["id_rsa", ".netrc", "conf/credentials.json", "a.pem", ".aws/config", "prod.key"], "x"
    )
    plain = {"secrets.py": "", "credentials/__init__.py": "", "ca.pem": "-----BEGIN CERTIFICATE-----"}
    project(secret | plain | {"deploy": KEY, "m.py": WRONG, "check.py": CHECK}, git=True)
    listing = "import pathlib\nprint(*pathlib.Path().rglob('*'), sep='\\n')\n"
    seen = set(map(Path, CodeVerifier("check.py", out="m.py").check(listing).output.splitlines()))
    assert seen & set(map(Path, [*secret, *plain, "deploy"])) == set(map(Path, plain))
