"""A kind for a turn in which an agent may give a final answer or call tools."""

from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.calls import ByArguments, Calls
from margin_agents.answers.comparison.evidence import Candidate, FieldChances, Likeness, Vote
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.kinds.text import Open
from margin_agents.answers.schema.toolbox import Compare, Toolbox
from margin_agents.errors import InputError
from margin_agents.records import Response


def with_tools(kind: Kind, params: Mapping[str, Any], compare: Compare | None = None) -> Kind:
    """Let agents call the tools that `params` offer, unless the kind has its own way of reading calls."""
    tools = params.get("tools")
    if not (tools and isinstance(tools, list | tuple)):
        if compare:
            raise InputError("compare= names arguments of tools. Offer those tools, or leave it out.")
        return kind
    if params.get("tool_choice") == "none" or kind.judges_calls():
        return kind
    return AnswerOrCalls(kind, Toolbox.of(tools, compare))


class AnswerOrCalls(Kind):
    def __init__(self, final: Kind, toolbox: Toolbox) -> None:
        self.final, self.toolbox = final, toolbox
        self.name, self.slow, self.instructions = final.name, final.slow, final.instructions
        self.can_stream, self.structured, self.short = final.can_stream, final.structured, final.short

    def prompt_names(self) -> tuple[str, str]:
        """The usual prompts for JSON forbid all else, and so tool calls too."""
        answer, confidence = self.final.prompt_names()
        return {"json": "chat_json", "schema": "chat_schema"}.get(answer, answer), confidence

    def split(self, reply: str) -> tuple[str, float | None]:
        return self.final.split(reply)

    def own_part(self, reply: str, task: str) -> str:
        return self.final.own_part(reply, task)

    def read(self, text: str) -> str | None:
        return self.final.read(text)

    def why_unread(self, text: str) -> str:
        return self.final.why_unread(text)

    def read_calls(self, tool_calls: Sequence[dict[str, Any]]) -> str:
        return Open().read_calls(tool_calls)

    def options(self) -> dict[str, Any]:
        return self.final.options()

    def comparison(self, task: str | None) -> Comparison:
        return _Turn(self, task)

    def stored_as(self) -> Kind:
        return self.final

    def storable(self, response: Response) -> Response:
        answer = "(a tool call)" if response.tool_calls else response.answer
        return response.model_copy(update={"answer": answer, "samples": []})


class _Turn(Comparison):
    """Unless a voter calls a tool, the final answers are compared just as they would be without tools.

    Once one does, the decision's kind is `Calls`. Then no arguments are stored, and no truth about the final
    answer is held against a step toward it.
    """

    def __init__(self, turn: AnswerOrCalls, task: str | None) -> None:
        super().__init__(turn.final, task)
        self._finals = turn.final.comparison(task)
        self._calls = ByArguments(Calls(*turn.toolbox, remarks={}), self._finals)

    def _of(self, responses: Sequence[Response]) -> Comparison:
        return self._calls if any(response.tool_calls for response in responses) else self._finals

    def group(self, responses: Sequence[Response]) -> list[int]:
        return self._of(responses).group(responses)

    def fault(self, response: Response) -> str | None:
        return self._of([response]).fault(response)

    def is_exclusive(self, responses: Sequence[Response]) -> bool:
        return self._of(responses).is_exclusive(responses)

    def likenesses(self, responses: Sequence[Response], groups: Sequence[int]) -> Mapping[str, Likeness]:
        return self._of(responses).likenesses(responses, groups)

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        # This is settled here, so that a call which comes too late to vote can't change the decision's kind.
        self._voted_by = self._of(responses)
        votes = self._voted_by.evidence(responses)
        self.kind = self._voted_by.kind
        return votes

    def candidates(
        self, responses: Sequence[Response], ranked: Sequence[Candidate], trust: Sequence[float]
    ) -> list[Candidate]:
        return self._voted_by.candidates(responses, ranked, trust)

    def details(
        self, chosen: Candidate, winner: Response, votes: Sequence[Vote], fields: FieldChances | None
    ) -> dict[str, Any]:
        return self._voted_by.details(chosen, winner, votes, fields)
