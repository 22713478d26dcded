"""A router's options. The config file, the commands and ChatMargin take theirs from here."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Annotated, Any, TypedDict

from margin_agents._util.allowance import Limit
from margin_agents._util.options import Option
from margin_agents._util.paths import StrPath
from margin_agents.answers import Kind
from margin_agents.learning.policy import Policy, check_positive
from margin_agents.router.inputs import check_explore, check_scope, check_seed, check_verifier

Grade = bool | float | None
Verifier = Callable[..., Grade | Awaitable[Grade]]
"""From a task, an answer and, if it names them, the `messages`, to a grade. `None` if it can't tell."""
Listener = Callable[[str, str], None]
"""Is given the id that the decision will have, and the next piece of its text."""

check_deadline = check_positive("deadline must be seconds above 0, such as 2.0")


class RouterOptions(Policy, total=False):
    """docs/api.md describes them. The pool, the store and the calibrator each check their own."""

    store: Annotated[
        StrPath | None, Option(help="A file or a postgresql:// URL. Default: a file in your data folder.")
    ]
    scope: Annotated[str | None, Option(None, check_scope, "A name for work that is learned separately.")]
    explore: Annotated[
        bool,
        Option(True, check_explore, "Now and then show a reply that may be better, to learn of its agent."),
    ]
    deadline: Annotated[
        float | None, Option(None, check_deadline, "Decide with whoever has answered after so many seconds.")
    ]
    budget: Annotated[
        str | None, Option(None, Limit.of, "The most to spend, in dollars: 20/month, or 1/day.")
    ]
    verifier: Annotated[Verifier | None, Option(None, check_verifier)]
    seed: Annotated[int | None, Option(None, check_seed, "Makes samples and draws repeatable.")]
    concurrency: Annotated[int, Option(16, help="The most model calls in flight.")]
    prompts: Annotated[StrPath | None, Option()]
    store_text: Annotated[bool, Option(False, help="Also store tasks and whole replies.")]
    alpha: Annotated[float | None, Option()]
    bands: Annotated[int | None, Option()]
    shrinkage: Annotated[float | None, Option()]


class DecideOptions(TypedDict, total=False):
    """What both `ask` and `decide` take."""

    kind: str | Kind
    choices: Sequence[object] | Mapping[str, str] | None
    schema: dict[str, Any] | type | None
    compare: Sequence[str] | None
    per_field: bool | None
    scope: str | None
    key: str | None
    verifier: Verifier | None


class AskOptions(DecideOptions, total=False):
    params: Mapping[str, Any] | None
    deadline: float | None
    listener: Listener | None
    """Internal: the chat front doors stream through it."""
    digest: str | None
    """Internal: `run` knows its decisions again by it."""
