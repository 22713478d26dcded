"""What the pool has done and learned, as plain data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from margin_agents.learning import estimates
from margin_agents.learning.agents import dawid_skene
from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.calibration import Averages, Trust
from margin_agents.learning.checks import Worth
from margin_agents.learning.estimates import Expected
from margin_agents.learning.learner import Learner
from margin_agents.learning.observation import ANY_VERSION, Check
from margin_agents.learning.standings import Standing, doubt_of_level, standings
from margin_agents.records import STUDENT
from margin_agents.reporting import findings, warnings
from margin_agents.reporting.activity import Activity, BudgetStatus, Periods, budgets_of, periods
from margin_agents.store import Store, views
from margin_agents.store.entries import RecentDecision
from margin_agents.store.metrics import POOL, UNITS, Tally


class BandStatus(BaseModel):
    """These are recent averages over an agent's replies in one band of confidence."""

    low: float
    """The band begins at this confidence."""
    high: float
    """The band ends at this confidence."""
    outcomes: int
    """This many replies in the band were graded."""
    stated: float | None
    """This was their mean confidence."""
    accuracy: float | None
    """They were right this often."""
    factor: float
    """A stated confidence in the band is multiplied by this (Eq. 6)."""


class FieldStatus(BaseModel):
    """This is one agent's record at one field, under `per_field`."""

    name: str
    """This is the path without indexes. `lines[]` is whether an item belongs, and `*` is any key."""
    outcomes: int
    """The field was graded this many times."""
    accuracy: float
    """The agent had it right this often."""


class AgentStatus(BaseModel):
    """This is what a scope has learned about one agent, in one version and with one source of confidence."""

    agent: str
    """This is the agent's name."""
    version: str | None
    """This is the version that you gave it, or a hash of its address and its weights."""
    source: str
    """Its confidence comes from this source, such as `verbalized`."""
    shadow: bool = False
    """It has never had a vote."""
    outcomes: int
    """This many of its answers were graded."""
    stated: float | None
    """This was its mean confidence in its recent graded answers."""
    accuracy: float | None
    """Its recent graded answers were right this often. They may have been picked for being hard."""
    answers: int = 0
    """It answered this many of the scope's latest 1,000 tasks, graded or not."""
    estimated_accuracy: float | None = None
    """It would be right this often on all of the latest 1,000 tasks, so compare agents by this. It is `None`
    where the feedback can't tell.
    """
    interval: tuple[float, float] | None = None
    """This is the 95% interval of the estimated accuracy."""
    agreement: float | None = None
    """It agreed with the other agents this often."""
    weight: float
    """Its usual vote adds this much to an answer's log-odds, given the other agents."""
    bands: list[BandStatus]
    """These are its figures in each band of confidence."""
    fields: list[FieldStatus] = []
    """Under `per_field`, these are its figures for each field."""


class CheckStatus(BaseModel):
    """This is what a verifier or a judge has turned out to be worth."""

    name: str
    """Its record is kept under this name."""
    role: str
    """It is a `verifier` or a `judge`."""
    compared: int
    """People have graded so many of the answers that it graded. Older ones fade."""
    agreement: float | None
    """It agreed with those people this often."""
    odds_ratio: float
    """An answer's odds are this many times as high after its pass as after its fail."""
    cost: float
    """Its calls have cost this many dollars."""


class ScopeStatus(BaseModel):
    """This is what one scope has done and learned."""

    scope: str
    """This is the scope's name."""
    settings: dict[str, int | float]
    """These are its `alpha`, `bands` and `shrinkage`."""
    decisions: int
    """The store has this many of its decisions. Pruned ones don't count."""
    outcomes: int
    """It has learned from this many outcomes, pruned ones included."""
    awaiting_review: int
    """This many decisions can still be reviewed."""
    agents: list[AgentStatus]
    """There is an entry for each agent, version and source of confidence."""
    checks: list[CheckStatus]
    """There is an entry for each verifier and each judge."""
    findings: list[str]
    """These sentences say whether the pool beats its best model, and what its feedback is worth."""
    activity: Activity
    """This is what it did in the period that you asked for, or else ever."""
    before: Activity | None
    """This is what it did in an equally long time before that period."""
    budget: BudgetStatus | None
    """Under a budget, this says how much is spent."""
    warnings: list[str]
    """These sentences name what needs attention, such as an agent that got worse."""


