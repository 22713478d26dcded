"""What `status` warns of."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from margin_agents._util.figures import dollars
from margin_agents._util.times import iso, minute
from margin_agents.learning import estimates
from margin_agents.learning.agents.drift import FEWEST_BEFORE, LATEST, fall_in
from margin_agents.learning.grades import implied_grades
from margin_agents.learning.learner import Learner
from margin_agents.records import BLAMELESS, NOT_CALLED
from margin_agents.reporting.activity import Activity, BudgetStatus
from margin_agents.store import Store, views
from margin_agents.store.entries import RecentDecision

WATCHED_OUTCOMES = 1000
_ENOUGH_TO_JUDGE = 20
_HARDLY = 5
_RECENT = 200
_FAILING = 0.25


def falls(
    store: Store, scope: str, learner: Learner, recent: Sequence[RecentDecision], resets: Mapping[str, float]
) -> Iterator[str]:
    """Of the agents that answered in the `recent` decisions."""
    if learner.outcomes < FEWEST_BEFORE:
        return
    graded = [one for one in views.latest_outcomes(store, scope, WATCHED_OUTCOMES) if one.grades.known]
    graded = [one for one in graded if one.observation.drawn is not False]
    ungraded = [one.observation for one in recent if one.grades.is_empty]
    # A review picks tasks on which agents differ. Beside earlier outcomes, all would seem to have fallen.
    picked = estimates.is_selective([one.observation for one in graded[-LATEST:]], ungraded)
    series: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for _, seen, grades, time in graded:
        if picked and min(estimates.agreements(seen), default=0) == 1:
            continue
        follow_ups = {vote.agent for vote in seen.votes if vote.follow_up}
        for agent, grade in implied_grades(seen, grades, {}).items():
            if agent not in follow_ups and time >= resets.get(agent, 0):
                series[agent].append((time, grade))
    active = {vote.agent for one in recent for vote in (*one.observation.votes, *one.observation.shadows)}
    found = {
        agent: fall_in([grade for _, grade in series[agent]]) for agent in sorted(active & series.keys())
    }
    where = " on the tasks where agents differed" * picked
    advice = "Check whether its model or its prompt has changed."
    if len(found) > 1 and all(found.values()):
        advice = "So have all the others: the tasks may have changed, or the way they are graded."
    for agent, fall in found.items():
        if fall:
            yield (
                f"{agent} has got worse: its accuracy fell from {fall.before:.0%} to {fall.lately:.0%}"
                f"{where}, from about {minute(iso(series[agent][fall.start][0]))} UTC. {advice}"
            )


def failing(activity: Activity) -> Iterator[str]:
    """Being late for a race or a deadline is no fault, and nor is a spent budget."""
    for one in activity.agents:
        faults = {cause: count for cause, count in one.failures.items() if cause not in BLAMELESS}
        failed, wanted = sum(faults.values()), one.asked + one.failures.get("left_out", 0)
        if failed >= max(_HARDLY, _FAILING * wanted):
            cause = next((cause for cause in faults if cause not in NOT_CALLED), "left_out")
            yield (
                f"{one.agent} gave no answer to {failed:,} of {wanted:,} tasks. The commonest cause is "
                f"{cause}. `margin-agents doctor` tries each model, and says how to mend it."
            )


def spent(budget: BudgetStatus | None) -> Iterator[str]:
    if budget and budget.spent_by_all >= 0.9 * budget.limit > 0:
        yield f"The budget is running out: {budget.in_words}. At the limit, only free agents are asked."


def one_sided(learner: Learner, made: int, graded: int) -> list[str]:
    """Feedback can only be one-sided if it is selective: on some decisions, and not by an audit's draw."""
    reports = learner.reports
    if reports.outcomes < _ENOUGH_TO_JUDGE or graded >= 0.9 * made:
        return []
    if not (reports.right < 0.5 or (reports.right > 0.99 and reports.outcomes >= 5 * _ENOUGH_TO_JUDGE)):
        return []
    return [
        f"Feedback looks one-sided: {graded} of {made} decisions have an outcome, and "
        f"{1 - reports.right:.0%} of the latest say that the winner was wrong. Unless they were picked at "
        "random or by `review`, every probability is off. Set audit=0.02, and grade each decision that it "
        "marks."
    ]


def never_graded(store: Store, scope: str, learner: Learner) -> Iterator[str]:
    outcomes: Counter[str] = Counter()
    for state in learner.agents.values():
        outcomes[state.agent] += state.outcomes
    suspects = sorted(agent for agent, count in outcomes.items() if count < _HARDLY)
    if not suspects or learner.outcomes < _ENOUGH_TO_JUDGE:
        return
    recent = [(record, grades) for record, _, grades in store.history(scope, _RECENT) if record]
    for agent in suspects:
        replies = [one for record, _ in recent for one in record.decision.responses if one.agent == agent]
        if len(replies) < _ENOUGH_TO_JUDGE or agent not in recent[-1][0].pool:
            continue
        if all(agent not in grades.known for _, grades in recent):
            cost = sum(one.cost or 0 for one in replies)
            paid = f", for {dollars(cost)}" if cost else ""
            yield (
                f"{agent} is asked but never graded: it replied in {len(replies)} of the latest "
                f"{len(recent)} decisions with feedback{paid}, and no feedback was about its reply. Let the "
                "pool explore, grade its replies with outcomes= or a verifier, or drop it."
            )
