"""What a scope did in a period, and what it has spent."""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cache, partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from margin_agents._util.allowance import Limit, today
from margin_agents._util.figures import dollars
from margin_agents._util.times import iso
from margin_agents.store import Store, spending, views
from margin_agents.store.metrics import BINS, POOL, TIME_STEP, UNITS, Tally
from margin_agents.store.rollups import HOUR

END_OF_TIME = 32 * 24 * 10**5
"""This hour is far off, because another worker's clock may be ahead of ours."""
MOST_STEPS = 45
FAIR_SHARE = 0.9
"""An agent is compared with the pool only if it was graded on this share of the same answers."""
_STEPS = (1, 6, 24, 4 * 24, 32 * 24)
_BUDGET_MEMORY = timedelta(31)


class Figures(BaseModel):
    """The pool and each agent have these figures."""

    graded: int
    """This many answers were graded."""
    presumed: int
    """Where feedback is one-sided, so many outcomes of silent decisions were presumed, to balance it."""
    accuracy: float | None
    """This is the mean of the graded and the presumed. The pool's leaves out abstentions."""
    median_seconds: float | None
    """Half of the answers took at most this long."""
    p95_seconds: float | None
    """Nineteen answers in twenty took at most this long."""
    slowest_seconds: float | None
    """The slowest answer took this long."""
    cost: float | None
    """The calls with a known price cost this many dollars. It is `None` if there were only others."""
    unpriced: int
    """The price of this many answers is unknown."""

    @property
    def cost_in_words(self) -> str:
        if self.cost is None:
            return "unknown"
        return f"at least {dollars(self.cost)}" if self.unpriced else dollars(self.cost)


class AgentActivity(Figures):
    """This is what one agent did in a period."""

    agent: str
    """This is the agent's name."""
    asked: int
    """It was asked this many times."""
    wins: int
    """Its answer was returned this many times."""
    failures: dict[str, int]
    """This counts its failures by cause, the commonest first."""


class Reliability(BaseModel):
    """These figures are of the graded decisions whose probability lay in one tenth of the scale."""

    graded: int
    """There were this many such decisions."""
    probability: float
    """This was their mean probability."""
    accuracy: float
    """They were right this often."""


class Activity(Figures):
    """This is what a scope did in a period. A grade counts in the period of its decision."""

    since: str | None
    """The period began at this time. It is `None` for all time."""
    decisions: int
    """The scope made this many decisions."""
    unanswered: int
    """In this many asks, every agent failed."""
    without_a_call: int
    """The student made so many of the decisions alone."""
    abstained: int
    """The pool abstained this many times."""
    accuracy_if_answered: float | None
    """The answers on which the pool abstained were right this often."""
    agents: list[AgentActivity]
    """There is an entry for each agent."""
    reliability: list[Reliability]
    """These entries set the pool's probability against how often it was right."""

    def of(self, agent: str) -> AgentActivity | None:
        return next((figures for figures in self.agents if figures.agent == agent), None)

    def accuracy_of(self, agent: str) -> float | None:
        """Give an agent's accuracy only if it was graded on nearly the same tasks as the pool."""
        figures = self.of(agent)
        most = max(other.graded for other in (self, *self.agents))
        return figures.accuracy if figures and figures.graded >= FAIR_SHARE * most else None


class BudgetStatus(BaseModel):
    """This says how much of the budget is spent."""

    limit: float
    """The budget is this many dollars."""
    period: str
    """The budget is for a `day` or for a `month`."""
    spent: float
    """This scope has spent this much in the current day or month."""
    spent_by_all: float
    """All scopes together have spent this much, and they share the budget."""

    @property
    def in_words(self) -> str:
        here = f", {dollars(self.spent)} of that in this scope" if self.spent != self.spent_by_all else ""
        when = "today" if self.period == "day" else "this month"
        return f"{dollars(self.spent_by_all)} of {dollars(self.limit)} is spent {when}{here}"


class Periods(NamedTuple):
    now: Activity
    before: Activity | None
    """It is as long as the period that was asked for, and ends where that begins."""
    ever: Tally


