"""The kind `choice`: the letter of an option, or one of the caller's labels."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.labels import ByLabels, LabelSet
from margin_agents.answers.kinds.short import Short, as_short_text, as_text, is_withheld
from margin_agents.answers.kinds.text import plain, spelling
from margin_agents.answers.parsing.marks import DoubtError, corrects, marked_answer
from margin_agents.answers.parsing.mentions import label_in, leading_letter, letter_in
from margin_agents.errors import InputError

_LONE_LETTER = re.compile(r"(?:(?:option|choice) )?(?:\\\()?[(\[$]*\s?([a-z])\s?[)\]$]*(?:\\\))?", re.I)
_ONLY_ANSWER = re.compile(r'\{\s*+"answer"\s*+:\s*+"(?:[^"\\]|\\.)++"\s*+\}')
_RATING = re.compile(r"(\d+(?:[.,]\d+)?)(?: stars?)? ?(?:/|out of|of) ?(\d+)", re.I)
_NO_DECIMALS = re.compile(r"(?<=\d)\.0$")
_SYNONYMS = {"yes": "true", "no": "false", "true": "yes", "false": "no"}


class Choice(Short):
    name = "choice"

    def __init__(self, choices: Iterable[object] | None = None, ordered: bool = False) -> None:
        self._labels: dict[str, str] = {}
        """This maps each label's bare spelling to the caller's."""
        self._meanings: dict[str, str] = {}
        self._label_set: LabelSet | None = None
        if ordered and (choices is None or isinstance(choices, set | frozenset)):
            raise InputError(
                "ordered=True needs choices= as a list from lowest to highest, such as [1, 2, 3]."
            )
        if choices is None:
            return
        if isinstance(choices, Mapping):
            if not all(meaning is None or isinstance(meaning, str) for meaning in choices.values()):
                raise InputError('choices= maps each label to text, as in {"spam": "unwanted offers"}.')
            self._meanings = {as_text(label): meaning or "" for label, meaning in choices.items()}
        if isinstance(choices, str | bytes) or not isinstance(choices, Iterable):
            raise InputError('choices= takes a list of labels, such as ["spam", "ham"].')
        for choice in choices:
            if choice is None or not str(choice).strip():
                raise InputError("choices= holds an empty label. Remove it.")
            label = as_text(choice)
            if twin := self._labels.get(bare := bare_label(label)):
                raise InputError(f"The choices {twin!r} and {label!r} read the same. Rename or drop one.")
            self._labels[bare] = label
        if len(self._labels) < 2:
            raise InputError(f"There must be at least two labels, not {len(self._labels)}. Name them all.")
        if isinstance(choices, set | frozenset):  # The prompt must not change from process to process.
            self._labels = dict(sorted(self._labels.items()))
        self._label_set = LabelSet(list(self._labels.values()), ordered)

    def comparison(self, task: str | None) -> Comparison:
        return ByLabels(self, task, self._label_set) if self._label_set else super().comparison(task)

    def prompt_names(self) -> tuple[str, str]:
        if self._label_set is None:
            return "choice", "confidence"
        return "rating" if self._label_set.is_ordered else "labels", "confidence"

    def options(self) -> dict[str, Any]:
        if self._label_set is None:
            return {}
        options = {"choices": self._meanings or list(self._label_set.names)}
        return options | {"ordered": True} if self._label_set.is_ordered else options

    def response_format(self, *, verbalized: bool) -> dict[str, Any] | None:
        if not self._labels:
            return None
        fields: dict[str, Any] = {"answer": {"type": "string", "enum": list(self._labels.values())}}
        fields |= {"confidence": {"type": "integer", "minimum": 0, "maximum": 100}} if verbalized else {}
        schema = {
            "type": "object",
            "properties": fields,
            "required": [*fields],
            "additionalProperties": False,
        }
        return {"type": "json_schema", "json_schema": {"name": "label", "schema": schema}}

    def split(self, reply: str) -> tuple[str, float | None]:
        """The text reads the same whether or not the model was held to our JSON."""
        text, confidence = super().split(reply)
        held = _ONLY_ANSWER.fullmatch(text) if self._labels else None
        return f"Answer: {marked_answer(text)}" if held else text, confidence

    def value(self, line: str) -> str | None:
        if exact := self._exactly(line):
            return exact
        if self._highest and (rating := _RATING.match(_unstressed(line))) and corrects(line, 1) is None:
            if rating[2] != self._highest or not (label := self._exactly(rating[1])):
                raise DoubtError
            return label
        if is_withheld(line):
            raise DoubtError
        if self._has_letters:
            letter = letter_in(_unstressed(line))
            return letter and self._exactly(letter)
        label = label_in(bare_label(line.replace("*", "")), self._spellings)
        return label and self._spellings[label]

    def alone(self, line: str) -> str | None:
        is_lettered = self._has_letters and re.match(r"\(?[A-Z][.)] ", _unstressed(line))
        letter = leading_letter(_unstressed(line)) if is_lettered else None
        return self._exactly(letter or line)

    def conclusion(self, sentence: str) -> str | None:
        return self.if_clear(sentence)

    def clean(self, answer: object) -> str:
        text = as_short_text(answer)
        if label := self._exactly(text):
            return label
        if (rating := _RATING.fullmatch(text)) and rating[2] == self._highest:
            return self.clean(rating[1])
        if self._labels:
            labels = ", ".join(self._labels.values())
            raise InputError(f"{text[:60]!r} is not one of the choices. Use one of: {labels}.")
        if letter := leading_letter(_unstressed(text)):
            return letter
        raise InputError(f"{text[:60]!r} is not an option's letter. Give one such as B, or pass choices=.")

    def same(self, first: str, second: str) -> bool:
        return (self._exactly(first) or first) == (self._exactly(second) or second)

    def _exactly(self, answer: str) -> str | None:
        bare = bare_label(answer)
        letter = _LONE_LETTER.fullmatch(bare)
        if not self._labels:
            return letter[1].upper() if letter else None
        if letter:
            return self._labels.get(bare) or self._labels.get(letter[1])
        return self._labels.get(bare) or self._labels.get(_NO_DECIMALS.sub("", bare))

    @cached_property
    def _highest(self) -> str | None:
        """Where all labels are whole numbers, an answer may be given out of this one."""
        is_scale = self._labels and all(map(str.isdecimal, self._labels))
        return max(self._labels, key=int) if is_scale else None

    @property
    def _has_letters(self) -> bool:
        return all(len(label) == 1 and label.isascii() and label.isalpha() for label in self._labels)

    @property
    def _spellings(self) -> dict[str, str]:
        """To a question of true or false, yes is an answer."""
        if self._labels.keys() in ({"yes", "no"}, {"true", "false"}):
            return self._labels | {_SYNONYMS[bare]: label for bare, label in self._labels.items()}
        return self._labels


def bare_label(label: str) -> str:
    return spelling(label).replace("_", " ")


def _unstressed(line: str) -> str:
    return plain(line).replace("*", "")
