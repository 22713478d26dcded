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
    """Recent averages over the replies whose confidence lay from `low` to `high`."""

    low: float
    high: float
    outcomes: int
    stated: float | None
    accuracy: float | None
    factor: float
    """What a stated confidence in this band is multiplied by (Eq. 6)."""


class FieldStatus(BaseModel):
    """One agent's record at one field, under `per_field`."""

    name: str
    """The field's path without indexes. `lines[]` is whether an item belongs, and `*` any key."""
    outcomes: int
    accuracy: float


class AgentStatus(BaseModel):
    agent: str
    version: str | None
    source: str
    shadow: bool = False
    """It has been graded, but has never had a vote."""
    outcomes: int
    stated: float | None
    accuracy: float | None
    """Over its recent graded answers, which may have been picked for being hard."""
    answers: int = 0
    """In the scope's latest decisions, graded or not. The next two are over these."""
    estimated_accuracy: float | None = None
    """It would be right this often on all those tasks. It is `None` where the feedback can't tell."""
    interval: tuple[float, float] | None = None
    """The accuracy lies in here, with a chance of 95%."""
    agreement: float | None = None
    """With the other agents."""
    weight: float
    """What its usual vote adds to an answer's log-odds, given the other agents."""
    bands: list[BandStatus]
    fields: list[FieldStatus] = []


class CheckStatus(BaseModel):
    """What a verifier or a judge has turned out to be worth."""

    name: str
    role: str
    compared: int
    """People have graded so many of the answers that it graded. Older ones fade."""
    agreement: float | None
    odds_ratio: float
    """Its pass makes an answer this many times as likely as its fail does."""
    cost: float


class ScopeStatus(BaseModel):
    scope: str
    settings: dict[str, int | float]
    decisions: int
    """On record now. Pruned ones don't count."""
    outcomes: int
    """All that have ever taught."""
    awaiting_review: int
    agents: list[AgentStatus]
    checks: list[CheckStatus]
    findings: list[str]
    activity: Activity
    """In the period that was asked for, or else ever."""
    before: Activity | None
    """In as long a time before that period."""
    budget: BudgetStatus | None
    warnings: list[str]


class Status(BaseModel):
    scopes: list[ScopeStatus]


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
    # Of an agent's versions, the one that answered last counts.
    latest = {
        own.state.agent: (own, standing)
        for own, standing in sorted(agents, key=lambda own: own[0].places[-1])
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
