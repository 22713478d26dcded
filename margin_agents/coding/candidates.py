"""A reply as a candidate: the files that it would change, or why it can't be used."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from margin_agents.answers import Kind
from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.likeness import ByLikeness
from margin_agents.answers.kinds.base import grouped
from margin_agents.answers.parsing.markdown import Block, fenced_blocks
from margin_agents.coding.edits.applying import applied, with_lf
from margin_agents.coding.edits.losses import asks_to_delete, loss_in, placeholder_in
from margin_agents.coding.edits.reading import (
    HOW_TO_EDIT,
    Edit,
    EditError,
    Move,
    edits_in,
    moves_in,
    whole_file,
)
from margin_agents.coding.edits.recognition import disguise_of, share_kept
from margin_agents.coding.files import Files
from margin_agents.coding.masking import Masks, holds_code
from margin_agents.errors import InputError
from margin_agents.records import Decision, Response
from margin_agents.verify import CodeKind
from margin_agents.verify.changes import texts_in
from margin_agents.verify.project import is_in_git

LONG_FILE = 80
"""From so many lines in all, the models are asked for edits and not for whole files."""
UNUSABLE = 1000
"""A reply that can't be used counts as so many failed examples."""
NO_CHANGE = "The reply changes nothing."
_SHELLS = ("bash", "sh", "shell", "zsh")
_PRINTED = ("console", "text", "output")


Moves = Mapping[str, str | None]
"""This has the new name of each file that is renamed, or `None` if it is deleted."""


class Candidate(NamedTuple):
    changes: dict[str, str | None]
    """This maps each path to the file's whole new text, or to `None` if it is deleted."""
    fault: str | None
    reply: str
    """This is as the model wrote it, with stand-ins where `changes` has the keys."""


