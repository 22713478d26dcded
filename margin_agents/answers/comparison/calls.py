"""Tool calls are compared by tool, and then argument by argument."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from margin_agents.answers.comparison.base import Comparison, with_answers
from margin_agents.answers.comparison.content import Content, Reader
from margin_agents.answers.comparison.evidence import Answers, Candidate, FieldChances, Grades, Likeness, Vote
from margin_agents.answers.comparison.fields.grading import Contradiction
from margin_agents.answers.comparison.free_text import (
    Parts,
    Wording,
    agreement_keys,
    most_typical_first,
    named_remarks,
    numbered,
    parts_of,
    wording_of,
)
from margin_agents.answers.comparison.likeness import ByLikeness
from margin_agents.answers.kinds.base import Kind
from margin_agents.answers.kinds.structured import plain_value, value_at
from margin_agents.answers.kinds.text import Open
from margin_agents.answers.schema.toolbox import Call, InvalidCallError, Toolbox
from margin_agents.errors import InputError
from margin_agents.records import Response

REWORDED = 0.4
"""One word can change what a command does, so likeness counts for this much of saying the same."""
CHECKSUM_DIGITS = 4
"""So few tell a call from its rivals, and are too few to work out a private argument from."""
_A_TRUTH = (
    'A tool turn\'s truth is the right call, as in {"name": "refund", "args": {...}}, or a list of calls.'
)


class Calls(Open):
    """A turn in which a tool was called is stored and graded as this kind, without its arguments."""

    def __init__(
        self,
        schemas: Mapping[str, Any],
        compare: Mapping[str, Sequence[str]],
        remarks: Mapping[str, Sequence[Sequence[str]]],
    ) -> None:
        """`remarks` has, by tool, the places of the arguments that didn't count in the vote."""
        self.toolbox, self.remarks = Toolbox(schemas, compare), remarks

    def options(self) -> dict[str, Any]:
        return {"tools": {**self.toolbox._asdict(), "remarks": self.remarks}}

    def comparison(self, task: str | None) -> Comparison:
        return ByArguments(self, Open().comparison(task))

    def takes(self, truth: object) -> bool:
        return bool(_stated_calls(truth))


