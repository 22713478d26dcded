"""The protocol that says how an answer is asked for, found and compared."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from margin_agents.answers.comparison.base import ByGroups, Comparison
from margin_agents.answers.comparison.likeness import ByLikeness
from margin_agents.answers.parsing.confidence import split_labelled, split_prose, without_started_statement
from margin_agents.records import Response


class Kind:
    """A kind says how an answer is asked for, found in a reply, and compared with others.

    Subclass it, give it a `name`, and override what differs. See docs/extending.md#a-kind.
    """

    name: str
    """This names the kind, its default scope and its prompt file."""
    short = True
    """Answers are short enough to store. If not, the store keeps only which of them agreed."""
    exclusive = True
    """Two different answers can't both be right."""
    slow = False
    """`same` or `group` takes long, so it is called off the event loop."""
    instructions = ""
    """The models are told this. If it is empty, they get the prompt file `<name>.txt`."""
    can_stream = False
    """A reply is its own answer, so it can be shown while it is written."""
    structured = False
    """An answer is a JSON document, so a table holds it as data and a reviewer gets a form."""
    parse_value: Callable[[str], Any] = str
    """This makes `Decision.value`. It is no method, so that a decision pickles without its kind."""

    def prompt_names(self) -> tuple[str, str]:
        """Name the prompt files that ask for the answer and for the confidence."""
        return self.name, "confidence"

    def response_format(self, *, verbalized: bool) -> dict[str, Any] | None:
        """Return the OpenAI `response_format` to send to models that support one."""
        return None

    def split(self, reply: str) -> tuple[str, float | None]:
        """Part a reply into its text and the confidence that it states."""
        return split_labelled(reply) if self.short else split_prose(reply)

    def own_part(self, reply: str, task: str) -> str:
        """Leave out what can't hold the model's own answer. The caller still gets the whole text."""
        return reply

    def trim_cut_off(self, reply: str) -> str:
        """Take what we asked for, and the caller didn't, out of a reply that broke off."""
        return without_started_statement(reply)

    def read(self, text: str) -> str | None:
        """Return the answer in a reply, or `None`. The reasoning and the confidence are already gone."""
        return text.strip() or None

    def why_unread(self, text: str) -> str:
        """Say what is wrong with a text in which `read` found no answer, for the model and the caller."""
        return ""

    def follow_up(self, reply: str) -> str | None:
        """Return what to tell a model whose reply had no answer, if not only that it couldn't be read."""
        return None

    def read_calls(self, tool_calls: Sequence[dict[str, Any]]) -> str | None:
        """Turn a reply's tool calls into an answer, for kinds that vote on them."""
        return None

    def judges_calls(self) -> bool:
        """Say whether the kind has its own rules for tool calls. If not, they go by the tools on offer."""
        return type(self).read_calls is not Kind.read_calls

    def clean(self, answer: object) -> str:
        """Bring a truth, or an answer gathered elsewhere, into the form that `read` returns.

        Raises `InputError` if it can't be an answer of this kind.
        """
        return str(answer).strip()

    def clean_truth(self, truth: object) -> str:
        """Clean a truth, for kinds that ask more or less of it than of an answer."""
        return self.clean(truth)

    def takes(self, truth: object) -> bool:
        """Say whether stored answers can be graded by this sort of truth."""
        return self.short and self.exclusive

    @staticmethod
    def cell_reader(column: Sequence[object], delimiter: str) -> Callable[[object], object]:
        """Make what respells a cell for `clean_truth`, where only its column tells what it means."""
        return lambda cell: cell

    def same(self, first: str, second: str) -> bool:
        """Say whether two answers agree. By default they do if they are equal."""
        return first == second

    def group(self, responses: Sequence[Response], task: str) -> list[int]:
        """Number the responses so that those which agree share a number.

        Override `same` where you can. When a truth is graded later, `group` gets the task and the whole
        replies only if they were stored under `store_text`.
        """
        return grouped(partial(_remembered, self.same) if self.slow else self.same, responses)

    def comparison(self, task: str | None) -> Comparison:
        """Make what compares the answers to one task."""
        return ByGroups(self, task) if self.exclusive else ByLikeness(self, task)

    def stored_as(self) -> "Kind":
        """Return the kind under which a decision is stored and graded."""
        return self

    @property
    def known_as(self) -> str | None:
        """A router keeps a built-in kind under this name, if it has code of the caller's for grading."""
        return None

    def storable(self, response: Response) -> Response:
        """Return what may be stored of an answer that came without a vote."""
        return response

    def options(self) -> dict[str, Any]:
        """Return the plain data, such as `choices`, that another process needs to grade a truth."""
        return {}


@lru_cache(maxsize=256)
def _remembered(same: Callable[[str, str], bool], first: str, second: str) -> bool:
    """A cascade groups its answers again at each step, and a further reply should cost only its own pairs."""
    return same(first, second)


def grouped(same: Callable[[str, str], bool], responses: Sequence[Response]) -> list[int]:
    # Sorted, so that an equality which isn't transitive still doesn't depend on who replied first.
    leaders: list[str] = []
    numbers: dict[str, int] = {}
    for answer in sorted({response.answer for response in responses}):
        match = next((n for n, leader in enumerate(leaders) if same(leader, answer)), len(leaders))
        if match == len(leaders):
            leaders.append(answer)
        numbers[answer] = match
    return [numbers[response.answer] for response in responses]
