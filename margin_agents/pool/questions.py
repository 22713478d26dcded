"""What a decision model is asked, in the shapes of `/v1/systemone`, and how its answers are checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from margin_agents.answers import Kind
from margin_agents.pool.attachments import attachments_in
from margin_agents.records import INSTRUCTING, Message, text_of

if TYPE_CHECKING:
    from margin_agents.pool.sharing import SharedCall

MOST_OPTIONS, MOST_LEVELS = 255, 10
"""Both protocols have these limits."""
ROUNDING = 0.005
"""Some models round each probability to two places."""


class Question(NamedTuple):
    type: Literal["noul", "choice", "score"]
    instructions: Any
    options: Mapping[str, str]
    """Each label has a meaning, which may be empty. Yes comes before no, and levels go from the lowest."""

    @property
    def has_fixed_options(self) -> bool:
        """A choice's options are the caller's, and may change with each call."""
        return self.type in ("noul", "score")

    def as_sent(self) -> dict[str, Any]:
        meanings = dict(zip(self._keys(), self.options.values(), strict=True))
        criteria = {
            "noul": {key: meaning for key, meaning in meanings.items() if meaning},
            "choice": {key: meaning or None for key, meaning in meanings.items()},
            "score": list(meanings.values()),
        }[self.type]
        sent = {"type": self.type, "instructions": self.instructions}
        return sent | {"criteria": criteria} if criteria else sent

    def distribution_in(self, answer: Mapping[str, Any]) -> dict[str, float]:
        """Give each label's probability, the model's pick first, or say in a `ValueError` what is wrong.

        The answer's `confidence` is no probability, and each provider has its own, so it is never read.
        """
        labels = dict(zip(self._keys(), self.options, strict=True))
        if answer.get("type") != self.type:
            raise ValueError(f"it is of the type {answer.get('type')!r:.40}, not {self.type!r}")
        stated = {"true": answer.get("noul")} if self.type == "noul" else answer.get("probabilities")
        if not isinstance(stated, Mapping):
            raise ValueError("it has no probabilities")
        chances: dict[str, Any] = {str(key): chance for key, chance in stated.items()}
        picked = [] if (pick := answer.get("choice")) is None else [str(pick)]
        for key in (*picked, *chances):
            if key not in labels:
                raise ValueError(f"it names {key[:40]!r}, which is no option")
        for chance in chances.values():
            if type(chance) not in (int, float) or not 0 <= chance <= 1:
                raise ValueError(f"{chance!r:.40} is no probability")
        if self.type == "noul":
            chances["false"] = 1 - chances["true"]
        total = sum(chances.values())
        least, most = 0.99 - ROUNDING * len(labels), 1.01 + ROUNDING * sum(map(bool, chances.values()))
        if not (total and least <= total <= most):
            raise ValueError(f"its probabilities add up to {total:.3g}")
        return {labels[key]: chances.get(key, 0) / total for key in (*picked, *labels)}

    def _keys(self) -> Sequence[str]:
        levels = [str(level) for level in range(len(self.options))]
        return {"noul": ["true", "false"], "choice": list(self.options), "score": levels}[self.type]


@dataclass(frozen=True)
class Questionnaire:
    """A questionnaire holds questions about one state. A decision model gets them all in one call."""

    state: Any
    """It is text or JSON data."""
    attachments: Sequence[Mapping[str, Any]]
    """These are parts of an OpenAI-style message."""
    questions: Mapping[str, Question]
    calls: dict[str, SharedCall] = field(default_factory=dict)
    """By agent, this is the call that the questions' asks share."""

    def as_sent(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "questions": {name: own.as_sent() for name, own in self.questions.items()},
        }


class Asked(NamedTuple):
    """This is the one question of a questionnaire that an ask is about."""

    questionnaire: Questionnaire
    name: str
    kind: Kind
    """Chat models are asked, and their replies read, as this kind."""
    stored_labels: Mapping[str, str] = {}
    """The vote and the store know some labels by another name than the models do."""

    @classmethod
    def of(cls, messages: Sequence[Message], kind: Kind) -> Asked | None:
        """Make a question of a plain task, if that is a choice of one label."""
        options = kind.options()
        choices = options.get("choices")
        if not choices or options.get("multiple"):
            return None
        meanings = choices if isinstance(choices, Mapping) else dict.fromkeys(choices, "")
        told = [text_of(turn) for turn in messages if turn["role"] in INSTRUCTING]
        turns = [turn for turn in messages if turn["role"] not in INSTRUCTING]
        state: Any = [{**turn, "content": text_of(turn)} for turn in turns]
        if [turn["role"] for turn in turns] == ["user"]:
            state = text_of(turns[0])
        ask = "Which option fits the text? If the text is a question, which option answers it?"
        question = Question("choice", "\n\n".join([*told, ask]), meanings)
        if options.get("ordered") and len(meanings) <= MOST_LEVELS:
            levels = {label: f"{label}: {own}" if own else label for label, own in meanings.items()}
            question = question._replace(type="score", options=levels)
        return cls(Questionnaire(state, attachments_in(messages), {"answer": question}), "answer", kind)

    @property
    def question(self) -> Question:
        return self.questionnaire.questions[self.name]
