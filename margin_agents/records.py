"""What a router takes and returns: responses, failures and decisions."""

import json
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator

from margin_agents.errors import InputError

Message = dict[str, Any]
"""One OpenAI-style chat message."""

Source = Literal["verbalized", "consistency", "logprob", "distribution", "unstated"]
Outage = Literal["timeout", "unavailable", "rate_limit", "access", "error"]
Cause = Literal[
    Outage, "rejected", "too_long", "refused", "cut_off", "unreadable", "late", "left_out", "budget"
]
"""docs/models.md says what each means."""
OUTAGES = get_args(Outage)
NOT_CALLED = ("left_out", "budget")
BLAMELESS = ("late", "budget")
RUN_KEY = "run/"
"""How the keys begin that `run` makes up for rows without an id."""
STUDENT = "(student)"
"""A label that no agent gave is given under this name."""
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
_DISTRIBUTION = TypeAdapter(dict[Any, Probability]).validate_python


def text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "") if isinstance(part, Mapping) else part) for part in content)
    return str(content or "")


def whole_characters(text: str) -> str:
    """Half of a surrogate pair can't be written as UTF-8."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def with_whole_characters(data: Any) -> Any:
    """Mend every string of plain data."""
    if isinstance(data, dict):
        return {with_whole_characters(key): with_whole_characters(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(with_whole_characters, data))
    return whole_characters(data) if isinstance(data, str) else data


def question_in(messages: Sequence[Message]) -> str:
    """What a verifier or a kind is told of the task: the text of the last user message."""
    return next((text_of(one) for one in reversed(messages) if one["role"] == "user"), "")


def explain(error: ValidationError) -> str:
    """Say what pydantic refused, without echoing the values, which may be secret."""
    return "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())


class Usage(BaseModel):
    """What some model calls took. `None` means unknown, which is not the same as zero."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    cost: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None

    @field_validator(
        "answer",
        "version",
        "text",
        "samples",
        "tool_calls",
        "error",
        "cut_off",
        mode="before",
        check_fields=False,
    )
    @classmethod
    def _printable(cls, value: Any) -> Any:
        return with_whole_characters(value)


class Response(Usage):
    """One agent's answer. Only `agent` and `answer` are required."""

    agent: str = Field(min_length=1)
    answer: str = Field(coerce_numbers_to_str=True)
    confidence: Probability | None = None
    probabilities: dict[str, Probability] | None = None
    """Under `choices`, this is the agent's whole distribution. A label that it leaves out has 0."""
    source: Source = "verbalized"
    version: str | None = None
    text: str | None = None
    """The whole reply, without its reasoning tags or its statement of confidence."""
    tool_calls: list[dict[str, Any]] = Field(default_factory=list)
    """The reply's tool calls, in OpenAI's shape."""
    samples: list[str | None] = Field(default_factory=list)
    """The answer of each consistency sample, or `None` where a sample had none."""
    calibrated: Probability | None = None
    """Set by the router: the confidence after MARGIN."""
    weight: float | None = None
    """Set by the router: what this answer counted for. `Decision.reason` says in what terms."""
    grade: Probability | None = None
    """Set by the router: what the verifier made of this answer or, from the store, feedback."""
    shadow: bool = False
    """Set by the router: it had no vote, being a shadow agent's or too late."""

    def __init__(self, **fields: Any) -> None:
        if fields.get("probabilities") is not None:
            fields = _with_distribution(fields)
        if fields.get("confidence") is None:
            fields["source"] = "unstated"
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(
                f"Bad Response ({explain(error)}). It takes an agent's name, its answer as text, "
                "and a confidence from 0 to 1 or None."
            ) from None


def _with_distribution(fields: dict[str, Any]) -> dict[str, Any]:
    """A distribution supplies the answer and the confidence, where those are left out."""
    try:
        chances = {str(label): chance for label, chance in _DISTRIBUTION(fields["probabilities"]).items()}
    except ValidationError:
        chances = {}
    # Each may have been rounded up, to two places.
    if not 0 < sum(chances.values()) <= 1.01 + 0.005 * sum(map(bool, chances.values())):
        raise InputError(
            "Bad Response. Its probabilities must map labels to numbers from 0 to 1, not all 0, which add up "
            'to at most 1, as in {"spam": 0.9, "ham": 0.1}.'
        )
    answer = fields.get("answer", max(chances, key=chances.__getitem__))
    if fields.get("confidence") is None:
        fields = {"source": "distribution", **fields, "confidence": chances.get(str(answer))}
    return fields | {"answer": answer, "probabilities": chances}