class Editing(Kind):
    """This kind serves one task. An answer is the new text of the task's one file, or else a diff.

    Answers go to the judges and the store, so they have a stand-in for each key.
    """

    name, short, exclusive, slow = CodeKind.name, False, False, True

    def __init__(
        self,
        code: CodeKind,
        files: Files,
        masks: Masks,
        shown: Sequence[str],
        main: str | None,
        task: str,
        can_prove: bool = False,
    ) -> None:
        """`shown` are the files to change that the models see. `main` is where code without a path goes."""
        self.code, self.files, self.shown, self.main, self.task = code, files, shown, main, task
        self.masks = masks
        self.removals_from = task
        """What this text asks to remove may be missing from a file that is given whole."""
        self.can_prove = can_prove
        """There are tests, and they fail on the untouched project."""
        self.is_python = main is not None and main.endswith(".py")
        self.instructions = code.instructions
        self.candidates: dict[str, Candidate] = {}
        """They go by answer."""
        self.screen: Callable[[str], bool] | None = None
        """This check can rule an answer out, though passing it proves nothing."""

    def prompt_names(self) -> tuple[str, str]:
        if sum(self.files.seen(name).count("\n") for name in self.shown) >= LONG_FILE:
            return "code_edits", "confidence"
        return self.code.prompt_names() if self.is_python else ("code_files", "confidence")

    def read(self, text: str) -> str | None:
        reply = self.masks.restore(text)
        try:
            moves = self._moves(moves_in(reply))
            if not ((edits := self._edits(reply, moves)) or moves):
                return None
            changes = self._changes(edits, moves)
        except (EditError, InputError) as error:
            return self._answer(text.strip(), Candidate({}, str(error), text))
        fault = self._fault(edits, moves, changes)
        return self._answer(
            self._shown_as(changes) or text.strip(), Candidate({} if fault else changes, fault, text)
        )

    def with_keys(self, decision: Decision) -> Decision:
        """Put the keys back into a decision's answers, since its caller may save them."""
        answer = self.masks.restore(decision.answer)
        self.candidates.setdefault(answer, self.candidates[decision.answer])
        responses = list(map(self.unmasked, decision.responses))
        return decision.model_copy(update={"answer": answer, "responses": responses})

    def unmasked(self, response: Response) -> Response:
        text = response.text and self.masks.restore(response.text)
        return response.model_copy(update={"answer": self.masks.restore(response.answer), "text": text})

    def _shown_as(self, changes: Mapping[str, str | None]) -> str:
        if list(changes) == [self.main] and (text := changes[self.main or ""]) is not None:
            return self.masks.hide_in_output(with_lf(text).strip("\ufeff\n"))
        # A diff quotes the files, and the models may not have seen them all.
        for name in changes:
            self.masks.learn(self.files.text(name), is_code=holds_code(name))
        return self.masks.hide_in_output(self.files.diff(changes))

    def _moves(self, moves: Sequence[Move]) -> Moves:
        placed: dict[str, str | None] = {}
        for move in moves:
            name, target = self.files.to_move(move.path), move.to and self.files.meant_by(move.to)
            if target and (self.files.exists(target) or target in placed.values()):
                raise EditError(f"{move.path} can't be renamed to {move.to}, which exists.")
            if placed.setdefault(name, target) != target:
                raise EditError(f"{move.path} is renamed or deleted twice.")
        return placed

    def _answer(self, answer: str, candidate: Candidate) -> str:
        """The same change may be fine as an edit and unusable as a whole file, so those get two answers."""
        while self.candidates.setdefault(answer, candidate).fault != candidate.fault:
            answer += " "
        return answer

    def _edits(self, reply: str, moves: Moves) -> list[Edit]:
        edits = edits_in(reply, self.files.named)
        if moves:
            return edits
        if self.main and not self.shown:  # a model that saw no file makes up captions, and files nobody wants
            edits = [edit for edit in edits if edit.path and edit.path in f"{self.task} {self.main}"]
        elif self.shown:
            edits = [placed for edit in edits for placed in self._without_caption(edit, edits)]
        if edits and not (self.is_python and all(self._is_all_of_main(edit) for edit in edits)):
            return edits
        if self.is_python:
            program = self.code.read(reply)
            return [] if program is None else [Edit(None, None, program.split("\n"))]
        return self._without_path(reply)

    def comparison(self, task: str | None) -> Comparison:
        return _UsableOnesFirst(self)

    def _is_all_of_main(self, edit: Edit) -> bool:
        return edit.old is None and self._name_of(edit) == self.main

    def _without_caption(self, edit: Edit, edits: Sequence[Edit]) -> list[Edit]:
        """A heading such as Node.js looks like a path. A new file is one that has a folder, or is wanted."""
        if not edit.path or self.files.exists(name := self._name_of(edit)) or name in self.shown:
            return [edit]
        path, text = PurePath(name), "\n".join(edit.new)
        if edit.old is not None:
            is_made = any(other.path == edit.path and not "".join(other.old or ()).strip() for other in edits)
            return [edit if is_made or len(path.parts) > 1 else edit._replace(path=None)]
        others = "\n".join(line for other in edits if other is not edit for line in other.new)
        if path.name in self.task or re.search(rf"\b{re.escape(path.stem)}\b", others):
            return [edit]
        if path.suffix and len(path.parts) > 1:
            return [edit]
        alike = [shown for shown in self.shown if share_kept(shown, self.files.seen(shown), text) > 0.5]
        is_free = len(alike) == 1 and all(
            other is edit or self._name_of(other) != alike[0] for other in edits
        )
        return [edit._replace(path=alike[0])] if is_free else []

    def _without_path(self, reply: str) -> list[Edit]:
        blocks = [block for block in fenced_blocks(reply) if block.body.strip()]
        if not blocks:
            return []
        name = self._name_of(Edit(None, None, []))
        is_script = PurePath(name).suffix[1:] in ("", *_SHELLS)

        def likeness(block: Block) -> tuple[float, bool, bool, int]:
            share = share_kept(name, self.files.seen(name), block.body) if self.shown else 0
            may_be_file = block.language not in _PRINTED and (is_script or block.language not in _SHELLS)
            return share, may_be_file, bool(block.language), len(block.body)

        return [whole_file(name, max(reversed(blocks), key=likeness), blocks, self.files.named)]

    def _changes(self, edits: Sequence[Edit], moves: Moves) -> dict[str, str | None]:
        """Files are renamed first, and an edit may call one by either of its names."""
        changes = {new: self.files.origin(old) for old, new in moves.items() if new}
        for edit in edits:
            if (name := moves.get(given := self._name_of(edit), given)) is None:
                raise EditError(f"{given} is both changed and deleted.")
            if edit.old and "".join(edit.old).strip() and not (name in changes or self.files.origin(name)):
                raise EditError(f"There is no file {name}. To make it, leave SEARCH empty.")
            try:
                changes[name] = applied(
                    edit, changes.get(name, self.files.origin(name)), is_shown=name in self.shown
                )
            except EditError as error:
                raise EditError(f"{name}: {error}") from None
        for name in changes:
            if any(PurePath(name) in PurePath(other).parents for other in changes):
                raise EditError(f"{name} can't be both a file and a folder.")
        return {**changes, **dict.fromkeys(moves)}

    def _name_of(self, edit: Edit) -> str:
        if edit.path:
            return self.files.meant_by(edit.path)
        quoted = "\n".join(edit.old or ())
        holding = [name for name in self.shown if quoted and quoted in self.files.seen(name)]
        if self.main is None and len(holding) != 1:
            raise EditError("Put the file's path on a line of its own before each fence.")
        return self.main or holding[0]

    def _fault(self, edits: Sequence[Edit], moves: Moves, changes: Mapping[str, str | None]) -> str | None:
        texts = {name: with_lf(text) for name, text in texts_in(changes).items()}
        before = "\n".join([self.task, *map(self.files.origin, changes)])
        if word := self.masks.misspelt_in("\n".join([*texts, *texts.values()]), before):
            return f"{word[:200]} stands for no key. Copy such a name exactly, or its key is lost."
        whole = {moves.get(name := self._name_of(edit), name) for edit in edits if edit.old is None}
        renames = self.files.renames(changes) | {new: old for old, new in moves.items() if new}
        for name in sorted(moves.keys() - renames.values()):
            if not self._may_delete(name, texts):
                return f"Deleting {name} would lose what it holds, and the task doesn't ask for that."
        for name, new in texts.items():
            if name == self.main and not self.shown:  # the user asked for new code in its place
                continue
            old = self.files.seen(renames.get(name, name))
            if line := placeholder_in(old, new):
                return f"{name}: `{line[:200]}` stands in for code, which would be lost. Write the code out."
            if self.screen and all(text == self.files.origin(path) for path, text in changes.items()):
                return NO_CHANGE
            if (name in whole or (name in renames and name not in moves.values())) and (
                reason := disguise_of(name, old, new)
                or loss_in(name, old, texts, self.removals_from, is_shown=name in self.shown)
            ):
                return f"This block can't replace {name}. {reason}\n{HOW_TO_EDIT}"
        return None

    def _may_delete(self, name: str, texts: Mapping[str, str]) -> bool:
        """It may go if its lines have moved, or the task says so, or the task names it and git has it."""
        is_named = re.search(rf"(?<![\w.-]){re.escape(PurePath(name).name)}\b", self.task)
        return (
            loss_in(name, self.files.seen(name), {**texts, name: ""}, "", is_shown=False) is None
            or asks_to_delete(name, self.task)
            or bool(is_named and is_in_git(self.files.real(name)))
        )


