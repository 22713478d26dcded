"""The kind `choice`: the letter of an option, or one of the caller's labels."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from margin_agents.answers.kind import Kind
from margin_agents.answers.marks import marked_answer
from margin_agents.answers.text import as_text, plain, spelling, unmarked_answer
from margin_agents.errors import InputError

_LONE_LETTER = re.compile(r"(?:(?:option|choice) )?[(\[$]?([a-z])[)\]$]?", re.I)
_LEADING_LETTER = re.compile(
    r"(?i:(?:option|choice) )?[(\[]?(?:([A-Za-z])(?=[)\]:,]|\.(?!\w)| [-\u2013\u2014(])"
    r"|([B-HJ-Z]|A(?= (?:is|because|since|[A-Z\d])))(?= ))"
)
# "A" before a word and "I" are English, unless brackets or "option" say otherwise.
_MENTIONED_LETTER = re.compile(
    r"(?:[Oo]ption |[Cc]hoice |\()([A-Z])\b|(?<![\w'\u00b0.-])([B-HJ]|A(?! (?!or |and )[a-z]))(?![\w+#'-])"
)
_ALTERNATIVE = re.compile(r"[)\]]?(?:,? or |,? and |, ?|/)\(?[A-Z]\b(?! [a-z])")
_ONLY_ANSWER = re.compile(r'\{\s*+"answer"\s*+:\s*+"(?:[^"\\]|\\.)++"\s*+\}')
_NEGATION = re.compile(r"(?:\bnot|\bnon|\bno|n't|\bneither|\bnor)[ -](?:an? )?$")


class Choice(Kind):
    name = "choice"

    def __init__(self, choices: Iterable[object] | None = None) -> None:
        self._labels: dict[str, str] = {}
        """From each label's bare spelling to the caller's."""
        self._meanings: dict[str, str] = {}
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
            if _bare(label) in self._labels:
                twin = self._labels[_bare(label)]
                raise InputError(f"The choices {twin!r} and {label!r} read the same. Rename or drop one.")
            self._labels[_bare(label)] = label
        if len(self._labels) < 2:
            raise InputError('choices= needs at least two labels, such as ["spam", "ham"].')
        if isinstance(choices, set | frozenset):  # The prompt must not change from process to process.
            self._labels = dict(sorted(self._labels.items()))

    def prompt_names(self) -> tuple[str, str]:
        return "labels" if self._labels else "choice", "confidence"

    def options(self) -> dict[str, Any]:
        return {"choices": self._meanings or list(self._labels.values())} if self._labels else {}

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

    def read(self, text: str) -> str | None:
        answer = marked_answer(text) or unmarked_answer(text)
        if answer is None:
            return None
        if exact := self._exactly(answer):
            return exact
        if all(len(label) == 1 and label.isalpha() for label in self._labels):
            letter = _letter(plain(answer).replace("*", ""))
            return self._exactly(letter) if letter else None
        return self._mentioned(_bare(answer))

    def clean(self, answer: object) -> str:
        text = as_text(answer)
        if label := self._exactly(text):
            return label
        if self._labels:
            labels = ", ".join(self._labels.values())
            raise InputError(f"{text[:60]!r} is not one of the choices. Use one of: {labels}.")
        if letter := _leading_letter(plain(text).replace("*", "")):
            return letter[1].upper() if letter[1] else letter[2]
        raise InputError(f"{text[:60]!r} is not an option's letter. Give one such as B, or pass choices=.")

    def same(self, first: str, second: str) -> bool:
        return (self._exactly(first) or first) == (self._exactly(second) or second)

    def _exactly(self, answer: str) -> str | None:
        bare = _bare(answer)
        letter = _LONE_LETTER.fullmatch(bare)
        if not self._labels:
            return letter[1].upper() if letter else None
        return self._labels.get(bare) or (self._labels.get(letter[1]) if letter else None)

    def _mentioned(self, answer: str) -> str | None:
        """The label that leads the answer, or the only one that it affirms."""
        longest_first = "|".join(map(re.escape, sorted(self._labels, key=len, reverse=True)))
        mentions = [
            found
            for found in re.finditer(rf"(?<![\w-])(?<!\d\.)(?:{longest_first})(?![\w+#]|[-.]\w)", answer)
            if not _NEGATION.search(answer, max(found.start() - 12, 0), found.start())
        ]
        if not mentions:
            return None
        first = mentions[0]
        leads = first.start() <= 1 and re.match(
            r"[\"']?(?:[.,:;]| [-\u2013\u2014(]| because)", answer[first.end() :]
        )
        listed = len(mentions) > 1 and answer[first.end() : mentions[1].start()].strip(" ,") in (
            "",
            "or",
            "and",
        )
        alone = len({found[0] for found in mentions}) == 1
        return self._labels[first[0]] if alone or (leads and not listed) else None


def _bare(label: str) -> str:
    return spelling(label).replace("_", " ")


def _leading_letter(answer: str) -> re.Match[str] | None:
    found = _LEADING_LETTER.match(answer)
    return None if found is None or _ALTERNATIVE.match(answer, found.end()) else found


def _letter(answer: str) -> str | None:
    if found := _leading_letter(answer):
        return (found[1] or found[2]).upper()
    letters = {
        found[1] or found[2]
        for found in _MENTIONED_LETTER.finditer(answer)
        if not _NEGATION.search(answer, max(found.start() - 12, 0), found.start())
    }
    return letters.pop() if len(letters) == 1 else None
