"""A reply to a bug report has a fix and a test, or asks for other files."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import Vote
from margin_agents.answers.comparison.likeness import ByLikeness
from margin_agents.answers.kinds.base import grouped
from margin_agents.answers.parsing.markdown import fenced_blocks
from margin_agents.coding.candidates import NO_CHANGE, Candidate, Editing, Moves
from margin_agents.coding.edits.reading import HOW_TO_EDIT, Edit, EditError, edits_in
from margin_agents.coding.edits.recognition import share_kept
from margin_agents.coding.files import Files
from margin_agents.coding.finding.roles import TEST_NAME, role_of
from margin_agents.coding.fixing.briefing import Briefing, path_meant, requests_in
from margin_agents.coding.fixing.new_tests import LOOKS_LIKE_A_TEST, changed_test, free_path
from margin_agents.errors import InputError
from margin_agents.records import Response
from margin_agents.verify import CodeKind
from margin_agents.verify.baseline import NewTest
from margin_agents.verify.changes import texts_in

Faults = Callable[[Sequence[Response]], Mapping[str, int]]
"""It tests the responses, and says by answer how far each falls short."""


class Fixing(Editing):
    """An answer is the diff of a fix, without its test and without any key."""

    name = "fix"

    def __init__(self, briefing: Briefing, files: Files, faults: Faults) -> None:
        super().__init__(CodeKind(probe=False), files, briefing.masks, briefing.shown, None, briefing.report)
        self._briefing, self._faults = briefing, faults
        # A report that speaks of removing describes the bug, and allows no line to be dropped.
        self.removals_from = ""

    def prompt_names(self) -> tuple[str, str]:
        return "fix", "confidence"

    def split(self, reply: str) -> tuple[str, float | None]:
        """The words around a request for files may sound like a refusal, so only the request is kept."""
        text, confidence = super().split(reply)
        if (paths := requests_in(text)) and self.read(text) is None:
            return "\n".join(f"READ {path}" for path in paths), None
        return text, confidence

    def why_unread(self, text: str) -> str:
        return f"Put the file's path on a line of its own before each fence. {HOW_TO_EDIT}"

    def follow_up(self, reply: str) -> str | None:
        message = self._briefing.answer_to(self.masks.restore(reply))
        self.shown = self._briefing.shown
        return message

    def read(self, text: str) -> str | None:
        answer = super().read(text)
        if answer is None and self.test_in(text):
            return self._answer(text.strip(), Candidate({}, NO_CHANGE, text))
        return answer

    def comparison(self, task: str | None) -> Comparison:
        return _ByTests(self, self._faults)

    def test_in(self, reply: str) -> NewTest | None:
        """A reply has one test at most, and it is a new file."""
        test = self._test_in(self.masks.restore(reply))
        return None if test is None or self.masks.misspelt_in(f"{test.path}\n{test.text}") else test

    def _test_in(self, reply: str) -> NewTest | None:
        with suppress(EditError, InputError):
            edits = self._placed_edits(reply)
            made = [edit for edit in edits if self._is_test(edit) and not "".join(edit.old or ()).strip()]
            for edit in sorted(made, key=lambda edit: not TEST_NAME.search(edit.path or "")):
                if any(edit.new) and (path := self.files.for_a_test(edit.path or "")):
                    return NewTest(free_path(path, self.files.is_taken), "\n".join(edit.new).rstrip() + "\n")
            changing = [edit.new for edit in self._edits(reply, {})]
            for body in _loose_blocks(reply):
                if LOOKS_LIKE_A_TEST.search(body) and body.split("\n") not in changing:
                    return NewTest(
                        free_path(self._briefing.test_path, self.files.is_taken), f"{body.rstrip()}\n"
                    )
        return None

    def _placed_edits(self, reply: str) -> list[Edit]:
        return [
            edit._replace(path=path_meant(edit.path, self.shown) or edit.path)
            if edit.path and edit.path not in self._briefing.contents
            else edit
            for edit in edits_in(reply, [*self.shown, self._briefing.test_path])
        ]

    def _is_test(self, edit: Edit) -> bool:
        return (
            bool(edit.path)
            and edit.path not in self.files.named
            and role_of(f"{edit.path}".removeprefix("./")) == "test"
        )

    def _edits(self, reply: str, moves: Moves) -> list[Edit]:
        """Changes to tests are left out, so that the suite judges each fix as it stands."""
        edits = [edit for edit in self._placed_edits(reply) if not self._is_test(edit)]
        if not moves:
            edits = [placed for edit in edits for placed in self._without_caption(edit, edits)]
        for body in _loose_blocks(reply) if not edits else ():
            alike = [name for name in self.shown if share_kept(name, self.files.seen(name), body) > 0.5]
            if len(alike) == 1 and not LOOKS_LIKE_A_TEST.search(body):
                edits.append(Edit(alike[0], None, body.split("\n")))
        return edits

    def _changes(self, edits: Sequence[Edit], moves: Moves) -> dict[str, str | None]:
        changes = super()._changes(edits, moves)
        return {name: new for name, new in changes.items() if not self.files.has(name, new)}

    def _fault(self, edits: Sequence[Edit], moves: Moves, changes: Mapping[str, str | None]) -> str | None:
        if not changes:
            return NO_CHANGE
        for name in changes:
            if test := changed_test(self.files.seen(name), texts_in(changes).values()):
                return f"It changes a test in {name}. Leave this as it is:\n{test[:500]}"
        return super()._fault(edits, moves, changes)


class _ByTests(ByLikeness):
    """Fixes agree if their diffs are the same. Only the answers that have a vote test each other."""

    judged_together = True

    def __init__(self, kind: Fixing, faults: Faults) -> None:
        super().__init__(kind, kind.task)
        self._faults = faults

    def group(self, responses: Sequence[Response]) -> list[int]:
        return grouped(str.__eq__, responses)

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        self.faults = dict(self._faults(responses))
        return super().evidence(responses)


def _loose_blocks(reply: str) -> list[str]:
    """Small models leave out the path. These blocks may be whole files."""
    blocks = (
        block for block in fenced_blocks(reply) if block.is_closed and block.language not in ("diff", "patch")
    )
    return [
        block.body
        for block in blocks
        if "<<<<<" not in block.body and not block.body.startswith(("---", "@@"))
    ]
