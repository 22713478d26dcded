"""A router's options. The config file, the commands and ChatMargin take theirs from here."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field, SkipValidation
from typing_extensions import TypedDict

from margin_agents._util.allowance import Limit
from margin_agents._util.options import Label, strictly
from margin_agents._util.paths import StrPath
from margin_agents.answers import Kind
from margin_agents.learning.policy import Policy
from margin_agents.learning.student.index import Embed
from margin_agents.router.file_task import FileTask

Grade = bool | float | None
Verifier = Callable[..., Grade | Awaitable[Grade]]
"""From a task, an answer and, if it names them, the `messages`, to a grade. `None` if it can't tell."""
Listener = Callable[[str, str], None]
"""Is given the id that the decision will have, and the next piece of its text."""

_Deadline = Annotated[float | None, Field(gt=0, examples=["2.0 seconds"])]
_Verifier = Annotated[Verifier | None, Field(examples=["a function from the task and an answer to a grade"])]
_Judges = Annotated[Sequence[Any], Field(examples=["['openai/gpt-4o-mini']"])]
_Budget = Annotated[str, AfterValidator(lambda budget: Limit.of(budget) and budget)]


class RouterOptions(Policy, total=False):
    """These are a router's options. The store and the calibrator check more of their own."""

    store: Annotated[
        StrPath | None,
        Field(None, description="A file or a postgresql:// URL. Default: a file in your data folder."),
    ]
    """This SQLite file or `postgresql://` URL keeps what is learned. The default is `$MARGIN_AGENTS_STORE`,
    or else memory. See docs/store.md.
    """
    scope: Annotated[Label | None, Field(None, description="A name for work that is learned separately.")]
    """This names work that is learned separately. The default is the name of the task's kind."""
    explore: Annotated[
        bool, Field(True, description="Now and then show a reply that may be better, to learn of its agent.")
    ]
    """Now and then the pool shows a reply that may be better, to learn about its agent. See
    docs/method.md#exploring.
    """
    deadline: Annotated[
        _Deadline, Field(None, description="Decide with whoever has answered after so many seconds.")
    ]
    """After this many seconds, the pool decides with the answers that it has."""
    budget: Annotated[
        _Budget | None,
        Field(
            None, examples=["'20/month'"], description="The most to spend, in dollars: 20/month, or 1/day."
        ),
    ]
    """This is the most to spend, in dollars, as in `"20/month"` or `"1/day"`. See docs/cost.md#a-budget."""
    verifier: Annotated[_Verifier, Field(None)]
    """This function grades each answer, and a pass outranks the vote. See docs/feedback.md#verifiers."""
    judges: Annotated[_Judges, Field(())]
    """These functions or models grade answers, and tip a close vote. See docs/feedback.md#judges."""
    seed: Annotated[int | None, Field(None, description="Makes samples and draws repeatable.")]
    """A seed makes samples and random draws repeatable."""
    concurrency: Annotated[int, Field(16, gt=0, description="The most model calls in flight.")]
    """At most this many model calls are in flight at once."""
    prompts: Annotated[StrPath | None, Field(None)]
    """The files in this folder replace the prompts of the same name. See docs/answers.md#prompts."""
    store_text: Annotated[bool, Field(False, description="Also store tasks and whole replies.")]
    """The store also keeps conversations and whole replies. See docs/privacy.md."""
    examples: Annotated[
        int | None,
        Field(
            None, ge=0, le=32, description="Show the models so many similar tasks with their verified labels."
        ),
    ]
    """Under `choices`, the models are shown this many similar tasks with their verified labels, up to 32. It
    needs `store_text`. See docs/labels.md#examples-in-the-prompt.
    """
    embed: Annotated[Embed | None, Field(None, examples=["a function from a list of texts to their vectors"])]
    """This function turns a list of texts into vectors, by which the student finds similar tasks. See
    docs/labels.md#the-student.
    """
    alpha: Annotated[float | None, Field(None)]
    """Calibration's averages move at this rate. A new scope takes 0.04 by default, and a scope keeps the
    value that it began with. See docs/method.md#calibration.
    """
    bands: Annotated[int | None, Field(None)]
    """Calibration splits confidence into this many bands. A new scope takes 3 by default."""
    shrinkage: Annotated[float | None, Field(None)]
    """After this many outcomes, a band's own record counts as much as the agent's overall one. A new scope
    takes 100 by default.
    """


@strictly
class DecideOptions(TypedDict, total=False):
    """Both `ask` and `decide` take these options. A kind checks its own."""

    kind: SkipValidation[str | Kind]
    """This says how answers are read and compared. It is a name or an instance of `Kind`. The default is
    `"text"`, unless `choices` or `schema` implies another. See docs/answers.md.
    """
    choices: SkipValidation[Sequence[object] | Mapping[str, str] | None]
    """The answer is one of these labels. Give a list, or a dict from each label to its meaning."""
    ordered: bool | None
    """The labels are the levels of a rating, from lowest to highest."""
    multiple: bool | None
    """The answer may have any number of the labels."""
    schema: SkipValidation[dict[str, Any] | type | None]
    """The answer is a record that fits this JSON Schema or pydantic class."""
    compare: SkipValidation[Sequence[str] | None]
    """Only these fields of a record count, as in `["total", "lines.quantity"]`."""
    per_field: bool | None
    """The pool votes on each field of a record, and merges the winners."""
    scope: Label | None
    """This replaces the router's scope for one task."""
    key: Label | None
    """This is your own name for the decision, by which feedback can find it. A key, a scope and a user may
    each have 500 printable characters.
    """
    user: Label | None
    """This says whose task it is, so that `forget` can erase it."""
    verifier: _Verifier
    """This replaces the router's verifier for one task."""
    judges: _Judges | None
    """These replace the router's judges for one task."""


class AskOptions(DecideOptions, total=False):
    params: Mapping[str, Any] | None
    """These model parameters go to every agent, as in `{"max_tokens": 200}`. A `user` among them goes to the
    models, and is also the task's user if you name no other.
    """
    deadline: _Deadline
    """This replaces the router's deadline for one task."""
    listener: Listener | None
    """Internal: the chat front doors stream through it."""
    row: SkipValidation[FileTask | None]
    """Internal: `run` says here what it knows of the task."""
    asked: Any
    """Internal: the task is one of several questions, and this `Asked` says which."""
    decision_id: str | None
    """Internal: feedback on that request finds the decision by it."""
