"""A kind for a turn in which an agent may give a final answer or call tools."""

from collections.abc import Sequence
from typing import Any

from margin_agents.answers.comparison.agreement import Grouper, grouper
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.kinds.text import Open
from margin_agents.records import Response


class AnswerOrCalls(Kind):
    """Make one for each turn."""

    def __init__(self, final: Kind) -> None:
        self.final, self.called = final, False
        self.name, self.slow, self.instructions = final.name, final.slow, final.instructions

    def prompt_names(self) -> tuple[str, str]:
        """The usual prompts for JSON forbid all else, and so tool calls too."""
        answer, confidence = self.final.prompt_names()
        return {"json": "chat_json", "schema": "chat_schema"}.get(answer, answer), confidence

    def split(self, reply: str) -> tuple[str, float | None]:
        return self.final.split(reply)

    def read(self, text: str) -> str | None:
        return self.final.read(text)

    def read_calls(self, tool_calls: Sequence[dict[str, Any]]) -> str:
        self.called = True
        return Open().read_calls(tool_calls)

    def options(self) -> dict[str, Any]:
        return self.final.options()


def answered_as(kind: Kind) -> Kind:
    """The kind that a decision is stored and graded as.

    Once any agent calls a tool, that is `open`, so that no arguments are stored and no truth about the
    final answer is held against a step on the way to it.
    """
    if not isinstance(kind, AnswerOrCalls):
        return kind
    return Open() if kind.called else kind.final


@grouper.register
def _finals_apart_from_calls(kind: AnswerOrCalls, task: str) -> Grouper:
    group_finals, group_calls = grouper(kind.final, task), grouper(Open(), task)

    def group(responses: Sequence[Response]) -> list[int]:
        finals = [response for response in responses if not response.tool_calls]
        of_finals = iter(group_finals(finals) if finals else ())
        of_calls = iter(group_calls([response for response in responses if response.tool_calls]))
        return [-1 - next(of_calls) if response.tool_calls else next(of_finals) for response in responses]

    return group
