"""What an agent's calls cost, as learned from its replies."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

TYPICAL_CALL = 500, 200
"""A call reads and writes so many tokens, until replies show otherwise."""
FIRST_REPLY_TOKENS = 1000
OUTPUT_WEIGHT = 4
"""Providers charge about so many times more for a token written than for one read."""
DEAR_RATE = 15e-6
"""A model whose price is yet to be reported is taken to charge this many dollars for a token read."""
FADING = 0.95


def weighted(input_tokens: float, output_tokens: float) -> float:
    return input_tokens + OUTPUT_WEIGHT * output_tokens


def cost_in(usage: Mapping[str, Any], listed: float | None = None) -> dict[str, Any]:
    """Return the fields of a `Reply` that tell its cost. A list's price of 0 means that it has none."""
    bill = bill_in(usage)
    return {"cost": listed or None} if bill is None else {"cost": bill, "is_bill": True}


def bill_in(usage: Mapping[str, Any]) -> float | None:
    """Read the cost that a reply reports. With a key of one's own, OpenRouter's is only its fee."""
    upstream = usage.get("is_byok") and (usage.get("cost_details") or {}).get("upstream_inference_cost")
    try:
        bill = float(usage["cost"]) + float(upstream or 0)
    except (KeyError, TypeError, ValueError):
        return None
    return bill if 0 <= bill < math.inf else None


@dataclass
class Spending:
    """Keeps fading sums over the replies that had a cost. It has no lock, as a lost update does no harm."""

    calls: float = 0.0
    dollars: float = 0.0
    input_tokens: float = 0.0
    output_tokens: float = 0.0
    longest_reply: float = 0.0
    """This is in tokens, and fades with each reply."""
    has_replied: bool = False

    def add(self, cost: float | None, input_tokens: int | None, output_tokens: int | None) -> None:
        self.has_replied = True
        self.longest_reply = max(0.99 * self.longest_reply, output_tokens or 0)
        if cost is not None:
            self.calls = FADING * self.calls + 1
            self.dollars = FADING * self.dollars + cost
            self.input_tokens = FADING * self.input_tokens + (input_tokens or 0)
            self.output_tokens = FADING * self.output_tokens + (output_tokens or 0)

    def price(self, input_tokens: float, output_tokens: float | None = None) -> float | None:
        """Scale the mean cost to a call of this size, whose reply is by default of the usual length."""
        if not self.calls:
            return None
        if not (usual := weighted(self.input_tokens, self.output_tokens)):
            return self.dollars / self.calls
        written = self.output_tokens / self.calls if output_tokens is None else output_tokens
        return self.dollars * weighted(input_tokens, written) / usual


def usual_call(spendings: Iterable[Spending]) -> tuple[int, int]:
    """Give the tokens that a pool's calls read and write, so that its agents are priced on the same task."""
    counted = [spending for spending in spendings if spending.input_tokens]
    if not (calls := sum(spending.calls for spending in counted)):
        return TYPICAL_CALL
    read = sum(spending.input_tokens for spending in counted)
    return round(read / calls), round(sum(spending.output_tokens for spending in counted) / calls)
