"""Results in words and tables, for the terminal and the report alike."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from margin_agents._util.figures import counted, dollars
from margin_agents.evaluation.metrics import FEWEST_TASKS
from margin_agents.evaluation.results import Calibration, Comparison, Kept, Replay, Result, Shift, Spending
from margin_agents.learning.policy import VoteRule
from margin_agents.learning.routing.strategies import STRATEGIES

MUCH_WORSE = 2
"""A pick that is this many points behind the whole pool is too small."""
CALIBRATORS = {
    "raw": "As stated",
    "temperature": "Temperature scaling",
    "platt": "Platt scaling",
    "histogram": "Histogram binning",
    "online_platt": "Online Platt",
    "window_histogram": "Sliding histogram",
    "margin": "MARGIN",
}
CHOICES = {
    "random": "Random agent",
    "best_agent": "Best single agent",
    "majority": "Majority vote",
    "raw": "Vote by stated confidence",
    "margin": "MARGIN vote (Eq. 8)",
    "learned": "Learned vote",
    "race": "Race",
    "cascade": "Cascade",
    "route": "Route",
    "oracle": "Oracle",
    "kept": "The kept agents",
    "all": "The whole pool",
}


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""


def verdict(result: Replay | Shift | Kept) -> str:
    """The first sentence stands alone as a headline."""
    return " ".join(verdict_parts(result))


def verdict_parts(result: Replay | Shift | Kept) -> tuple[str, str]:
    if not (result.comparable or isinstance(result, Shift)):
        return (
            "This history can't compare the agents.",
            "Where they differed, mostly one answer alone was graded, and the figures count the others as "
            "wrong. Grade every answer of some decisions, with outcomes=, a truth or a verifier, in a scope "
            "of their own. `margin-agents status` shows what the thumbs have taught.",
        )
    if isinstance(result, Replay):
        return _on_pool(result)
    return _on_shift(result) if isinstance(result, Shift) else _on_kept(result)


def setting(result: Replay | Shift | Kept) -> str:
    agents = result.pool_size if isinstance(result, Kept) else len(result.agents)
    parts = [counted(agents, "agent"), counted(result.tasks, "task")]
    if isinstance(result, Shift):
        parts[-1] = f"{counted(result.shift_at, 'task')} and then {result.tasks - result.shift_at:,}"
    if isinstance(result, Kept):
        parts[-1] = f"picked on {counted(result.picked_on, 'task')} and judged on {result.tasks:,} others"
    parts.append(counted(result.shuffles, "shuffle") if result.shuffles else "in their own order")
    if result.delay:
        parts.append(f"feedback {counted(result.delay, 'task')} late")
    if result.audit:
        parts.append(f"feedback on {100 * result.audit:g}% of the tasks")
    return f"{result.trace}: {', '.join(parts)}."


def on_calibration(result: Calibration) -> str:
    stated, after = result.ece["raw"], result.ece["margin"]
    text = f"Stated confidence is off by {stated:.1f} points (ECE), and by {after:.1f} after MARGIN."
    for family in ("static", "online"):
        against = result.margin_against[family]
        text += (
            f" Against the best {family} rival ({CALIBRATORS[against.rival]}, "
            f"{result.ece[against.rival]:.1f}) MARGIN is {against.call}."
        )
    return text


def on_abstention(result: Replay) -> str:
    if result.abstention is None:
        return ""
    answered, error = result.abstention.answered, result.abstention.error
    outcome = (
        "no task" if error is None else f"{answered:.0f}% of the tasks, with {error:.1f}% of those wrong"
    )
    return f"With max_error={result.max_error:g} the pool answers {outcome}."


def on_order(result: Replay | Shift) -> str:
    if result.shuffles < 2:
        return ""
    what = "the pool's accuracy" if isinstance(result, Replay) else "MARGIN's ECE"
    low, high = result.order_effect
    return f"The order of the tasks alone moves {what} from {low:.1f} to {high:.1f}."


def on_keeping(result: Replay) -> str:
    others = len(result.agents) - len(result.needed)
    if len(result.agents) == 1 or not result.comparable:
        return ""
    if not others:
        return "Keep them all: each adds something that the others lack."
    rest = "The other one adds" if others == 1 else f"The other {others} add"
    return (
        f"Keep {', '.join(result.needed)}. {rest} little that these tasks can show. "
        f"To check that on tasks that had no part in the pick, run with --keep {len(result.needed)}."
    )


def strategy_table(result: Replay) -> Table:
    """List the strategies that a user chooses between."""
    labels = {"best_agent": f"{result.against_best.rival} alone", _everyone(result): "all"}
    columns = [
        (header, show, name)
        for header, show, name in (
            ("Calls a task", "{:.1f}".format, "calls"),
            ("Cost a task", dollars, "cost"),
            ("Seconds", "{:.2f}".format, "seconds"),
        )
        if all(getattr(spent, name) is not None for spent in result.spending.values())
    ]
    rows = [
        [
            labels.get(way, way),
            *_figure(result, "accuracy", way),
            *(show(getattr(spent, name)) for _, show, name in columns),
        ]
        for way, spent in result.spending.items()
    ]
    caption = "The best agent is known only in hindsight. The strategies start with no history."
    return Table(["Strategy", "Right %", "95% interval", *(column[0] for column in columns)], rows, caption)


def choice_table(result: Replay | Kept) -> Table:
    priced = any(spent.cost is not None for spent in result.spending.values())
    spending = dict(result.spending)
    if isinstance(result, Replay):
        spending |= dict.fromkeys(("majority", "raw", "margin", "learned"), spending[_everyone(result)])
    rows = [
        [CHOICES[name], *_figure(result, "accuracy", name), *_spent(spending.get(name))[: 1 + priced]]
        for name in result.accuracy
    ]
    caption = (
        "The best agent is known only in hindsight, and is scored on the tasks that it answered. "
        "The oracle is right whenever any agent is."
        if isinstance(result, Replay)
        else "The best agent is the first one picked. A task without an answer counts as wrong."
    )
    headers = ["Choice", "Right %", "95% interval", "Calls a task", "Cost a task"]
    return Table(headers[: 4 + priced], rows, caption)


def calibration_table(result: Calibration) -> Table:
    rows = [
        [
            CALIBRATORS[name],
            *(" ".join(_figure(result, m, name, "({})")) for m in ("ece", "brier", "pairwise")),
        ]
        for name in result.ece
    ]
    scored = (
        "Static methods are fitted on half of the first group, and all are scored on the second."
        if isinstance(result, Shift)
        else "Static methods are fitted on the first half of a run, and all are scored on the second."
    )
    caption = (
        "Lower is better for ECE and Brier. Pairwise is how often a right answer is surer than a wrong one "
        f"to the same task. {scored}"
    )
    return Table(["Confidence", "ECE", "Brier", "Pairwise %"], rows, caption)


def convergence_table(result: Replay) -> Table:
    names = next(iter(result.convergence.values()), {})
    rows = [[CHOICES[name], *(f"{by[name]:.1f}" for by in result.convergence.values())] for name in names]
    return Table(["Right % from a cold start", *(f"first {seen}" for seen in result.convergence)], rows)


def _everyone(result: Replay) -> str:
    """Give the key of the vote of all agents."""
    return next(name for name in get_args(VoteRule) if name in result.spending)  # type: ignore[no-any-return]


def _on_pool(result: Replay) -> tuple[str, str]:
    best = result.against_best
    if len(result.agents) == 1:
        return "One agent is no pool, so only its calibration can be judged.", on_calibration(result)
    subject = "pool" if result.pool in get_args(VoteRule) else result.pool
    headline = {
        "better": f"The {subject} beats its best agent.",
        "worse": f"The {subject} is worse than its best agent.",
        "too close to call": f"It is too close to call between the {subject} and its best agent.",
    }[best.call]
    theirs = result.accuracy["best_agent"]
    which = "" if best.tasks == result.tasks else f" that {best.rival} answered"
    text = (
        f"On the {counted(best.tasks, 'task')}{which}, the {subject} is right {theirs + best.lead:.1f}% "
        f"of the time and {best.rival} {theirs:.1f}%: {_lead(best)}."
    )
    spent, everyone = result.spending[result.pool], result.spending[_everyone(result)]
    if (
        subject in STRATEGIES
        and STRATEGIES[subject].leaves_calls_behind
        and spent.seconds
        and everyone.seconds
    ):
        text += f" It takes {spent.seconds / everyone.seconds:.0%} of the time."
    elif subject != "pool":
        text += f" It makes {spent.calls / everyone.calls:.0%} of the calls."
    return headline, text + _if_few(best)


def _on_shift(result: Shift) -> tuple[str, str]:
    against = result.margin_against
    rival = min(against.values(), key=lambda comparison: comparison.lead)
    name = "the stated confidence" if rival.rival == "raw" else CALIBRATORS[rival.rival]
    outcome = {
        "better": "MARGIN is the best calibrated",
        "worse": f"{name} is better calibrated than MARGIN",
        "too close to call": f"it is too close to call between MARGIN and {name}",
    }[rival.call]
    before, after = result.groups
    return f"After the shift from {before} to {after}, {outcome}.", on_calibration(result) + _if_few(rival)


def _on_kept(result: Kept) -> tuple[str, str]:
    def compared(name: str, label: str) -> str:
        against = result.kept_against[name]
        return f" Against {label} that is {against.call}: {_lead(against)}."

    text = f"On tasks that had no part in the pick, that gives {result.accuracy['kept']:.1f}% right answers."
    if len(result.kept) < result.pool_size:
        text += compared("all", f"all {result.pool_size} agents")
    if len(result.kept) > 1:
        text += compared("best_agent", f"{result.best_agent} alone")
    kept, whole = ", ".join(result.kept), result.kept_against["all"]
    if whole.call == "worse" and whole.lead < -MUCH_WORSE:
        return f"Keep more than {counted(len(result.kept), 'agent')}.", f"The pick was {kept}. {text}"
    if result.kept_against["best_agent"].call == "worse":
        return f"Keep {result.best_agent} alone.", f"The pick was {kept}. {text}"
    return f"Keep {kept}.", text + _if_few(whole)


def _lead(against: Comparison) -> str:
    low, high = against.interval
    return f"{against.lead:+z.1f} points (95% interval {low:+z.1f} to {high:+z.1f})"


def _if_few(against: Comparison) -> str:
    return f" A verdict needs at least {FEWEST_TASKS} tasks." if against.tasks < FEWEST_TASKS else ""


def _figure(result: Result, measure: str, name: str, around: str = "{}") -> list[str]:
    if name not in result.intervals[measure]:
        return ["-"]
    low, high = result.intervals[measure][name]
    return [f"{getattr(result, measure)[name]:.1f}", around.format(f"{low:.1f} to {high:.1f}")]


def _spent(spent: Spending | None) -> list[str]:
    return ["", ""] if spent is None else [f"{spent.calls:.1f}", dollars(spent.cost)]