def periods(store: Store, scopes: Sequence[str], since: float | None) -> dict[str, Periods]:
    if since is None:
        return {
            scope: Periods(_activity(ever, None), None, ever)
            for scope, [ever] in views.sums(store, scopes, (0, END_OF_TIME)).items()
        }
    start = int(since // HOUR)
    earlier = max(start - max(round(time.time() / HOUR - start), 1), 0)
    sums = views.sums(store, scopes, (earlier, start, END_OF_TIME), (0, END_OF_TIME))
    return {
        scope: Periods(_activity(now, start), _activity(before, earlier), ever)
        for scope, (before, now, ever) in sums.items()
    }


def began(store: Store, scope: str) -> float:
    """Give the start of the hour in which the scope was first used."""
    return (views.first_hour(store, scope) or 0) * HOUR or time.time()


def timeline(store: Store, scope: str, since: float | None) -> tuple[int, list[Activity]]:
    """Give the hours in a step, and the period in such steps. The first may be shorter."""
    now = int(time.time() // HOUR)
    start = min(int((since or began(store, scope)) // HOUR), now)
    step = next((hours for hours in _STEPS if now - start < hours * MOST_STEPS), None)
    step = step or _STEPS[-1] * ((now - start) // (_STEPS[-1] * MOST_STEPS) + 1)
    starts = [start, *range((start // step + 1) * step, now + 1, step)]
    return step, list(map(_activity, views.sums(store, [scope], [*starts, END_OF_TIME])[scope], starts))


def budgets_of(store: Store, scopes: Sequence[str], configured: str | None) -> dict[str, BudgetStatus]:
    """Give each scope the `configured` budget, or else the one under which the scope has lately spent."""
    if configured:
        budgets = dict.fromkeys(scopes, configured)
    else:
        budgets = spending.latest_budgets(store.database, scopes, today() - _BUDGET_MEMORY)
    found, spent_since = {}, cache(partial(spending.by_scope, store.database))
    for scope, budget in budgets.items():
        limit = Limit.of(budget)
        spent = spent_since(limit.start(today()))
        found[scope] = BudgetStatus(
            limit=limit.dollars,
            period=limit.period,
            spent=spent.get(scope, 0) / UNITS,
            spent_by_all=sum(spent.values()) / UNITS,
        )
    return found


def _activity(tally: Tally, hour: int | None) -> Activity:
    return Activity(
        since=None if hour is None else iso(hour * HOUR),
        decisions=tally.of(POOL, "decisions"),
        unanswered=tally.of(POOL, "unanswered"),
        without_a_call=tally.of(POOL, "uncalled"),
        abstained=tally.of(POOL, "abstained"),
        accuracy_if_answered=_mean(
            tally.of(POOL, "grades", "abstained"), tally.of(POOL, "graded", "abstained")
        ),
        **_figures(tally, POOL, paid_to=tally.agents),
        agents=[
            AgentActivity(
                agent=agent,
                asked=tally.of(agent, "asked"),
                wins=tally.of(agent, "wins"),
                failures=dict(
                    sorted(tally.parts(agent, "failed").items(), key=lambda cause: (-cause[1], cause[0]))
                ),
                **_figures(tally, agent, paid_to=[agent]),
            )
            for agent in tally.agents
        ],
        reliability=[
            Reliability(
                graded=count,
                probability=tally.of(POOL, "stated", band) / count / UNITS,
                accuracy=tally.of(POOL, "right", band) / count / UNITS,
            )
            for band in range(BINS)
            if (count := tally.of(POOL, "checked", band))
        ],
    )


def _figures(tally: Tally, who: str, paid_to: list[str]) -> dict[str, Any]:
    graded, grades = (tally.of(who, name) - tally.of(who, name, "abstained") for name in ("graded", "grades"))
    times = tally.parts(who, "time")
    cost, unpriced = (sum(tally.of(agent, name) for agent in paid_to) for name in ("cost", "unpriced"))
    cost += sum(tally.parts(who, "judging").values())
    return {
        "graded": graded - tally.of(who, "presumed"),
        "presumed": tally.of(who, "presumed"),
        "accuracy": _mean(grades, graded),
        "median_seconds": _quantile(times, 0.5),
        "p95_seconds": _quantile(times, 0.95),
        "slowest_seconds": _quantile(times, 1),
        "cost": cost / UNITS if cost or not unpriced else None,
        "unpriced": unpriced,
    }


def _mean(grades: int, count: int) -> float | None:
    return grades / count / UNITS if count else None


def _quantile(counts: Mapping[str, int], share: float) -> float | None:
    below = 0
    for step in sorted(counts, key=int):
        below += counts[step]
        if below >= share * sum(counts.values()):
            return round(TIME_STEP ** int(step), 3)
    return None
