"""What `status` warns of."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from statistics import fmean

from margin_agents._util.figures import dollars
from margin_agents._util.times import iso, minute
from margin_agents.learning import estimates
from margin_agents.learning.agents.drift import FEWEST_BEFORE, LATEST, LEAST_DROP, Fall, fall_in
from margin_agents.learning.grades import implied_grades
from margin_agents.learning.learner import Learner
from margin_agents.records import BLAMELESS, NOT_CALLED
from margin_agents.reporting.activity import END_OF_TIME, BudgetStatus
from margin_agents.store import Store, views
from margin_agents.store.entries import RecentDecision
from margin_agents.store.metrics import POOL, Tally, tally_of
from margin_agents.store.rollups import HOUR

WATCHED_OUTCOMES = 1000
_ENOUGH_TO_JUDGE = 20
_HARDLY = 5
_RECENT = 200
_CALLS = 40
_FAILING = 0.25


def falls(
    store: Store, scope: str, learner: Learner, recent: Sequence[RecentDecision], resets: Mapping[str, float]
) -> Iterator[str]:
    """Warn of the agents that have got worse, if they answered in the `recent` decisions."""
    if learner.outcomes < FEWEST_BEFORE:
        return
    graded = [
        outcome for outcome in views.latest_outcomes(store, scope, WATCHED_OUTCOMES) if outcome.grades.known
    ]
    graded = [outcome for outcome in graded if outcome.observation.drawn is not False]
    ungraded = [task.observation for task in recent if task.grades.is_empty]
    # A review picks tasks on which agents differ. Beside earlier outcomes, all would seem to have fallen.
    picked = estimates.is_selective([outcome.observation for outcome in graded[-LATEST:]], ungraded)
    series: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for _, seen, grades, time in graded:
        if picked and min(estimates.agreements(seen), default=0) == 1:
            continue
        follow_ups = {vote.agent for vote in seen.votes if vote.follow_up}
        for agent, grade in implied_grades(seen, grades, {}).items():
            if agent not in follow_ups and time >= resets.get(agent, 0):
                series[agent].append((time, grade))
    active = {vote.agent for task in recent for vote in (*task.observation.heard, *task.observation.shadows)}
    found = {
        agent: fall_in([grade for _, grade in series[agent]]) for agent in sorted(active & series.keys())
    }
    for agent, index in zip(found, learner.roster.latest(found), strict=True):
        if not (found[agent] or picked or index is None):
            found[agent] = _old_fall(learner.agents[index].peak, [grade for _, grade in series[agent]])
    where = " on the tasks where agents differed" if picked else ""
    advice = "Check whether its model or its prompt has changed."
    if len(found) > 1 and all(found.values()):
        advice = "So have all the others: the tasks may have changed, or the way they are graded."
    for agent, fall in found.items():
        if fall:
            when = "from about" if fall.start else "some time before"
            yield (
                f"{agent} has got worse: its accuracy fell from {fall.before:.0%} to {fall.lately:.0%}"
                f"{where}, {when} {minute(iso(series[agent][fall.start][0]))} UTC. {advice}"
            )


def _old_fall(peak: float, grades: Sequence[float]) -> Fall | None:
    """The start of a fall leaves the watched outcomes in the end, but the learner remembers the peak."""
    if len(grades) < _RECENT or peak - max(fmean(grades[-_RECENT:]), fmean(grades[-LATEST:])) < LEAST_DROP:
        return None
    return Fall(0, peak, fmean(grades[-_RECENT:]))


def failing(store: Store, scope: str, ever: Tally) -> Iterator[str]:
    """Warn of the agents that fail now. Being late is no fault, and nor is a spent budget."""
    if not any(ever.parts(agent, "failed").keys() - set(BLAMELESS) for agent in ever.agents):
        return
    latest = [
        stored.record for stored in islice(views.newest_first(store, scope, None, None, _CALLS), _CALLS)
    ]
    lately, last_few = Tally(), Tally()
    for place, record in enumerate(latest):
        for tally in (lately, last_few) if place < _HARDLY else (lately,):
            tally.update(tally_of(record, None))
    # An ask without any answer leaves no decision, and is known only by its hour.
    [since] = views.sums(store, [scope], (int(latest[0].time // HOUR) if latest else 0, END_OF_TIME))[scope]
    if since.of(POOL, "unanswered") >= max(_HARDLY, _FAILING * since.of(POOL, "decisions")):
        lately = last_few = since
    for agent in lately.agents:
        faults = Counter(
            {cause: n for cause, n in lately.parts(agent, "failed").items() if cause not in BLAMELESS}
        )
        failed, wanted = faults.total(), lately.of(agent, "asked") + faults["left_out"]
        has_recovered = last_few.of(agent, "asked") and not last_few.parts(agent, "failed")
        if failed >= max(_HARDLY, _FAILING * wanted) and not has_recovered:
            causes = (
                faults + Counter(ever.parts(agent, "failed")) if faults.keys() <= {*NOT_CALLED} else faults
            )
            cause = next(
                (name for name, _ in causes.most_common() if name not in (*NOT_CALLED, *BLAMELESS)),
                "left_out",
            )
            yield (
                f"{agent} gave no answer to {failed:,} of the latest {wanted:,} tasks. The commonest cause "
                f"is {cause}. `margin-agents doctor` tries each model, and says how to mend it."
            )


def spent(budget: BudgetStatus | None) -> Iterator[str]:
    if budget and budget.spent_by_all >= 0.9 * budget.limit > 0:
        yield f"The budget is running out: {budget.in_words}. At the limit, only free agents are asked."


def never_graded(store: Store, scope: str, learner: Learner) -> Iterator[str]:
    outcomes: Counter[str] = Counter()
    for state in learner.agents.values():
        outcomes[state.agent] += state.outcomes
    suspects = sorted(agent for agent, count in outcomes.items() if count < _HARDLY)
    if not suspects or learner.outcomes < _ENOUGH_TO_JUDGE:
        return
    recent = [(record, grades) for record, _, grades in store.history(scope, _RECENT) if record]
    for agent in suspects:
        replies = [
            reply for record, _ in recent for reply in record.decision.responses if reply.agent == agent
        ]
        if len(replies) < _ENOUGH_TO_JUDGE or agent not in recent[-1][0].pool:
            continue
        if all(agent not in grades.known for _, grades in recent):
            cost = sum(reply.cost or 0 for reply in replies)
            paid = f", for {dollars(cost)}" if cost else ""
            yield (
                f"{agent} is asked but never graded: it replied in {len(replies)} of the latest "
                f"{len(recent)} decisions with feedback{paid}, and no feedback was about its reply. Let the "
                "pool explore, grade its replies with outcomes= or a verifier, or drop it."
            )
