"""A learner as text. Each scorer says what it stores, and the rest is named here."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pydantic_core import to_json

from margin_agents.learning.abstention import ErrorBudget
from margin_agents.learning.agents.accuracy import AccuracyTracker
from margin_agents.learning.agents.roster import Roster
from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.calibration import Averages, Settings, Trust
from margin_agents.learning.checks import Worths
from margin_agents.learning.exploration import BlindSpots
from margin_agents.learning.learner import Learner
from margin_agents.learning.scorers import SCORERS
from margin_agents.learning.silence import ReportRates, Reports
from margin_agents.store.codec.plain import loaded

_AGENT = (
    "agent",
    "version",
    "source",
    "mean_logit",
    "last_outcome",
    "shadow",
    "logit_variance",
    "logit_covariance",
    "prior",
    "hints",
    "steady",
    "peak",
)


def learner_text(learner: Learner) -> str:
    data = {
        "settings": asdict(learner.settings),
        "outcomes": learner.outcomes,
        "untold": learner.roster.untold,
        "taught": dict(learner.taught),
        "agents": [
            {"index": index, **{name: getattr(state, name) for name in _AGENT}, **state.trust._asdict()}
            for index, state in learner.agents.items()
        ],
        "skills": learner.accuracy.stored(),
        "blind_spots": learner.blind_spots,
        "abstention": vars(learner.budget),
        "silence": learner.reports,
        **learner.worths.stored(),
        "hints": dict(learner.hints),
    }
    for scorer in learner.scorers.values():
        data |= scorer.stored()
    return to_json(data).decode()  # This is faster on floats than `json`.


def read_learner(text: str) -> Learner:
    mend = "Run `margin-agents store rebuild` to learn it again from the log"
    with loaded(text, "the learned state", mend) as data:
        settings = Settings(*map(data["settings"].__getitem__, ("alpha", "bands", "shrinkage")))
        states = {agent["index"]: _read_agent(agent) for agent in data["agents"]}
        budget, (*reports, rates) = data["abstention"], data.get("silence", [()])
        recent, grades = tuple(budget["recent"]), tuple(budget.get("grades", budget["recent"]))
        return Learner(
            Roster(settings, states, data["outcomes"], data.get("untold", 0)),
            {scorer.name: scorer.restored(data) for scorer in SCORERS},
            data["taught"],
            AccuracyTracker.restored(data.get("skills")),
            BlindSpots(*data.get("blind_spots", ())),
            ErrorBudget(recent, grades, budget["debts"], budget["answers"]),
            Reports(*reports)._replace(rates=ReportRates(*rates)),
            Worths.restored(data),
            data.get("hints", {}),
        )


def _read_agent(data: Mapping[str, Any]) -> AgentState:
    trust = Trust(Averages(*data["overall"]), tuple(Averages(*band) for band in data["bands"]))
    return AgentState(trust=trust, **{name: data[name] for name in _AGENT if name in data})
