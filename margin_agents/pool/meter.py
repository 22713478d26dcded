"""What one agent's call has cost, at any moment. The call writes it, and any wrapper may read it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from margin_agents.pool.attachments import attachments_in
from margin_agents.pool.backends.base import Backend, Reply
from margin_agents.pool.scrub import scrub
from margin_agents.records import Cause, Failure, Message, text_of

BYTES_A_TOKEN, TOKENS_AN_ATTACHMENT = 3, 1500


class Meter:
    def __init__(self, backend: Backend, messages: list[Message], params: Mapping[str, Any]) -> None:
        self.agent = backend.agent
        self._backend, self._messages, self._params = backend, messages, params
        self.replies: list[Reply] = []
        self.in_flight = self.broken_off = 0
        """A provider may bill these requests too, though no reply says for how much."""
        self.seconds: float | None = None

    @cached_property
    def estimate(self) -> float | None:
        """Say what one request may cost."""
        texts = [f"{text_of(message)}{message.get('tool_calls', '')}" for message in self._messages]
        size = len(f"{texts}{self._params.get('tools', '')}".encode())
        tokens = size // BYTES_A_TOKEN + len(attachments_in(self._messages)) * TOKENS_AN_ATTACHMENT
        return self._backend.estimate(tokens, self._params.get("max_tokens"))

    @property
    def spent(self) -> float:
        """Add up the costs so far, with the estimate for each request if any of them is unknown."""
        costs = self._costs()
        return sum((self.estimate or 0) if None in costs else (cost or 0) for cost in costs)

    def usage(self) -> dict[str, Any]:
        return {
            "cost": _total(self._costs()),
            "input_tokens": _total(reply.input_tokens for reply in self.replies),
            "output_tokens": _total(reply.output_tokens for reply in self.replies),
            "seconds": self.seconds,
        }

    def failure(self, error: str, cause: Cause, cut_off: str | None = None) -> Failure:
        """Report that the call ends here, with what it has cost and without any secret in the `error`."""
        error = scrub(error, self.agent)
        return Failure(agent=self.agent.name, error=error, cause=cause, cut_off=cut_off, **self.usage())

    def _costs(self) -> list[float | None]:
        costs = list(map(self._cost_of, self.replies))
        return costs + [self.estimate for _ in range(self.in_flight + self.broken_off)]

    def _cost_of(self, reply: Reply) -> float | None:
        """An agent's `cost` may be a guess, so a higher bill counts in its place. A free agent stays free."""
        if (given := self.agent.cost) is None:
            return reply.cost
        return max(given, reply.cost or 0) if given and reply.is_bill else given


def _total(amounts: Iterable[Any]) -> Any:
    known = list(amounts)
    return sum(known) if known and None not in known else None
