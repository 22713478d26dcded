"""Feedback on a merged record, as reviewers give it, and what is kept of it."""

import json
from contextlib import closing

import pytest

from margin_agents import FeedbackConflictError, InputError, Router
from margin_agents.evaluation import read_history, read_trace, replay, warm_start, write_trace
from margin_agents.learning.scorers.fields.known import MOST_FIELDS
from margin_agents.store import Store, upkeep
from margin_agents.store.codec.learners import learner_text
from tests.support.invoices import replies, taught

PEN, INK = {"item": "Pen", "price": 2}, {"item": "Ink", "price": 5}
RECORDS = replies(
    a={"vendor": "Acme", "total": 7, "lines": [PEN, INK]},
    b={"vendor": "Acne", "total": 7, "lines": [PEN, INK]},
    c={"vendor": "Acme", "total": 9, "lines": [PEN]},
)


def untimed(router):
    times = {"median_seconds", "p95_seconds", "slowest_seconds"}
    return router.status().scopes[0].model_dump(exclude={"activity": times})


def graded(*feedback, **options):
    router = Router()
    decision = router.decide(RECORDS, per_field=True, key="k", **options)
    for given in feedback:
        router.feedback(decision.id, **given)
    return router, [one.grade for one in router.decisions("k")[0].responses]


@pytest.mark.parametrize(
    ("truth", "grades"),
    [
        ({"vendor": "ACME"}, [1, 0, 1]),
        ({"vendor": None}, [0, 0, 0]),
        ({"vendor": "Acme", "total": 7}, [1, 0.5, 0.5]),
        ({"lines": [INK, PEN]}, [1, 1, 0.5]),
        ({"lines": [{"item": "Pen"}]}, [0.5, 0.5, 1]),
        ({"lines": {1: {"price": 5}}}, [1, 1, 0]),
    ],
)
def test_a_truth_grades_only_the_fields_that_it_has(truth, grades):
    assert graded({"truth": truth})[1] == grades


def test_more_fields_later_end_as_if_they_had_come_together():
    parts, _ = graded({"truth": {"vendor": "Acme"}}, {"truth": {"total": 7}})
    together, _ = graded({"truth": {"vendor": "Acme", "total": 7}})
    assert untimed(parts) == untimed(together)
    assert parts.feedback(key="k", truth={"total": 7.0}) == 0


def test_a_contradiction_names_its_field_and_replace_mends_it():
    router, _ = graded({"truth": {"total": 7}})
    with pytest.raises(FeedbackConflictError, match="'total'"):
        router.feedback(key="k", truth={"total": 9})
    router.feedback(key="k", truth={"total": 9}, replace=True)
    assert untimed(router) == untimed(graded({"truth": {"total": 9}})[0])


def test_a_thumb_up_grades_every_field_and_one_down_lowers_the_probability():
    assert graded({"correct": True})[1] == pytest.approx([1, 5 / 6, 0.5])
    router, _ = graded({"correct": False})
    assert router.decide(RECORDS, per_field=True).probability < router.decisions("k")[0].probability
    with pytest.raises(FeedbackConflictError):
        graded({"correct": True}, {"truth": {"total": 9}})


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({}, "no field"),
        ({"totl": 7}, "totl"),
        ({"total": "seven"}, "total"),
        ({"lines": {5: None}}, "no item 5"),
    ],
)
def test_a_bad_truth_is_refused(truth, message):
    fields = {"vendor": {}, "total": {"type": "number"}, "lines": {"type": "array"}}
    with pytest.raises(InputError, match=message):
        graded({"truth": truth}, schema={"type": "object", "properties": fields})


@pytest.mark.slow
def test_one_long_document_teaches_less_than_as_many_short_ones():
    def lead(documents, fields):
        router, keys = Router(), [f"f{number}" for number in range(fields)]
        for _ in range(documents):
            responses = replies(a=dict.fromkeys(keys, 1), b=dict.fromkeys(keys, 2))
            router.feedback(router.decide(responses, per_field=True).id, truth=dict.fromkeys(keys, 1))
        good, bad = router.status().scopes[0].agents
        return good.weight - bad.weight

    assert 0 < lead(1, 100) < 0.8 * lead(100, 1)


def test_keys_that_are_data_do_not_grow_the_state_or_push_out_the_usual_fields():
    router = Router()
    for number in range(12):
        record = {"total": 1} | {f"{number}/{key}": 1 for key in range(MOST_FIELDS // 2)}
        router.feedback(router.decide(replies(a=record), per_field=True).id, truth=record)
    outcomes = {one.name: one.outcomes for one in router.status().scopes[0].agents[0].fields}
    assert (len(outcomes), outcomes["total"]) == (MOST_FIELDS, 12)


def test_the_store_gives_the_fields_back_and_rebuilds_the_same_state(address):
    router = Router(store=address)
    taught(router, 10, a={}, b={})
    decision = router.decide(RECORDS, per_field=True, key="k")
    router.feedback(key="k", correct=False)
    assert router.decisions("k")[0].fields == decision.fields
    if address != ":memory:":
        with closing(Store(address)) as store:
            before = learner_text(store.learner("json"))
            upkeep.rebuild(store, "json")
            assert json.loads(learner_text(store.learner("json"))) == json.loads(before)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["trace.jsonl", "trace.csv"])
def test_replay_scores_the_merged_records_from_a_store_or_an_export(tmp_path, name):
    router = Router(store=tmp_path / "a.db")
    played = taught(router, 40, a={"date": 0.6}, b={"total": 0.6}, c={"number": 0.6})
    share = sum(decision.value[key] == truth[key] for decision, truth in played for key in truth) / 1.2
    history = read_history(tmp_path / "a.db")
    write_trace(history, tmp_path / name)
    for trace in (history, tmp_path / name):
        result = replay(trace, shuffles=0)
        assert result.accuracy["learned"] == pytest.approx(share)
        assert result.against_best.call == "better"
    warm_start(read_trace(tmp_path / name), tmp_path / "b.db", "json")
    # Fields are learned under digests, and get their names from the decisions on record.
    Router(store=tmp_path / "b.db").decide(played[0][0].responses, per_field=True)
    imported, own = (one.status().scopes[0].agents for one in (Router(store=tmp_path / "b.db"), router))
    assert [(one.weight, one.fields) for one in imported] == [(one.weight, one.fields) for one in own]


def test_an_edited_export_is_refused(tmp_path):
    taught(Router(store=tmp_path / "a.db"), 2, a={}, b={})
    write_trace(read_history(tmp_path / "a.db"), path := tmp_path / "trace.jsonl")
    path.write_text(path.read_text().replace('[0, "field"', '[7, "field"'))
    with pytest.raises(InputError, match="line 1: fields"):
        read_trace(path)
