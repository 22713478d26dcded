"""What is known of test runners: which one a project has, and how to have it run a single file."""

import json
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from margin_agents.errors import InputError
from margin_agents.verify.project import Project, find_root

_PYTEST = "python -m pytest"
_COMMANDS = [
    ("package.json", r'"test"\s*:\s*"(?!echo )', "npm test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pom.xml", "", "mvn --offline test"),
    (".rspec", "", "bundle exec rspec"),
    *((pattern, "", _PYTEST) for pattern in ("pytest.ini", "conftest.py", "test_*.py", "test*/**/test*.py")),
    ("Makefile", r"(?m)^test\s*:", "make test"),
    *((pattern, "", _PYTEST) for pattern in ("pyproject.toml", "setup.py")),
    *((pattern, "", "node --test") for pattern in ("*.test.*js", "test/*.*js")),
]
_SCRIPTS = r"\.[cm]?[jt]sx?"
_TAKES_A_FILE = {
    r"pytest|py\.test": r"\.py",
    "jest|vitest|mocha|ava|--test": _SCRIPTS,
    "rspec": r"\.rb",
    "phpunit": r"\.php",
}
_TAKES_A_PATH = re.compile(
    r"-[cpr]|--(?:config|require|import|loader|rootdir|root|cov|ignore|bootstrap|file)"
)
_IN_FOLDER = re.compile(r"cd ([\w./-]+) *&& *(.*)", re.S)
PYTEST_OPTIONS = ["--maxfail=0", "--continue-on-collection-errors", "-rfE"]
"""With these, pytest goes through all the tests, and names each one that fails."""


def find_test_command() -> str:
    """Go by the files of the working folder, and then by those above it in the project."""
    here = Path.cwd()
    for folder in (folder for folder in (here, *here.parents) if folder.is_relative_to(find_root(here))):
        for pattern, content, command in _COMMANDS:
            found = next(filter(Path.is_file, folder.glob(pattern)), None)
            if found and re.search(content, found.read_text("utf-8", "replace")):
                return command if folder == here else f"cd {os.path.relpath(folder)} && {command}"
    raise InputError(
        'This project has no tests that are known here. Give them, as in --test-command "npm test" '
        "(in Python, CodeVerifier(command=...))."
    )


def find_environment() -> Path | None:
    """Find the project's own virtual environment."""
    folders = (folder / name for folder in (Path.cwd(), find_root(Path.cwd())) for name in (".venv", "venv"))
    return next((folder for folder in folders if (folder / "pyvenv.cfg").exists()), None)


def narrowed(command: str, test: Path, project: Project, folder: Path) -> str | None:
    """Make a command run one file in place of its own, if its runner is known. Paths are from the root."""
    before = ""
    if moved := _IN_FOLDER.fullmatch(command):
        before, command, folder = f"cd {moved[1]} && ", moved[2], Path(os.path.normpath(folder / moved[1]))
    if re.fullmatch(r"(?:npm|pnpm|yarn) (?:run )?test", command.strip()):
        with suppress(ValueError, LookupError, TypeError):
            command = str(json.loads(project.text(folder / "package.json"))["scripts"]["test"])
            before += 'PATH="$PWD/node_modules/.bin:$PATH" '
    if re.search(r"[;&|<>`$\n\\]", command):
        return None
    words = re.findall(r"""(?:[^\s"']|"[^"]*"|'[^']*')+""", command)
    for runner, ending in _TAKES_A_FILE.items():
        places = [place for place, word in enumerate(words) if re.fullmatch(rf"(?:\S*/)?(?:{runner})", word)]
        if places and re.fullmatch(ending, test.suffix):
            kept = [
                word
                for place, word in enumerate(words)
                if place <= places[0]
                or _TAKES_A_PATH.fullmatch(words[place - 1])
                or not _names_tests(word, project.root / folder)
            ]
            return f"{before}{' '.join(kept)} {_from(folder, test)}"
    return None


def by_ending(test: Path, folder: Path, python: str, *, has_pytest: bool) -> list[str]:
    """Give the usual commands for a test that the project's own doesn't pick up."""
    python = shlex.quote(python)
    programs = {
        r"\.py": [f"{python} -m pytest"] if has_pytest else [f"{python} -m unittest", python],
        r"\.[cm]?js": ["node --test"],
        r"\.rb": ["ruby -Ilib -Itest"],
        r"\.sh": ["sh"],
    }
    fitting = next((found for ending, found in programs.items() if re.fullmatch(ending, test.suffix)), [])
    return [f"{program} {_from(folder, test)}" for program in fitting]


def _names_tests(word: str, folder: Path) -> bool:
    path = word.strip("\"'").partition("::")[0]
    return not path.startswith("-") and "=" not in path and ("*" in path or os.path.lexists(folder / path))


def _from(folder: Path, test: Path) -> str:
    path = os.path.relpath(f"/{test}", f"/{folder}")
    return shlex.quote(f"./{path}" if path.startswith("-") else path)