class Status(BaseModel):
    """`Router.status` returns this, and `margin-agents status --json` prints it."""

    scopes: list[ScopeStatus]
    """There is an entry for each scope."""


Identity = int | tuple[str, str, str]
"""An agent's index in the learner or, if it was never graded, its name, version and source."""


@dataclass
class _Answers:
    """One agent's, in the latest decisions."""

    state: AgentState
    places: list[tuple[int, int]] = field(default_factory=list)
    """Each is a decision's index, and that of the answer among its votes and shadows."""
    agreements: list[float] = field(default_factory=list)


def status_of(store: Store, scope: str | None, since: float | None, budget: str | None) -> Status:
    """What is cheap to read for many scopes at once is read so, since a store may have thousands."""
    names, found = store.scopes(scope), []
    for start in range(0, len(names), views.AT_ONCE):
        some = names[start : start + views.AT_ONCE]
        learners, resets = views.learners(store, some), views.resets(store, some)
        done, budgets = periods(store, some, since), budgets_of(store, some, budget)
        for name in some:
            found.append(
                _scope_status(store, name, learners[name], resets[name], done[name], budgets.get(name))
            )
    return Status(scopes=found)


def _scope_status(
    store: Store,
    scope: str,
    learner: Learner,
    resets: Mapping[str, float],
    done: Periods,
    budget: BudgetStatus | None,
) -> ScopeStatus:
    recent, (activity, before, ever) = store.recent(scope, dawid_skene.WINDOW), done
    states = ever.parts(POOL, "state")
    made, waiting = sum(states.values()), states.get("waiting", 0)
    answers, observations = _answers(learner, recent, resets), [decision.observation for decision in recent]
    expected = estimates.expected_grades(learner, [(own.observation, own.grades) for own in recent])
    places = {identity: own.places for identity, own in answers.items() if own.places}
    found = standings(observations, expected, places) if places else {}
    known = {*resets, *(own.state.agent for own in answers.values())}
    for one in activity.agents:
        if one.agent not in known and one.failures:  # it has never answered
            state = AgentState(one.agent, "", "unstated", Trust.new(learner.settings))
            answers[state[:3]] = _Answers(state)
    digests = {digest for index in learner.agents for digest in _field_accuracies(learner, index)}
    field_names = views.field_names(store, scope, digests, dawid_skene.WINDOW)
    agents = [
        _agent_status(learner, identity, own, found.get(identity), field_names)
        for identity, own in answers.items()
    ]
    return ScopeStatus(
        scope=scope,
        settings=vars(learner.settings),
        decisions=made,
        outcomes=learner.evidence,
        awaiting_review=waiting,
        agents=sorted(agents, key=lambda one: one.agent),
        checks=[
            _check_status(check, worth, ever)
            for check, worth in sorted(learner.worths.by_check.items(), key=lambda own: own[0])
        ],
        findings=list(_findings(learner, recent, expected, [(answers[own], found[own]) for own in places])),
        activity=activity,
        before=before,
        budget=budget,
        warnings=[
            *warnings.falls(store, scope, learner, recent, resets),
            *warnings.failing(store, scope, ever),
            *warnings.spent(budget),
            *warnings.never_graded(store, scope, learner),
        ],
    )


def _answers(
    learner: Learner, recent: Sequence[RecentDecision], resets: Mapping[str, float]
) -> dict[Identity, _Answers]:
    answers: dict[Identity, _Answers] = {index: _Answers(state) for index, state in learner.agents.items()}
    for task, (_, seen, _, time) in enumerate(recent):
        agreements = estimates.agreements(seen)
        for place, (index, state) in enumerate(learner.roster.states_of((*seen.votes, *seen.shadows))):
            if state.agent == STUDENT or time < resets.get(state.agent, 0):
                continue
            if index in learner.agents:
                own = answers[index]
            else:
                own = answers.setdefault(state[:3], _Answers(state._replace(shadow=True)))
                own.state = own.state._replace(shadow=own.state.shadow and place >= len(seen.votes))
            own.places.append((task, place))
            own.agreements += agreements[place : place + 1]
    return answers


