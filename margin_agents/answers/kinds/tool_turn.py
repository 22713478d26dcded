"""A kind for a turn in which an agent may give a final answer or call tools."""

from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents.answers.comparison.base import Comparison
from margin_agents.answers.comparison.evidence import Candidate, FieldChances, Likeness, Vote
from margin_agents.answers.comparison.likeness import ByLikeness
from margin_agents.answers.comparison.terms import Content
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.kinds.text import Open
from margin_agents.records import Response


class AnswerOrCalls(Kind):
    """Make one for each turn, since it notes whether any agent has called a tool."""

    def __init__(self, final: Kind) -> None:
        self.final, self.called = final, False
        self.name, self.slow, self.instructions = final.name, final.slow, final.instructions
        self.can_stream, self.structured = final.can_stream, final.structured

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

    def comparison(self, task: str | None) -> Comparison:
        return _Turn(self, task)

    def stored_as(self) -> Kind:
        """Once any agent calls a tool, the turn is `open`.

        Then no arguments are stored, and no truth about the final answer is held against a step toward it.
        """
        return Open() if self.called else self.final

    def storable(self, response: Response) -> Response:
        answer = "(a tool call)" if response.tool_calls else response.answer
        return response.model_copy(update={"answer": answer, "samples": []})


class _FinalsBesideCalls(ByLikeness):
    """A call agrees only with the same call, and final answers agree as their kind says."""

    def __init__(self, finals: Comparison) -> None:
        super().__init__(Open(), finals.task)
        self._finals = finals

    def group(self, responses: Sequence[Response]) -> list[int]:
        finals = [response for response in responses if not response.tool_calls]
        of_finals = iter(self._finals.group(finals) if finals else ())
        of_calls = iter(super().group([response for response in responses if response.tool_calls]))
        return [-1 - next(of_calls) if response.tool_calls else next(of_finals) for response in responses]

    def content(self, response: Response) -> Content | None:
        return self._finals.content(response)

    def fault(self, response: Response) -> str | None:
        return None if response.tool_calls else self._finals.fault(response)


class _Turn(Comparison):
    """Until a tool is called, the final answers are compared just as they would be without tools."""

    def __init__(self, turn: AnswerOrCalls, task: str | None) -> None:
        super().__init__(turn.final, task)
        self._turn = turn
        self._finals = self._voted_by = turn.final.comparison(task)
        self._mixed = _FinalsBesideCalls(self._finals)

    def group(self, responses: Sequence[Response]) -> list[int]:
        return self._mixed.group(responses)

    def fault(self, response: Response) -> str | None:
        return self._mixed.fault(response)

    def likenesses(self, responses: Sequence[Response], groups: Sequence[int]) -> Mapping[str, Likeness]:
        return (self._mixed if self._turn.called else self._finals).likenesses(responses, groups)

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        # This is settled here, so that a call which comes too late to vote can't change the decision's kind.
        self._voted_by = self._mixed if self._turn.called else self._finals
        self.kind = self._voted_by.kind
        return self._voted_by.evidence(responses)

    def candidates(
        self, responses: Sequence[Response], ranked: Sequence[Candidate], trust: Sequence[float]
    ) -> list[Candidate]:
        return self._voted_by.candidates(responses, ranked, trust)

    def details(
        self, chosen: Candidate, winner: Response, votes: Sequence[Vote], fields: FieldChances | None
    ) -> dict[str, Any]:
        return self._voted_by.details(chosen, winner, votes, fields)