class ByArguments(ByLikeness):
    """Compares calls with each other. Final answers beside them agree as their own comparison says.

    An invalid call is a vote that doesn't fit: it agrees with nobody, and any feedback grades it as wrong.
    """

    def __init__(self, kind: Calls, finals: Comparison) -> None:
        super().__init__(kind, finals.task)
        self._toolbox, self._remarks, self._finals = kind.toolbox, kind.remarks, finals
        self._checked: dict[str, list[Call] | str] = {}
        self._apart: dict[object, tuple[dict[str, Wording], list[Parts | None]]] = {}
        self._read = cache(Reader("").content)
        self._texts: dict[str, str] = {}

    def group(self, responses: Sequence[Response]) -> list[int]:
        finals = [response for response in responses if not response.tool_calls]
        parts = self._parts(responses)
        of_finals = iter(self._finals.group(finals) if finals else ())
        of_calls = iter(agreement_keys([own for own in parts if own], has_rivals=bool(finals)))
        return numbered(
            [
                next(of_calls) if own else (response.agent,) if response.tool_calls else next(of_finals)
                for response, own in zip(responses, parts, strict=True)
            ]
        )

    def is_exclusive(self, responses: Sequence[Response]) -> bool:
        """Calls that differ only in the wording of a query, say, can all be right."""
        parts = [own for own in self._parts(responses) if own]
        differ_in_wording = len({own.exact for own in parts}) == 1 and len({own.counted for own in parts}) > 1
        return super().is_exclusive(responses) and not differ_in_wording

    def likenesses(self, responses: Sequence[Response], groups: Sequence[int]) -> Mapping[str, Likeness]:
        parts = zip(responses, self._parts(responses), strict=True)
        only_calls = all(response.tool_calls for response in responses)
        self._texts = {response.answer: own.text for response, own in parts if own and only_calls}
        likenesses = dict(super().likenesses(responses, groups))
        group_of = {response.agent: group for response, group in zip(responses, groups, strict=True)}
        for agent, own in likenesses.items() if only_calls else ():
            shares = {
                other: share if group_of[other] == group_of[agent] else share * REWORDED
                for other, share in own.shares.items()
            }
            likenesses[agent] = own._replace(shares=shares)
        return likenesses

    def content(self, response: Response) -> Content | None:
        if not response.tool_calls:
            return self._finals.content(response)
        return self._read(self._texts[response.answer]) if response.answer in self._texts else None

    def _likeness(self, response: Response, shares: Mapping[str, float], content: Content | None) -> Likeness:
        if not response.tool_calls:
            return super()._likeness(response, shares, content)
        return Likeness(shares, calls_tools=True, faults=int(self.fault(response) is not None))

    def evidence(self, responses: Sequence[Response]) -> tuple[Vote, ...]:
        wordings, parts = self._taken_apart(responses)
        remarks = {name: sorted(own.remarks) for name, own in sorted(wordings.items()) if own.remarks}
        self.kind: Kind = Calls(*self._toolbox, remarks)
        votes = zip(super().evidence(responses), responses, parts, strict=True)
        return tuple(
            vote._replace(checksum=_checksum(own) if own else "", fits=bool(own or not response.tool_calls))
            for vote, response, own in votes
        )

    def fault(self, response: Response) -> str | None:
        if not response.tool_calls:
            return self._finals.fault(response)
        return calls if isinstance(calls := self._calls_in(response), str) else None

    def candidates(
        self, responses: Sequence[Response], ranked: Sequence[Candidate], trust: Sequence[float]
    ) -> list[Candidate]:
        """Without a valid reply, an invalid call is returned, so that the tool's error can put it right."""
        if any(self.fault(response) for response in responses if not response.tool_calls):
            return []
        given = with_answers(ranked, responses)
        valid = [candidate for candidate in given if not self.fault(responses[candidate.vote or 0])]
        parts = self._parts(responses)
        return most_typical_first(valid, self.group(responses), parts) or given

    def details(
        self, chosen: Candidate, winner: Response, votes: Sequence[Vote], fields: FieldChances | None
    ) -> dict[str, Any]:
        fault = self.fault(winner)
        warnings = [f"No agent made a valid call. In this one, {fault}."] if fault else []
        return super().details(chosen, winner, votes, fields) | {"warnings": warnings}

    def with_truth(self, earlier: Grades, answers: Answers, given: object) -> Grades:
        try:
            calls = [self._toolbox.checked(*call) for call in _stated_calls(given)]
        except InvalidCallError as error:
            raise InputError(f"The truth is no valid call: {error}. {_A_TRUTH}") from None
        if not calls:
            raise InputError(_A_TRUTH)
        wordings = {call.name: self._wording_of_truth(call.name, calls) for call in calls}
        checksum = _checksum(self._joined(calls, wordings))
        truth = f"a call of {', '.join(sorted(call.name for call in calls))} (checksum {checksum})"
        if earlier.truth not in (None, truth):
            raise Contradiction(f"its truth is on record as {earlier.truth}")
        known = {vote.agent: float(vote.checksum == checksum) for vote in answers.votes}
        return replace(earlier.with_known(known, answers.votes), truth=truth)

    def _wording_of_truth(self, name: str, calls: Sequence[Call]) -> Wording:
        """The vote's remarks are on record. One that only the truth has is known by its name."""
        named = named_remarks(_arguments(name, calls), self._toolbox.shape(name))
        return Wording(remarks=named.union(map(tuple, self._remarks.get(name, ()))))

    def _calls_in(self, response: Response) -> list[Call] | str:
        """Return a reply's calls, or else what is wrong with one of them."""
        if response.answer not in self._checked:
            functions = [call.get("function") or {} for call in response.tool_calls]
            try:
                calls = [
                    self._toolbox.checked(own.get("name"), own.get("arguments") or {}) for own in functions
                ]
                self._checked[response.answer] = calls
            except InvalidCallError as error:
                self._checked[response.answer] = str(error)
        return self._checked[response.answer]

    def _valid_calls(self, response: Response) -> list[Call]:
        return calls if response.tool_calls and isinstance(calls := self._calls_in(response), list) else []

    def _parts(self, responses: Sequence[Response]) -> list[Parts | None]:
        """A final answer and an invalid call have none."""
        return self._taken_apart(responses)[1]

    def _taken_apart(self, responses: Sequence[Response]) -> tuple[dict[str, Wording], list[Parts | None]]:
        key = tuple((response.answer, bool(response.tool_calls)) for response in responses)
        if key not in self._apart:
            each = list(map(self._valid_calls, responses))
            names = {call.name for calls in each for call in calls} - self._toolbox.compare.keys()
            wordings = {
                name: wording_of([_arguments(name, calls) for calls in each], self._toolbox.shape(name))
                for name in names
            }
            self._apart[key] = wordings, [self._joined(calls, wordings) if calls else None for calls in each]
        return self._apart[key]

    def _joined(self, calls: Sequence[Call], wordings: Mapping[str, Wording]) -> Parts:
        """The order of parallel calls doesn't count."""
        each = []
        for name, arguments in calls:
            paths = self._toolbox.compare.get(name)
            counted = arguments if paths is None else [value_at(arguments, path) for path in paths]
            own = parts_of(counted, wordings[name] if paths is None else Wording())
            each.append(own._replace(exact=f"{name}{own.exact}", counted=f"{name}{own.counted}"))
        return Parts(*("\n".join(sorted(filter(None, part))) for part in zip(*each, strict=True)))


def _arguments(name: str, calls: Sequence[Call]) -> list[dict[str, Any]]:
    return [call.arguments for call in calls if call.name == name]


def _checksum(parts: Parts) -> str:
    return hashlib.sha256(parts.counted.encode(errors="replace")).hexdigest()[:CHECKSUM_DIGITS]


def _stated_calls(truth: object) -> list[tuple[object, object]]:
    """Read calls in LangChain's shape or either of OpenAI's. Any other truth has none."""
    try:
        value = plain_value(truth)
    except InputError:
        return []
    calls: list[tuple[object, object]] = []
    for call in value if isinstance(value, list) else [value]:
        match call.get("function", call) if isinstance(call, dict) else None:
            case {"name": str(name), "args": arguments} | {"name": str(name), "arguments": arguments}:
                calls.append((name, arguments))
            case _:
                return []
    return calls
