"""The kind `labels`: any number of the caller's labels. Each has a vote, like a list's items."""

import json
import re
from collections.abc import Iterable
from typing import Any

from margin_agents.answers.kinds.choice import Choice
from margin_agents.answers.kinds.structured import Json
from margin_agents.answers.kinds.text import spelling
from margin_agents.answers.parsing.confidence import split_labelled
from margin_agents.answers.parsing.jsontext import canonical, json_values
from margin_agents.answers.parsing.marks import MAX_ANSWER, marked_answer
from margin_agents.errors import InputError

_COMMA = r"[,;|\n\u3001\uff0c]"
_SEPARATOR = re.compile(rf"({_COMMA} ?| and )")
_NONE = ("none", "no label", "no labels", "none of them", "none of these", "nothing")


def listed(cell: object) -> list[object]:
    """Part a list of labels that are not known yet."""
    if isinstance(cell, list | tuple | set | frozenset):
        return list(cell)
    return [part.strip() for part in re.split(_COMMA, str(cell)) if part.strip()]


class Labels(Json):
    name = "labels"

    def __init__(self, choices: Iterable[object] | None = None, multiple: bool = True) -> None:
        if choices is None:
            raise InputError('multiple=True needs the labels, as in choices=["billing", "bug"].')
        self._choice = Choice(choices)
        self._names = list(self._choice.options()["choices"])
        items = {"type": "string", "enum": self._names}
        super().__init__({"type": "array", "items": items, "uniqueItems": True}, per_field=True)

    def prompt_names(self) -> tuple[str, str]:
        return "several_labels", "confidence"

    def options(self) -> dict[str, Any]:
        return self._choice.options() | {"multiple": True}

    def response_format(self, *, verbalized: bool) -> dict[str, Any] | None:
        wanted = self._choice.response_format(verbalized=verbalized) or {}
        fields = wanted["json_schema"]["schema"]["properties"]
        fields["answer"] = {"type": "array", "items": fields["answer"]}
        return wanted

    def split(self, reply: str) -> tuple[str, float | None]:
        is_json = reply.lstrip().startswith(("{", "```"))
        return super().split(reply) if is_json else split_labelled(reply)

    def own_part(self, reply: str, task: str) -> str:
        return self._choice.own_part(reply, task)

    def read(self, text: str) -> str | None:
        line = marked_answer(text) or text
        try:
            return self.clean(line) if len(line) <= 10 * MAX_ANSWER else None
        except InputError:
            return None

    def why_unread(self, text: str) -> str:
        return "Give a JSON list of the labels that fit, and no other words."

    def clean(self, answer: object) -> str:
        if isinstance(answer, str):
            is_json = answer.lstrip().startswith(("[", "{", "```"))
            answer = next(json_values(answer), answer) if is_json else answer
        if isinstance(answer, dict) and answer.keys() == {"answer"}:
            answer = answer["answer"]
        given = self._in_text(answer) if isinstance(answer, str) else map(self._choice.clean, listed(answer))
        return canonical(sorted(set(given), key=self._names.index))

    def clean_truth(self, truth: object) -> str:
        return self.clean(truth)

    def same(self, first: str, second: str) -> bool:
        return set(json.loads(first)) == set(json.loads(second))

    def _accepted(self, value: Any) -> str | None:
        return canonical(value) if isinstance(value, list) else None

    def _in_text(self, text: str) -> list[str]:
        """A label may have a separator in it, so the longest run of parts that is a label counts."""
        text = text.strip()
        if text.startswith("[") != text.rstrip(".").endswith("]"):
            raise InputError(f"The list {text[:60]!r} is cut off. Give all of it.")
        parts, found = _SEPARATOR.split(text.rstrip(".").strip("[]")), list[str]()
        while parts:
            ends = (end for end in range(min(len(parts), 15), 0, -2) if self._label("".join(parts[:end])))
            end = next(ends, 1)
            if not found and len(parts) == 1 and spelling(text) in _NONE and not self._label(text):
                return []
            found.append(self._choice.clean("".join(parts[:end]).removeprefix("and ")))
            parts = parts[end + 1 :] if any(parts[end + 1 :]) else []
        return found

    def _label(self, text: str) -> str | None:
        return self._choice.alone(text) if text.strip() else None
