"""A learner as text."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from pydantic_core import to_json

from margin_agents.learning.abstention import MANY_ANSWERS, ErrorBudget
from margin_agents.learning.agents.accuracy import Accuracies, Change, Lead, Skills
from margin_agents.learning.agents.state import AgentState
from margin_agents.learning.calibration import Averages, Settings, Trust
from margin_agents.learning.exploration import BlindSpots
from margin_agents.learning.learner import Learner, Reports
from margin_agents.learning.linear.logit import BayesianLogit
from margin_agents.learning.linear.weights import AgentWeights
from margin_agents.learning.scorers import probability
from margin_agents.learning.scorers.fields.known import Field, KnownFields, Skill, Weight
from margin_agents.learning.scorers.fields.model import RECORD_PRIOR, RECORD_WEIGHTS, FieldModel
from margin_agents.learning.scorers.fields.vote import FieldVote
from margin_agents.learning.scorers.replies import ReplyScores
from margin_agents.learning.scorers.vote import LearnedVote
from margin_agents.store.codec import _fields, _known, loaded

_SETTINGS = ("alpha", "bands", "shrinkage")
_AGENT = (
    "agent",
    "version",
    "source",
    "mean_logit",
    "last_outcome",
    "shadow",
    "logit_variance",
    "logit_covariance",
)

Weights = TypeVar("Weights", bound=AgentWeights)


def learner_text(learner: Learner) -> str:
    data = {
        "settings": _fields(learner.settings, _SETTINGS),
        "outcomes": learner.outcomes,
        "agents": [
            {"index": index, **_fields(one, _AGENT), "overall": one.trust.overall, "bands": one.trust.bands}
            for index, one in learner.agents.items()
        ],
        "vote": _weights_data(learner.vote),
        "replies": _weights_data(learner.replies),
        "fields": _field_model_data(learner.fields) if learner.fields.vote.agents else None,
        "skills": {
            **_weights_data(learner.skills.accuracies),
            "changes": [[agent, *one] for agent, one in learner.skills.changes.items()],
            "lead": learner.skills.lead,
        },
        "unit": learner.unit,
        "blind_spots": learner.blind_spots,
        "probability": _model_data(learner.probability_model, list(probability.WEIGHTS)),
        "abstention": _fields(learner.budget, ("recent", "debts", "answers")),
        "reports": learner.reports,
    }
    return to_json(data).decode()  # written at each outcome, and faster on floats than `json`


def read_learner(text: str) -> Learner:
    mend = "Run `margin-agents store rebuild` to learn it again from the log"
    with loaded(text, "the learned state", mend) as data:
        return Learner(
            settings=Settings(**_known(data["settings"], _SETTINGS)),
            outcomes=data["outcomes"],
            agents={one["index"]: _read_agent(one) for one in data["agents"]},
            vote=_read_weights(LearnedVote, data["vote"]),
            replies=_read_weights(ReplyScores, data["replies"]) if "replies" in data else ReplyScores.new(),
            fields=_read_field_model(data["fields"]) if data.get("fields") else FieldModel(),
            skills=_read_skills(data["skills"]) if "skills" in data else Skills(),
            unit=data.get("unit", "answer"),
            blind_spots=BlindSpots(*data.get("blind_spots", ())),
            probability_model=_read_model(data["probability"], probability.PRIOR, list(probability.WEIGHTS)),
            budget=_read_budget(data["abstention"]),
            reports=Reports(*data["reports"]),
        )


def _read_skills(data: Mapping[str, Any]) -> Skills:
    changes = {agent: Change(*one) for agent, *one in data["changes"]}
    return Skills(_read_weights(Accuracies, data), changes, Lead(*data["lead"]))


def _read_budget(data: Mapping[str, Any]) -> ErrorBudget:
    answers = dict.fromkeys(data["debts"], MANY_ANSWERS) | data.get("answers", {})  # format 1 didn't count
    return ErrorBudget(tuple(data["recent"]), data["debts"], answers)


def _read_agent(data: Mapping[str, Any]) -> AgentState:
    trust = Trust(Averages(*data["overall"]), tuple(Averages(*band) for band in data["bands"]))
    return AgentState(trust=trust, **_known(data, _AGENT))


def _field_model_data(model: FieldModel) -> dict[str, Any]:
    known = {
        name: [*one.offset, one.outcomes, one.last_outcome]
        + [[index, *skill.weight, skill.outcomes, skill.accuracy] for index, skill in one.skills.items()]
        for name, one in model.known.by_name.items()
    }
    record = _model_data(model.record, list(RECORD_WEIGHTS))
    return {"vote": _weights_data(model.vote), "record": record, "known": known}


def _read_field_model(data: Mapping[str, Any]) -> FieldModel:
    known = {
        name: Field(
            Weight(*one[:2]), {own[0]: Skill(Weight(*own[1:3]), *own[3:5]) for own in one[4:]}, *one[2:4]
        )
        for name, one in data["known"].items()
    }
    record = _read_model(data["record"], RECORD_PRIOR, list(RECORD_WEIGHTS))
    return FieldModel(_read_weights(FieldVote, data["vote"]), KnownFields(known), record)


def _weights_data(weights: AgentWeights) -> dict[str, Any]:
    return {"agents": weights.agents, **_model_data(weights.model, weights.weights)}


def _read_weights(kind: type[Weights], data: Mapping[str, Any]) -> Weights:
    new = kind.new(tuple(data["agents"]))
    return kind(new.agents, _read_model(data, new.model, new.weights))


def _model_data(model: BayesianLogit, weights: Sequence[str]) -> dict[str, Any]:
    packed = base64.b64encode(model.covariance.astype("<f8").tobytes()).decode()
    return {"weights": weights, "mean": model.mean.tolist(), "covariance": packed}


def _read_model(data: Mapping[str, Any], prior: BayesianLogit, weights: Sequence[str]) -> BayesianLogit:
    """Weights go by name, so a model can gain one, which starts from its prior, or lose one."""
    places = {name: place for place, name in enumerate(data["weights"])}
    ours = [place for place, name in enumerate(weights) if name in places]
    stored = [places[weights[place]] for place in ours]
    packed = np.frombuffer(base64.b64decode(data["covariance"]), "<f8").reshape(len(places), len(places))
    mean, covariance = prior.mean.copy(), prior.covariance.copy()
    mean[ours] = np.array(data["mean"], dtype=float)[stored]
    covariance[np.ix_(ours, ours)] = packed[np.ix_(stored, stored)]
    return BayesianLogit(mean, covariance)
