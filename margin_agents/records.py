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
"""This is one chat message, in OpenAI's shape."""
INSTRUCTING = ("system", "developer")
"""Messages with these roles instruct the model, and are no turn of the conversation."""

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
"""The keys that `run` makes up for rows without an id begin with this."""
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
    """Give the text of the last user message, which is what a verifier or a kind is told of the task."""
    return next((text_of(message) for message in reversed(messages) if message["role"] == "user"), "")


def explain(error: ValidationError) -> str:
    """Say what pydantic refused, without echoing the values, which may be secret."""
    return "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())


class Usage(BaseModel):
    """What some model calls took. `None` means unknown, which is not the same as zero."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    cost: float | None = None
    """The calls cost this many dollars. It is `None` if a price is unknown."""
    input_tokens: int | None = None
    """The models read this many tokens. It is `None` if one of them didn't say."""
    output_tokens: int | None = None
    """The models wrote this many tokens. It is `None` if one of them didn't say."""
    seconds: float | None = None
    """It took this many seconds, if it was timed."""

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
    """A response is one agent's answer. To make one for `Router.decide`, give `agent` and `answer`.

    The router fills in `calibrated`, `weight`, `grade` and `shadow`.
    """

    agent: str = Field(min_length=1)
    """This is the name under which the agent's trust is kept."""
    answer: str = Field(coerce_numbers_to_str=True)
    """This is the answer alone, as text."""
    confidence: Probability | None = None
    """The agent is this sure, from 0 to 1. It is `None` if the agent didn't say."""
    probabilities: dict[str, Probability] | None = None
    """Under `choices`, this is the agent's whole distribution. A label that it leaves out has 0. If you give
    it, you can leave out `answer` and `confidence`.
    """
    source: Source = "verbalized"
    """The confidence is `verbalized`, `consistency`, `logprob`, `distribution` or `unstated`."""
    version: str | None = None
    """This is the agent's version. Each version earns its own trust."""
    text: str | None = None
    """This is the whole reply, without its reasoning or its statement of confidence."""
    tool_calls: list[dict[str, Any]] = Field(default_factory=list)
    """These are the reply's tool calls, in OpenAI's shape."""
    samples: list[str | None] = Field(default_factory=list)
    """If the agent was sampled, this has each sample's answer, or `None` where it had none."""
    calibrated: Probability | None = None
    """This is the confidence after it was corrected by the agent's record."""
    weight: float | None = None
    """The answer counted for this much in the vote. A stored decision's `reason` gives the unit."""
    grade: Probability | None = None
    """A verifier or, in a stored decision, feedback gave the answer this grade, from 0 to 1."""
    shadow: bool = False
    """The answer had no vote, because it came from a shadow agent or came too late."""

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
    """A failure says why an agent has no vote. It is not a wrong answer, and teaches nothing."""

    agent: str
    """This is the agent's name."""
    error: str
    """This is the error's message, with any API key removed."""
    cause: Cause = "error"
    """This is one word for what went wrong, such as `timeout`. See docs/models.md#failures."""
    cut_off: str | None = None
    """If the reply ran into `max_tokens`, this is its text so far."""


class Judgement(Usage):
    """A judgement is what one judge made of a task's answers, and what that cost."""

    judge: str
    """This is the judge's name."""
    grades: dict[str, float]
    """This maps each agent whose answer was judged to a grade from 0 to 1."""


def voters(responses: Sequence[Response]) -> list[Response]:
    return [response for response in responses if not response.shadow]


def summed_usage(results: Sequence[Usage]) -> dict[str, Any]:
    """A sum is unknown if a response's share is. A failed call that reports none is taken to be free."""
    totals = {}
    for name in ("cost", "input_tokens", "output_tokens"):
        counted = (call for call in results if not isinstance(call, Failure) or getattr(call, name))
        shares = [getattr(call, name) for call in counted]
        totals[name] = None if None in shares else sum(shares)
    return totals


class RecordField(BaseModel):
    """This is one field of a record that was merged under `per_field`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: tuple[str | int, ...]
    """These keys and indexes lead to the field, as in `("lines", 0, "quantity")`."""
    value: Any
    """This value won the field's vote."""
    probability: float
    """The value is right with this probability."""
    agents: list[str]
    """These agents gave the value."""
    doubtful: bool = False
    """The value is more likely to be wrong than `max_error` allows."""


def number_value(answer: str) -> int | float:
    number = Fraction(answer)
    return int(number) if number.denominator == 1 else float(number)


_PARSERS: dict[str, Callable[[str], Any]] = {"json": json.loads, "number": number_value}
"""A decision that was read back from JSON has no parser, and knows only the name of its kind."""


class ValueParser:
    """This holds what parses a decision's value. Decisions compare and pickle alike with it and without."""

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
    """A decision is the pool's answer to one task. Its cost and tokens cover all agents and judges."""

    id: str
    """Give this to `Router.feedback` when you learn the outcome."""
    answer: str
    """This is the winning answer, as text."""
    text: str
    """This is the winner's whole reply, without its statement of confidence."""
    agent: str
    """This agent gave the answer. It is `"(student)"` for a label that no agent gave, and for a merged record
    it is the agent that gave most of the fields.
    """
    probability: float
    """The answer is right with this probability."""
    probabilities: dict[str, float] = Field(default_factory=dict)
    """Under `choices`, each label has one, unless the task also offers tools. They add up to 1, and that of
    `answer` is `probability`.
    """
    evidence: int
    """People and verifiers have given the scope this many outcomes. Under about 50, the probability is mostly
    a guess.
    """
    abstained: bool = False
    """The pool was not sure enough for `max_error`. `answer` is still its best one."""
    verified: bool = False
    """A verifier passed the answer."""
    audit: bool = False
    """The decision was drawn for checking under `audit`, so you should grade it."""
    explored: bool = False
    """The reply was shown in order to learn about its agent, though another scored higher."""
    kind: str
    """This is the name of the kind of answer."""
    scope: str
    """Feedback on the decision teaches this scope."""
    key: str | None = None
    """This is the key that you gave the task, if any."""
    responses: list[Response]
    """These are all the agents' answers."""
    failures: list[Failure] = Field(default_factory=list)
    """Each agent that has no vote is listed here, with the cause."""
    judgements: list[Judgement] = Field(default_factory=list)
    """Each judge that was asked is listed here, with its grades."""
    warnings: list[str] = Field(default_factory=list)
    """These are faults that didn't stop the decision, such as a verifier's exception."""
    fields: list[RecordField] = Field(default_factory=list)
    """Under `per_field` or `multiple`, each field or label is listed here with its probability."""
    task: str | None = None
    """In a decision from the store, this is the last user message, if its text was kept."""
    time: str | None = None
    """In a decision from the store, this is when it was made, in ISO 8601 and UTC."""
    reason: str | None = None
    """In a decision from the store, this says why the answer won."""
    runner_up: str | None = None
    """In a decision from the store, this is the agent whose different answer came closest."""
    not_asked: dict[str, str] = Field(default_factory=dict)
    """In a decision from the store, this maps each agent that wasn't asked to the reason."""
    _parser: ValueParser = ValueParser()

    @property
    def value(self) -> Any:
        """This is the answer parsed: a number, JSON data, an instance of the schema's class, or text."""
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
        """This is the response of the agent that won."""
        return next(response for response in self.responses if response.agent == self.agent)
