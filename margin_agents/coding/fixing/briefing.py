"""All that the models are told about a project passes through here, and so is free of its keys."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from margin_agents.coding.finding.history import history_of
from margin_agents.coding.finding.roles import role_of
from margin_agents.coding.finding.selection import Part, Selection, sendable
from margin_agents.coding.fixing.new_tests import path_for_test
from margin_agents.coding.masking import Masks, holds_code
from margin_agents.coding.messages import fenced, filled, named_file, refuse_secret
from margin_agents.errors import InputError
from margin_agents.pool.prompts import Prompts
from margin_agents.verify.project import Project

LONGEST_REPORT, SMALLEST_SIZE, LARGEST_SIZE, MOST_ASKED_FOR = 100_000, 1000, 2_000_000, 8
_REQUEST = re.compile(r"^[ \t*`-]*READ:? (.+)", re.M)


def requests_in(reply: str) -> list[str]:
    """A line may list several paths, or give a reason after one."""
    lines = (re.findall(r"[\w@./\[\]-]*\w", line[:1000]) for line in _REQUEST.findall(reply))
    return [word for words in lines for word in words if len(words) == 1 or "." in word or "/" in word]


class Briefing:
    """`named` files and the `context` are always sent."""

    def __init__(
        self,
        report: str,
        project: Project,
        named: Sequence[Path],
        context: Sequence[Path],
        size: int,
        prompts: Prompts,
    ) -> None:
        _check(report, size)
        self.report, self.contents, self._prompts = report, project.contents(), prompts
        self.masks = Masks(project.root)
        self.named = [self._name_of(path, project.root) for path in named]
        texts = sendable(self.contents, self.named)
        if unreadable := [name for name in self.named if name not in texts]:
            raise InputError(f"{unreadable[0]} is not UTF-8 text. Save it as UTF-8.")
        if not any(role_of(path) != "test" or path in self.named for path in texts):
            raise InputError(f"{project.root} has no code to fix. Start in the project's folder.")
        self._selection = selection = Selection(report, texts, size, self.named, history_of(project.root))
        self.parts, self.example, self.map = selection.parts, selection.example, selection.map
        self.asked_for: list[Part] = []
        self.test_path = path_for_test(
            [*(part.path for part in self.parts), *texts], self.example, self.contents
        )
        self._context = [named_file(prompts, "code_context", path, self.masks) for path in context]
        self.message = self._message(self.parts)

    @property
    def shown(self) -> list[str]:
        return list(dict.fromkeys(part.path for part in (*self.parts, *self.asked_for)))

    @property
    def sent(self) -> list[str]:
        return list(dict.fromkeys([*self.shown, *([self.example.path] if self.example else [])]))

    @property
    def most_on_request(self) -> int:
        """A request for other files adds at most this many characters."""
        return min(self._selection.size // 2, sum(map(len, self._selection.texts.values())))

    def answer_to(self, reply: str) -> str | None:
        """Give the files that a reply asks for. One that can't be sent is treated as if it didn't exist."""
        if not (wanted := requests_in(reply)[:MOST_ASKED_FOR]):
            return None
        found = {spelt: path_meant(spelt, list(self._selection.texts)) for spelt in wanted}
        parts = self._selection.on_request(list(filter(None, found.values())), reply)
        self.asked_for += parts
        lacking = [f"There is no file {spelt} to show." for spelt, path in found.items() if not path]
        return self.masks.hide(
            filled(self._prompts, "fix_more", files="\n\n".join([*self._texts(parts), *lacking]))
        )

    def for_repair(self, reply: str, failure: str) -> str:
        """What any model asked for is shown to all, within the size of one request."""
        asked_for = self._selection.on_request([part.path for part in self.asked_for], reply)
        parts = {part.path: part for part in (*self.parts, *asked_for)}
        self.masks.learn_files(self.contents)
        failure = fenced(self.masks.hide_in_output(failure), "text")
        task = self._message(list(parts.values()))
        return filled(self._prompts, "repair_edits", task=task, code=fenced(reply), failure=failure)

    def _message(self, parts: Sequence[Part]) -> str:
        texts = [*self._context, *self._texts([*filter(None, [self.example]), *parts])]
        if self.map:
            texts.append(filled(self._prompts, "fix_map", map=fenced(self.map, "text")))
        files, report = "\n\n".join(texts), self.report.strip()
        return self.masks.hide(
            filled(self._prompts, "fix_task", files=files, report=report, test=self.test_path)
        )

    def _texts(self, parts: Sequence[Part]) -> list[str]:
        texts = []
        for part in parts:
            is_code = holds_code(part.path)
            self.masks.learn(self._selection.texts[part.path], is_code=is_code)
            for first, text in part.passages:
                code = fenced(self.masks.hide(text, is_code=is_code))
                prompt = "code_edit" if part.is_whole else "fix_passage"
                texts.append(filled(self._prompts, prompt, path=part.path, line=str(first), code=code))
        return texts

    def _name_of(self, path: Path, root: Path) -> str:
        name = os.path.relpath(path.resolve(), root)
        if name not in self.contents:
            refuse_secret(path, path.read_bytes() if path.is_file() else b"")
            raise InputError(f"{path} is no file of the project {root}, or git ignores it. Check the path.")
        return name


def path_meant(spelt: str, paths: Sequence[str]) -> str | None:
    """Models shorten a path, or take it from a traceback."""
    spelt = PurePosixPath(spelt).as_posix()
    if spelt in paths:
        return spelt
    fitting = [
        path
        for path in paths
        if path.endswith(f"/{spelt}") or (spelt[0] == "/" and spelt.endswith(f"/{path}"))
    ]
    return fitting[0] if len(fitting) == 1 else None


def _check(report: str, size: int) -> None:
    if not (isinstance(report, str) and report.strip()):
        raise InputError("The report is empty. Say what goes wrong, and what should happen instead.")
    if len(report) > LONGEST_REPORT:
        raise InputError(
            f"The report has over {LONGEST_REPORT:,} characters. Cut its logs down to the failure."
        )
    if not (isinstance(size, int) and SMALLEST_SIZE <= size <= LARGEST_SIZE):
        raise InputError(f"The size is a number of characters from {SMALLEST_SIZE:,} to {LARGEST_SIZE:,}.")