def _findings(
    learner: Learner,
    recent: Sequence[RecentDecision],
    expected: Sequence[Sequence[Expected]],
    agents: Sequence[tuple[_Answers, Standing]],
) -> Iterator[str]:
    pool = [_grade_of_pool(decision, own) for decision, own in zip(recent, expected, strict=True)]
    # Of an agent's versions, the one that answered last counts, with its usual source of confidence.
    versions = {
        own.state.agent: own.state.version for own, _ in sorted(agents, key=lambda own: own[0].places[-1])
    }
    latest = {
        own.state.agent: (own, standing)
        for own, standing in sorted(agents, key=lambda own: len(own[0].places))
        if own.state.version == versions[own.state.agent]
    }
    voters = {agent: standing for agent, (own, standing) in latest.items() if not own.state.shadow}
    yield from findings.against_best(pool, voters, learner.outcomes)
    for agent in sorted(latest.keys() - voters.keys()):
        yield findings.of_shadow(agent, latest[agent][1], pool, [own.observation for own in recent], expected)
    yield from findings.of_feedback(learner)


def _grade_of_pool(decision: RecentDecision, expected: Sequence[Expected]) -> float:
    seen, marks = decision.observation, decision.grades.marks
    return marks.share(seen.shown) if seen.shown and marks else expected[seen.returned or 0].grade


def _check_status(check: Check, worth: Worth, ever: Tally) -> CheckStatus:
    return CheckStatus(
        name=check.name,
        role=check.role,
        compared=round(worth.compared),
        agreement=1 - worth.contradicted / worth.compared if worth.compared else None,
        odds_ratio=math.exp(worth.gap),
        cost=ever.of(POOL, "judging", check.name) / UNITS if check.role == "judge" else 0,
    )


def _agent_status(
    learner: Learner,
    identity: Identity,
    answers: _Answers,
    standing: Standing | None,
    field_names: Mapping[str, str],
) -> AgentStatus:
    state, count, index = (
        answers.state,
        learner.settings.bands,
        identity if isinstance(identity, int) else -1,
    )
    accuracies = _field_accuracies(learner, index)
    fields = {field_names[digest]: own for digest, own in accuracies.items() if digest in field_names}
    overall, start, alpha = state.trust.overall, Trust.new(learner.settings), learner.settings.alpha
    estimate = standing.accuracy(doubt_of_level(learner, standing)) if standing and learner.outcomes else None
    return AgentStatus(
        agent=state.agent,
        version=None if state.version in ("", ANY_VERSION) else state.version,
        source=state.source,
        shadow=state.shadow,
        **_observed(overall, start.overall, alpha) | {"outcomes": state.outcomes - state.hints},
        answers=len(answers.places),
        estimated_accuracy=estimate.mean if estimate else None,
        interval=(max(estimate.interval[0], 0), min(estimate.interval[1], 1)) if estimate else None,
        agreement=fmean(answers.agreements) if answers.agreements else None,
        weight=learner.scorer().strength(index, learner.roster)[0],
        bands=[
            BandStatus(
                low=number / count,
                high=(number + 1) / count,
                **_observed(band, start.bands[number], alpha),
                factor=state.trust.factor((number + 0.5) / count, learner.settings),
            )
            for number, band in enumerate(state.trust.bands)
        ],
        fields=[
            FieldStatus(name=name, outcomes=outcomes, accuracy=accuracy)
            for name, (outcomes, accuracy) in sorted(fields.items())
        ],
    )


def _field_accuracies(learner: Learner, agent: int) -> dict[str, tuple[int, float]]:
    """The keys are the digests of the fields' names."""
    scorers = learner.scorers.values()
    return {digest: own for scorer in scorers for digest, own in scorer.field_accuracies(agent).items()}


def _observed(now: Averages, start: Averages, alpha: float) -> dict[str, Any]:
    """The averages without the share that their starting value still has, which at first is nearly all."""
    if not now.outcomes:
        return {"outcomes": 0, "stated": None, "accuracy": None}
    left = (1 - alpha) ** now.outcomes
    stated, accuracy = (
        (mean - left * start.accuracy) / (1 - left) for mean in (now.confidence, now.accuracy)
    )
    return {"outcomes": now.outcomes, "stated": abs(round(stated, 9)), "accuracy": abs(round(accuracy, 9))}
