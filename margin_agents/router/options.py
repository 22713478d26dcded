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
    """docs/api.md describes them. The store and the calibrator check more of their own."""

    store: Annotated[
        StrPath | None,
        Field(None, description="A file or a postgresql:// URL. Default: a file in your data folder."),
    ]
    scope: Annotated[Label | None, Field(None, description="A name for work that is learned separately.")]
    explore: Annotated[
        bool, Field(True, description="Now and then show a reply that may be better, to learn of its agent.")
    ]
    deadline: Annotated[
        _Deadline, Field(None, description="Decide with whoever has answered after so many seconds.")
    ]
    budget: Annotated[
        _Budget | None,
        Field(
            None, examples=["'20/month'"], description="The most to spend, in dollars: 20/month, or 1/day."
        ),
    ]
    verifier: Annotated[_Verifier, Field(None)]
    judges: Annotated[_Judges, Field(())]
    seed: Annotated[int | None, Field(None, description="Makes samples and draws repeatable.")]
    concurrency: Annotated[int, Field(16, gt=0, description="The most model calls in flight.")]
    prompts: Annotated[StrPath | None, Field(None)]
    store_text: Annotated[bool, Field(False, description="Also store tasks and whole replies.")]
    examples: Annotated[
        int | None,
        Field(
            None, ge=0, le=32, description="Show the models so many similar tasks with their verified labels."
        ),
    ]
    embed: Annotated[Embed | None, Field(None, examples=["a function from a list of texts to their vectors"])]
    alpha: Annotated[float | None, Field(None)]
    bands: Annotated[int | None, Field(None)]
    shrinkage: Annotated[float | None, Field(None)]


@strictly
class DecideOptions(TypedDict, total=False):
    """What both `ask` and `decide` take. A kind checks its own options."""

    kind: SkipValidation[str | Kind]
    choices: SkipValidation[Sequence[object] | Mapping[str, str] | None]
    ordered: bool | None
    multiple: bool | None
    schema: SkipValidation[dict[str, Any] | type | None]
    compare: SkipValidation[Sequence[str] | None]
    per_field: bool | None
    scope: Label | None
    key: Label | None
    user: Label | None
    verifier: _Verifier
    judges: _Judges | None


class AskOptions(DecideOptions, total=False):
    params: Mapping[str, Any] | None
    deadline: _Deadline
    listener: Listener | None
    """Internal: the chat front doors stream through it."""
    row: SkipValidation[FileTask | None]
    """Internal: `run` says here what it knows of the task."""
    asked: Any
    """Internal: the task is one of several questions, and this `Asked` says which."""
    decision_id: str | None
    """Internal: feedback on that request finds the decision by it."""
