"""The options that say how to decide. A router and a replay both take them."""

import math
from collections.abc import Callable
from typing import Annotated, Literal, TypedDict

from margin_agents._util.options import Option
from margin_agents.errors import InputError

VoteRule = Literal["learned", "margin"]
StrategyName = Literal["all", "cascade", "race", "route"]


def _check_max_error(rate: float) -> None:
    if not (_is_number(rate) and 0 < rate < 1):
        raise InputError(f"max_error must lie between 0 and 1 (0.1 is one in ten), not {rate!r}.")


def check_audit(share: float | None) -> None:
    if share is not None and not (_is_number(share) and 0 < share <= 1):
        raise InputError(f"audit must be a share above 0 and up to 1, such as 0.02, not {share!r}.")


def check_positive(what: str) -> Callable[[float], None]:
    def check(value: float) -> None:
        if not (_is_number(value) and 0 < value < math.inf):
            raise InputError(f"{what}, not {value!r}.")

    return check


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Policy(TypedDict, total=False):
    """Routers with different policies can share a scope."""

    vote: Annotated[VoteRule, Option("learned", help="Ours (default), or the paper's.")]
    strategy: Annotated[
        StrategyName,
        Option("all", help="Ask everyone; in turn until sure; all at once until sure; or one agent."),
    ]
    cost_target: Annotated[
        float | None,
        Option(
            None,
            check_positive("cost_target must be dollars above 0, such as 0.008"),
            "The mean cost of a decision that cascade and route aim at, in dollars.",
        ),
    ]
    max_error: Annotated[
        float | None, Option(None, _check_max_error, "Abstain so that this share of the answers is wrong.")
    ]
    audit: Annotated[
        float | None, Option(None, check_audit, "Mark this share for checking, and learn from those alone.")
    ]


def check_policy(policy: Policy) -> None:
    if policy["cost_target"] and policy["strategy"] in ("all", "race"):
        raise InputError(
            f"cost_target can't steer strategy={policy['strategy']!r}, which asks every agent. "
            "Set the strategy to 'cascade' or 'route'."
        )
