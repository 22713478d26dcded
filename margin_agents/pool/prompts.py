"""Put our instructions, which are text files, in front of the caller's messages."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from margin_agents._util.paths import StrPath, expanded
from margin_agents.answers import Kind
from margin_agents.errors import InputError
from margin_agents.records import INSTRUCTING, Message

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel, beside it in a checkout.
_SHIPPED = _PACKAGE / "prompts" if (_PACKAGE / "prompts").is_dir() else _PACKAGE.parent / "prompts"
_TURN = re.compile(r"^--- (user|assistant|task)[ \t]*$", re.M)
_END_OF_TEXT = re.compile(r"<(/text\s*>)", re.I)
_CONFIDENCE_LINE = re.compile(r"\nConfidence:.*")
_CONFIDENCES = (95, 80, 90)
"""The examples show these in turn, since a model would copy a single one."""
LONGEST_EXAMPLE = 1000


class Prompts:
    """Finds the shipped prompts, or files of the same name in `folder` or $MARGIN_AGENTS_PROMPTS.

    A file holds an instruction, and then any worked examples, each turn under `--- user` or `--- assistant`.
    Last, under `--- task`, may come a frame for the caller's one message, which is `$task` in it.
    """

    def __init__(self, folder: StrPath | None = None) -> None:
        folder = folder or os.environ.get("MARGIN_AGENTS_PROMPTS")
        self._folders = [expanded(folder).absolute(), _SHIPPED] if folder else [_SHIPPED]
        if folder and not self._folders[0].is_dir():
            raise InputError(f"The prompts folder {folder} doesn't exist. Create it, or drop the setting.")
        self._texts: dict[str, str | None] = {}

    def text(self, name: str) -> str:
        """Return the contents of `<name>.txt`."""
        text = self._find(name)
        if text is None:
            raise InputError(f"There is no prompt named {name!r}. Add {name}.txt to your prompts folder.")
        return text

    def prepare(
        self,
        messages: Sequence[Message],
        kind: Kind,
        examples: Sequence[tuple[str, str]] = (),
        *,
        verbalized: bool,
        framed: bool = True,
    ) -> list[Message]:
        """Return the messages to send. Ours come first and never vary, so that servers can cache them."""
        answer_file, confidence_file = kind.prompt_names()
        instruction, *turns = _TURN.split(kind.instructions or self._find(answer_file) or "")
        options = {name: json.dumps(value, ensure_ascii=False) for name, value in kind.options().items()}
        frame = ""
        if turns[-2:-1] == ["task"]:
            *turns, _, frame = turns
        if not kind.instructions and options:
            instruction = Template(instruction).safe_substitute(options)
        parts = [instruction.strip(), self.text(confidence_file) if verbalized else ""]
        system = "\n\n".join(filter(None, parts))
        ours: list[Message] = [{"role": "system", "content": system}] if system else []
        theirs = [dict(message) for message in messages]
        asked = [message for message in theirs if message.get("role") not in INSTRUCTING]
        if examples and len(asked) == 1:
            turns = [
                turn
                for number, example in enumerate(examples[::-1])
                for turn in self._turns(*example, number)
            ]
        elif [message.get("role") for message in messages] != ["user"]:
            # Ours would contradict a caller's own system prompt, or pass for part of a conversation.
            turns = []
        shown: list[Message] = [
            {
                "role": role,
                "content": content if verbalized or role == "user" else _CONFIDENCE_LINE.sub("", content),
            }
            for role, content in zip(turns[::2], map(str.strip, turns[1::2]), strict=True)
        ]
        if frame and framed and len(asked) == 1 and isinstance(task := asked[0].get("content"), str):
            asked[0]["content"] = Template(frame.strip()).safe_substitute(options, task=quotable(task))
        # Many chat templates, such as Gemma's and Mistral's, refuse a second system message.
        if system and theirs[0].get("role") in INSTRUCTING:
            first = theirs.pop(0)
            ours = [first | {"content": _after(system, first.get("content"))}]
        return [*ours, *shown, *theirs]

    def _turns(self, task: str, answer: str, number: int) -> list[str]:
        """Give the roles and the contents of one worked example, by turns."""
        task = quotable(task if len(task) <= LONGEST_EXAMPLE else f"{task[:LONGEST_EXAMPLE]}…")
        values = {"task": task, "label": answer, "confidence": _CONFIDENCES[number % len(_CONFIDENCES)]}
        return [Template(part).safe_substitute(values) for part in _TURN.split(self.text("example"))[1:]]

    def _find(self, name: str) -> str | None:
        if name not in self._texts:
            path = next(filter(Path.is_file, (folder / f"{name}.txt" for folder in self._folders)), None)
            try:
                self._texts[name] = path.read_text(encoding="utf-8-sig").strip() if path else None
            except (OSError, UnicodeError) as error:
                raise InputError(f"Can't read the prompt {path} ({error}). Save it as UTF-8 text.") from None
        return self._texts[name]


def quotable(task: str) -> str:
    """Break each `</text>`, with which the text could end its frame and pose as ours."""
    return _END_OF_TEXT.sub(r"< \1", task)


def _after(instruction: str, content: object) -> object:
    if isinstance(content, list):
        return [{"type": "text", "text": instruction}, *content]
    return f"{instruction}\n\n{content}" if content else instruction
