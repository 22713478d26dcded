"""The options that say how to decide. A router and a replay both take them."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from margin_agents._util.options import strictly

VoteRule = Literal["learned", "margin"]
StrategyName = Literal["all", "cascade", "race", "route"]


@strictly
class Policy(TypedDict, total=False):
    """Routers with different policies can share a scope."""

    vote: Annotated[VoteRule, Field("learned", description="Ours (default), or the paper's.")]
    """`"learned"` weighs the agents by their outcomes, and `"margin"` is the paper's vote. See
    docs/method.md#the-vote.
    """
    strategy: Annotated[
        StrategyName,
        Field("all", description="Ask everyone; in turn until sure; all at once until sure; or one agent."),
    ]
    """This says whom to ask: `"all"`, `"race"`, `"cascade"` or `"route"`. See docs/cost.md."""
    cost_target: Annotated[
        float | None,
        Field(None, gt=0, examples=["0.008 dollars"]),
        Field(description="The mean cost of a decision that cascade and route aim at, in dollars."),
    ]
    """A cascade or a route aims at this mean cost of a decision, in dollars."""
    max_error: Annotated[
        float | None,
        Field(None, gt=0, lt=1, examples=["0.1 for one in ten"]),
        Field(description="Abstain so that this share of the answers is wrong."),
    ]
    """The pool abstains often enough that only this share of its answers is wrong. See
    docs/method.md#abstaining.
    """
    audit: Annotated[
        float | None,
        Field(None, gt=0, le=1, examples=[0.02]),
        Field(description="Mark this share for checking, and learn from those alone."),
    ]
    """This share of the decisions is marked for checking, and only feedback on those teaches. See
    docs/feedback.md#an-audit.
    """
