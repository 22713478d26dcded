"""What the pool has done and learned, as plain data."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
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
    """It would be right this often on all of the latest 1,000 tasks, so compare agents by this. It covers
    every source of confidence, and is `None` where the feedback can't tell.
    """
    interval: tuple[float, float] | None = None
    """This is the 95% interval of the estimated accuracy."""
    agreement: float | None = None
    """It agreed with the other agents this often, whatever its source of confidence."""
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
"""This is an agent's index in the learner or, if it was never graded, its name, version and source."""
Version = tuple[str, str]
"""This is an agent's name and version."""


@dataclass
class _Answers:
    """These are one agent's answers in the latest decisions."""

    state: AgentState
    places: list[tuple[int, int]] = field(default_factory=list)
    """Each is a decision's index, and that of the answer among its votes and shadows."""
    agreements: list[float] = field(default_factory=list)
    standing: Standing | None = None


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
    answers = _answers(learner, recent, resets)
    versions = _by_version(answers.values())
    expected = estimates.expected_grades(learner, [(task.observation, task.grades) for task in recent])
    if places := {version: given.places for version, given in versions.items() if given.places}:
        for version, standing in standings([task.observation for task in recent], expected, places).items():
            versions[version].standing = standing
    known = {*resets, *(agent for agent, _ in versions)}
    for asked in activity.agents:
        if asked.agent not in known and asked.failures:  # It has never answered.
            state = AgentState(asked.agent, "", "unstated", Trust.new(learner.settings))
            answers[state[:3]] = versions[state[:2]] = _Answers(state)
    digests = {digest for index in learner.agents for digest in _field_accuracies(learner, index)}
    field_names = views.field_names(store, scope, digests, dawid_skene.WINDOW)
    agents = [
        _agent_status(learner, identity, given, versions[given.state[:2]], field_names)
        for identity, given in answers.items()
    ]
    return ScopeStatus(
        scope=scope,
        settings=vars(learner.settings),
        decisions=sum(states.values()) - states.get("superseded", 0),
        outcomes=learner.evidence,
        awaiting_review=states.get("waiting", 0),
        agents=sorted(agents, key=attrgetter("agent")),
        checks=[
            _check_status(check, worth, ever)
            for check, worth in sorted(learner.worths.by_check.items(), key=itemgetter(0))
        ],
        findings=list(_findings(learner, recent, expected, versions.values())),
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
                given = answers[index]
            else:
                given = answers.setdefault(state[:3], _Answers(state._replace(shadow=True)))
                given.state = given.state._replace(shadow=given.state.shadow and place >= len(seen.votes))
            given.places.append((task, place))
            given.agreements += agreements[place : place + 1]
    return answers


def _by_version(answers: Iterable[_Answers]) -> dict[Version, _Answers]:
    """Join an agent's sources of confidence. It may well leave its confidence out when it is wrong."""
    versions: dict[Version, _Answers] = {}
    for given in answers:
        joined = versions.setdefault(given.state[:2], _Answers(given.state))
        joined.state = joined.state._replace(shadow=joined.state.shadow and given.state.shadow)
        joined.places = sorted(joined.places + given.places)
        joined.agreements += given.agreements
    return versions


def _findings(
    learner: Learner,
    recent: Sequence[RecentDecision],
    expected: Sequence[Sequence[Expected]],
    versions: Iterable[_Answers],
) -> Iterator[str]:
    pool = list(map(_grade_of_pool, recent, expected))
    # Of an agent's versions, the one that answered last counts.
    latest = {
        given.state.agent: (given.standing, given.state.shadow)
        for given in sorted(versions, key=lambda given: given.places[-1:])
        if given.standing
    }
    voters = {agent: standing for agent, (standing, is_shadow) in latest.items() if not is_shadow}
    yield from findings.against_best(pool, voters, learner.outcomes)
    observations = [task.observation for task in recent]
    for agent in sorted(latest.keys() - voters.keys()):
        yield findings.of_shadow(agent, latest[agent][0], pool, observations, expected)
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
    version: _Answers,
    field_names: Mapping[str, str],
) -> AgentStatus:
    state, standing, count = answers.state, version.standing, learner.settings.bands
    index = identity if isinstance(identity, int) else -1
    accuracies = _field_accuracies(learner, index)
    fields = {field_names[digest]: record for digest, record in accuracies.items() if digest in field_names}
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
        agreement=fmean(version.agreements) if version.agreements else None,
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
    return {digest: record for scorer in scorers for digest, record in scorer.field_accuracies(agent).items()}


def _observed(now: Averages, start: Averages, alpha: float) -> dict[str, Any]:
    """Take out of the averages what is left of their starting value, which at first is nearly all."""
    if not now.outcomes:
        return {"outcomes": 0, "stated": None, "accuracy": None}
    left = (1 - alpha) ** now.outcomes
    stated, accuracy = (
        (mean - left * start.accuracy) / (1 - left) for mean in (now.confidence, now.accuracy)
    )
    return {"outcomes": now.outcomes, "stated": abs(round(stated, 9)), "accuracy": abs(round(accuracy, 9))}