class Failure(Usage):
    """Why an agent has no vote. A failure is not a wrong answer, and teaches nothing."""

    agent: str
    error: str
    """Free of secrets."""
    cause: Cause = "error"
    cut_off: str | None = None
    """The text so far, if the reply ran into `max_tokens`."""


class Judgement(Usage):
    """What one judge made of a task's answers, and what that took."""

    judge: str
    grades: dict[str, float]
    """These go by the agent that gave the answer."""


def voters(responses: Sequence[Response]) -> list[Response]:
    return [one for one in responses if not one.shadow]


def summed_usage(results: Sequence[Usage]) -> dict[str, Any]:
    """A sum is unknown if a response's share is. A failed call that reports none is taken to be free."""
    totals = {}
    for name in ("cost", "input_tokens", "output_tokens"):
        shares = [getattr(one, name) for one in results if not isinstance(one, Failure) or getattr(one, name)]
        totals[name] = None if None in shares else sum(shares)
    return totals


class RecordField(BaseModel):
    """One field of a record that was merged field by field."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: tuple[str | int, ...]
    value: Any
    probability: float
    """That `value` is right."""
    agents: list[str]
    """Those that gave it."""
    doubtful: bool = False
    """More likely to be wrong than `max_error` allows."""


def number_value(answer: str) -> int | float:
    number = Fraction(answer)
    return int(number) if number.denominator == 1 else float(number)


_PARSERS: dict[str, Callable[[str], Any]] = {"json": json.loads, "number": number_value}
"""A decision that was read back from JSON has no parser, and knows only the name of its kind."""


class ValueParser:
    """Holds what parses a decision's value. Decisions compare and pickle alike with it and without."""

    def __init__(self, parse: Callable[[str], Any] | None = None) -> None:
        self.parse = parse

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ValueParser)

    def __deepcopy__(self, memo: object) -> "ValueParser":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickle.dumps(self.parse)
        except (pickle.PicklingError, AttributeError):  # Its class was made inside a function.
            return ValueParser, ()
        return ValueParser, (self.parse,)


FROM_THE_STORE = {"task", "time", "reason", "runner_up", "not_asked"}


class Decision(Usage):
    """The pool's answer to one task. Cost and tokens are summed over the agents and the judges."""

    id: str
    answer: str
    text: str
    """The winner's whole reply, without its statement of confidence."""
    agent: str
    probability: float
    """That `answer` is right."""
    probabilities: dict[str, float] = Field(default_factory=dict)
    """Under `choices`, each label has one. They add up to 1, and that of `answer` is `probability`."""
    evidence: int
    """How many outcomes stand behind `probability`."""
    abstained: bool = False
    verified: bool = False
    """A verifier passed `answer`."""
    audit: bool = False
    """Drawn for checking under `Router(audit=...)`."""
    explored: bool = False
    """The reply was shown to learn about its agent, though another scored higher."""
    kind: str
    scope: str
    key: str | None = None
    responses: list[Response]
    failures: list[Failure] = Field(default_factory=list)
    judgements: list[Judgement] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    fields: list[RecordField] = Field(default_factory=list)
    """Under `per_field`. `agent` is then whoever gave most of them."""
    task: str | None = None
    """This and the rest are set in a decision from the store. The task is, if its text was kept."""
    time: str | None = None
    """When it was made, in ISO 8601 and UTC."""
    reason: str | None = None
    """Why this answer won."""
    runner_up: str | None = None
    """The agent whose other answer came closest."""
    not_asked: dict[str, str] = Field(default_factory=dict)
    """By agent, why."""
    _parser: ValueParser = ValueParser()

    @property
    def value(self) -> Any:
        """The answer, parsed: an instance of the schema's class, plain JSON data, a number, or else text."""
        if self._parser.parse:
            return self._parser.parse(self.answer)
        with suppress(ValueError):  # A user's kind may have one of these names.
            return _PARSERS.get(self.kind, str)(self.answer)
        return self.answer

    def parsed_by(self, parse: Callable[[str], Any]) -> Self:
        self._parser = ValueParser(parse)
        return self

    @property
    def winner(self) -> Response:
        return next(response for response in self.responses if response.agent == self.agent)