class _UsableOnesFirst(ByLikeness):
    """Programs for the one Python file are compared as `CodeKind` does, and the others by their text."""

    kind: Editing

    def __init__(self, kind: Editing) -> None:
        super().__init__(kind, kind.task)
        self._programs = kind.code.comparison(kind.task)

    def group(self, responses: Sequence[Response]) -> list[int]:
        programs = list(filter(self._is_program, responses))
        runnable = list(map(self.kind.unmasked, programs))
        of_programs = iter(self._programs.group(runnable) if programs else ())
        for program, run in zip(programs, runnable, strict=True):
            if run.answer in self._programs.faults:
                self.faults[program.answer] = self._programs.faults[run.answer]
        for answer in (response.answer for response in responses):
            if self.kind.screen and not self.kind.screen(answer):
                self.faults[answer] = UNUSABLE // 2
            if self.kind.candidates[answer].fault:
                self.faults[answer] = UNUSABLE
        return [
            next(of_programs) if self._is_program(response) else -1 - by_text
            for response, by_text in zip(responses, grouped(str.__eq__, responses), strict=True)
        ]

    def _is_program(self, response: Response) -> bool:
        changes = self.kind.candidates[response.answer].changes
        return self.kind.is_python and list(changes) == list(texts_in(changes)) == [self.kind.main]
