"""Stored JSON has a shape of its own, which can grow."""

import json
from dataclasses import fields, is_dataclass

import numpy as np
import pytest

from margin_agents import Decision, Failure, Response, Router
from margin_agents.answers.comparison.evidence import Grades, Vote
from margin_agents.answers.comparison.fields.slots import Slot
from margin_agents.answers.comparison.likeness import Likeness
from margin_agents.learning.linear.logit import BayesianLogit
from margin_agents.learning.observation import Observation
from margin_agents.learning.scorers import answers
from margin_agents.store import codec, schema
from margin_agents.store.codec.learners import learner_text, read_learner
from tests.support.simulation import Rounds, World, responses


@pytest.mark.parametrize(
    ("stored", "in_memory"),
    [
        (
            [
                *codec.decisions.DECISION,
                "responses",
                "failures",
                "task",
                "time",
                "reason",
                "runner_up",
                "not_asked",
            ],
            Decision.model_fields,
        ),
        (codec.decisions.RESPONSE, Response.model_fields),
        (codec.decisions.FAILURE, Failure.model_fields),
        ([*codec.observations.VOTE, "likeness", "column"], Vote._fields),
        (codec.observations.SLOT, Slot._fields),
        (["shares", *codec.observations.LIKENESS], Likeness._fields),
        (
            [
                "votes",
                "shown",
                "shadows",
                "shadows_before_outcome",
                "pace",
                "shortlist",
                "checked",
                "posterior",
                *codec.observations.OBSERVATION,
                *codec.observations.CHECKED,
            ],
            [field.name for field in fields(Observation)],
        ),
        ([*codec.events.GRADES, "truth", "marks", "by_verifier"], [field.name for field in fields(Grades)]),
    ],
)
def test_it_is_decided_for_every_field_whether_it_is_stored(stored, in_memory):
    assert set(stored) == set(in_memory)


def with_more(value):
    if isinstance(value, dict):
        return {
            name: item if name in ("known", "debts", "answers", "hints") else with_more(item)
            for name, item in value.items()
        } | {"from_a_later_release": 1}
    return list(map(with_more, value)) if isinstance(value, list) else value


def test_fields_that_a_later_release_added_are_skipped():
    router = Router()
    decision = router.decide(responses(a="x", b="y", mute=" "), key="k")
    router.feedback(decision.id, correct=False)
    before = router.decisions("k"), router.status()
    with router._store.database.transaction() as connection:
        for table, name in [
            (schema.decisions, "record"),
            (schema.decisions, "observation"),
            (schema.events, "grades"),
            (schema.scopes, "learner"),
        ]:
            data = with_more(json.loads(connection.scalar(table.select().with_only_columns(table.c[name]))))
            data |= {"votes": [[*vote, "more"] for vote in data.get("votes", ())]}
            connection.execute(table.update().values({name: json.dumps(data)}))
        connection.execute(schema.scopes.update().values(revision=0))
    assert (router.decisions("k"), router.status()) == before
    assert router.feedback(decision.id, truth="y") == 1


@pytest.fixture
def learner():
    rounds = Rounds(max_error=0.1)
    rounds.play(World(a=0.9, b=0.6), 20)
    return rounds.learner


def plain(value):
    if is_dataclass(value):
        return {part.name: plain(getattr(value, part.name)) for part in fields(value)}
    return {key: plain(inner) for key, inner in value.items()} if isinstance(value, dict) else value


def test_a_learner_comes_back_as_it_was(learner):
    again = read_learner(learner_text(learner))
    np.testing.assert_equal(plain(again), plain(learner))


def test_a_model_can_gain_and_lose_weights(learner, monkeypatch):
    text, (_, *kept) = learner_text(learner), answers.WEIGHTS.items()
    monkeypatch.setattr(answers, "WEIGHTS", dict([*kept, ("new", (0.25, 2.0))]))
    monkeypatch.setattr(answers, "PRIOR", BayesianLogit.new(answers.WEIGHTS.values()))
    old, new = learner.scorer().plain.probability, read_learner(text).scorer().plain.probability
    assert new.mean.tolist() == [*old.mean[1:], 0.25]
    assert new.covariance[:-1, :-1].tolist() == old.covariance[1:, 1:].tolist()
    assert new.covariance[-1].tolist() == [0] * len(kept) + [2]
