"""What is asked of an agent, and the one signature that a call and each of its wrappers have."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from margin_agents.answers import Kind
from margin_agents.answers.kinds.text import spelling
from margin_agents.pool.agent import Agent
from margin_agents.pool.questions import Asked
from margin_agents.records import Failure, Message, Response, text_of

if TYPE_CHECKING:
    from margin_agents.pool.meter import Meter

OnText = Callable[[str], object]


class Solved(NamedTuple):
    """This is a task with its verified answer, which a prompt shows as a worked example."""

    task: str
    answer: str


def examples_for(task: str, similar: Iterable[Solved], count: int) -> list[Solved]:
    """Take the first of the `similar` tasks. One that has the same words would give the truth away."""
    words = spelling(task)
    others = {own: solved for solved in similar if (own := spelling(solved.task)) != words}
    return list(others.values())[:count]


@dataclass(frozen=True)
class Request:
    """A request is what the caller asks, the same for every agent."""

    messages: list[Message]
    """These are the caller's own, before any instruction of ours is added."""
    kind: Kind
    params: Mapping[str, Any] = field(default_factory=dict)
    """These are OpenAI-style parameters, such as temperature, max_tokens, stop and tools."""
    seed: int | None = None
    """It seeds the consistency samples, each differently."""
    stop_early: bool = False
    """Consistency sampling stops once more samples can't change the answer."""
    examples: Sequence[Solved] = ()
    """The most similar comes first."""
    answers: Mapping[str, Response] = field(default_factory=dict)
    """These agents have answered it before, and aren't called."""
    asked: Asked | None = None
    """This is the request as a decision model takes it."""

    @property
    def given_text(self) -> str:
        """The text that a reply may quote can also stand in an earlier message, or in a tool's result."""
        return "\n".join(text_of(message) for message in self.messages if message["role"] != "assistant")

    def with_examples(self, examples: Sequence[Solved]) -> Request:
        """The models must see a stored label under the name that they know."""
        shown = {stored: label for label, stored in self.asked.stored_labels.items()} if self.asked else {}
        return replace(self, examples=[Solved(task, shown.get(label, label)) for task, label in examples])


@dataclass(frozen=True)
class Task:
    """A task is a request as one agent gets it. A wrapper that adds to it passes a copy on."""

    request: Request
    messages: list[Message]
    params: dict[str, Any]
    meter: Meter
    """It tells what the call has cost so far, which a call that is cancelled could not return."""
    wished_format: dict[str, Any] | None = None
    """This `response_format` helps, and is sent only where the model supports it."""
    is_probe: bool = False
    """It tries whether an agent that was down is back."""
    on_text: OnText | None = None
    """It gets each piece of the reply as it is written, from any thread. A back end may ignore it."""
    permit: Callable[[], Awaitable[bool]] | None = None
    """It says whether the agent may be asked once more."""
    width: int = 1
    """The queue has given it slots for so many requests at once."""
    deadline: float = math.inf
    """It is set, by `time.monotonic`, once the call has left the queue."""

    def seeded(self, seed: int | None) -> Task:
        return self if seed is None else replace(self, params={**self.params, "seed": seed})


Result = Response | Failure
Call = Callable[[Task, Agent], Awaitable[Result]]
