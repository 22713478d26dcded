"""Records that are merged field by field."""

import json
import pickle
from datetime import date

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, field_validator, model_validator

from margin_agents import Agent, InputError, NoAnswerError, Response, Router
from margin_agents.answers.kinds.structured import MOST_FIELDS
from margin_agents.answers.parsing.jsontext import canonical
from tests.support.invoices import replies, taught

ROUTER = Router()
PEN, INK, PAD = ({"item": item, "price": price} for item, price in [("Pen", 2), ("Ink", 5), ("Pad", 3)])


def merge(*records, router=ROUTER, **options):
    return router.decide(replies(**dict(zip("abcde", records, strict=False))), per_field=True, **options)


class Line(BaseModel):
    item: str
    price: int


class Invoice(BaseModel):
    vendor: str
    due: date | None = None
    lines: list[Line] = []
    total: int | None = None

    @field_validator("vendor")
    @classmethod
    def without_form(cls, vendor):
        return vendor.removesuffix(" Ltd")

    @model_validator(mode="after")
    def adds_up(self):
        if self.total not in (None, sum(line.price for line in self.lines)):
            raise ValueError("the lines don't add up")
        return self


def test_three_wrong_records_make_a_right_one():
    right = {"x": 1, "y": 2, "z": 3}
    records = [right | {key: 0} for key in right]
    decision = merge(*records)
    assert decision.value == json.loads(decision.text) == right
    assert [(one.path, one.value, one.agents) for one in decision.fields] == [
        (("x",), 1, ["b", "c"]),
        (("y",), 2, ["a", "c"]),
        (("z",), 3, ["a", "b"]),
    ]
    assert decision.probability <= min(one.probability for one in decision.fields)
    whole = ROUTER.decide(replies(**dict(zip("abc", records, strict=True))), kind="json")
    assert (whole.value in records, whole.fields) == (True, [])


def test_items_are_matched_by_content_and_voted_in_or_out():
    stray = {"item": "Subtotal", "price": 10}
    decision = merge([PEN | {"price": 20}, INK, PAD], [stray, PEN, INK, PAD | {"price": 30}], [PEN, PAD])
    assert decision.value == [PEN, INK, PAD]
    assert decision.fields[-1].path == (2, "price")


@pytest.mark.parametrize(
    ("first", "second"), [("ACME  corp", "Acme Corp"), (2, 2.0), ("2.50", 2.5), (None, ""), ([], None)]
)
def test_spellings_of_one_value_outvote_another(first, second):
    decision = merge({"x": "other"}, {"x": first}, {"x": second})
    assert decision.value["x"] in (first, second)


def test_versions_and_codes_are_not_numbers():
    assert len(merge({"x": "1.10"}, {"x": "1.1"}).fields[0].agents) == 1
    assert len(merge({"x": "007"}, {"x": 7}).fields[0].agents) == 1


def test_an_invalid_field_costs_only_its_own_vote():
    decision = merge(
        {"vendor": "Wrong", "due": "2026-01-31"},
        {"vendor": "Acme Ltd", "due": "soon"},
        {"vendor": "Acme", "due": "soon"},
        schema=Invoice,
    )
    assert decision.value == Invoice(vendor="Acme", due=date(2026, 1, 31))
    assert not decision.failures


def test_with_no_valid_record_to_be_had_there_is_no_answer():
    with pytest.raises(NoAnswerError, match="vendor"):
        merge({"due": "2026-01-31"}, {"vendor": 5, "total": 0}, schema=Invoice)


def test_a_merge_that_a_validator_refuses_falls_back_to_a_whole_record():
    def priced(*prices):
        lines = [line | {"price": price} for line, price in zip([PEN, INK], prices, strict=True)]
        return {"vendor": "Acme", "lines": lines, "total": sum(prices)}

    decision = merge(priced(2, 50), priced(20, 5), priced(2, 6), priced(3, 5), schema=Invoice)
    assert decision.answer == decision.winner.answer
    assert "don't add up" in decision.warnings[0]


def test_a_verifier_sees_the_merged_record_and_can_overrule_it():
    records = [{"x": 0, "y": 2}, {"x": 1, "y": 0}, {"x": 1, "y": 3}, {"x": 4, "y": 2}]
    passed = merge(
        *records, router=Router(verifier=lambda task, answer: answer == canonical({"x": 1, "y": 2}))
    )
    assert (passed.value, passed.verified) == ({"x": 1, "y": 2}, True)
    overruled = merge(*records, router=Router(verifier=lambda task, answer: "4" in answer))
    assert (overruled.value, overruled.agent, len(overruled.warnings)) == (records[3], "d", 1)


@pytest.mark.slow
def test_each_field_goes_to_the_agent_that_is_good_at_it():
    router = Router()
    played = taught(router, 200, a={"date": 0.7}, b={"total": 0.7})[100:]
    assert sum(decision.value == truth for decision, truth in played) > 70
    right = {
        one.agent: {own.name: own.accuracy for own in one.fields} for one in router.status().scopes[0].agents
    }
    assert right["a"]["date"] < 0.5 < right["a"]["total"]
    assert right["b"]["total"] < 0.5 < right["b"]["date"]


@pytest.mark.slow
def test_probabilities_come_true_and_doubts_mark_the_errors():
    played = taught(Router(max_error=0.1), 300, **{name: {"date": 0.5} for name in "abc"})[100:]
    fields = [(one, one.value == truth[one.path[0]]) for decision, truth in played for one in decision.fields]
    assert sum(one.probability - right for one, right in fields) / len(fields) == pytest.approx(0, abs=0.04)
    records = [decision.probability - (decision.value == truth) for decision, truth in played]
    assert sum(records) / len(records) == pytest.approx(0, abs=0.07)
    trusted = [right for one, right in fields if not one.doubtful]
    assert len(trusted) > 0.7 * len(fields)
    assert sum(trusted) / len(trusted) > 0.95
    assert all(one.abstained == any(own.doubtful for own in one.fields) for one, _ in played)


@pytest.mark.slow
def test_the_cascade_asks_on_while_a_field_is_in_doubt():
    said = {}
    pool = [Agent(lambda messages, name=name: said[name], name=name) for name in "abcd"]
    router = Router(pool, strategy="cascade", max_error=0.05, seed=0)
    taught(router, 150, a={}, b={}, c={}, d={})

    def calls(*totals):
        said.update(
            (name, json.dumps({"number": 1, "total": one})) for name, one in zip("abcd", totals, strict=True)
        )
        return min(len(router.ask("Read it.", per_field=True).responses) for _ in range(5))

    assert calls(5, 5, 5, 5) == 2
    assert calls(5, 6, 7, 8) == 4


def test_value_is_parsed_and_survives_pickling():
    decision = ROUTER.decide(replies(a={"vendor": "Acme"}), schema=Invoice)
    assert pickle.loads(pickle.dumps(decision)).value == decision.value == Invoice(vendor="Acme")
    assert ROUTER.decide([Response(agent="a", answer="1,250")], kind="number").value == 1250
    assert ROUTER.decide([Response(agent="a", answer="1250")]).value == "1250"


def test_compare_goes_through_lists():
    router = Router()
    records = {"a": [PEN | {"price": 9}], "b": [PEN], "c": [PEN | {"item": "A pen"}]}
    responses = replies(**{agent: {"vendor": agent, "lines": lines} for agent, lines in records.items()})
    decision = router.decide(responses, schema=Invoice, compare=["lines.price"], key="k")
    router.feedback(decision.id, truth={"lines": [{"price": 2}]})
    assert [one.grade for one in router.decisions("k")[0].responses] == [0, 1, 1]


@pytest.mark.parametrize("path", ["lines.qty", "lines.price.net", "vendor.name", "vendr"])
def test_compare_refuses_a_path_that_leads_nowhere(path):
    with pytest.raises(InputError, match=path):
        ROUTER.decide(replies(a={"vendor": "Acme"}), schema=Invoice, compare=[path])


def test_a_record_that_is_too_large_is_a_failure_that_says_so():
    assert "Split it up" in merge(list(range(MOST_FIELDS + 1)), [1]).failures[0].error


QUICK = settings(max_examples=60, deadline=None, derandomize=True)
WORDS = st.sampled_from(["red pen", "Red  Pen", "red ink", "pad", "", None, 1, 2.0, True])
KEYS = st.sampled_from("xyz")
VALUES = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=8
)
RECORDS = st.dictionaries(KEYS, VALUES, min_size=1)


def without_order(value):
    if isinstance(value, list):
        return sorted(map(without_order, value), key=repr)
    return {key: without_order(one) for key, one in value.items()} if isinstance(value, dict) else value


def shuffled(value, rng):
    if isinstance(value, list):
        return [shuffled(item, rng) for item in rng.sample(value, len(value))]
    return {key: shuffled(one, rng) for key, one in value.items()} if isinstance(value, dict) else value


@pytest.mark.slow
@QUICK
@given(st.lists(RECORDS, min_size=2, max_size=4), st.randoms())
def test_the_order_of_agents_and_of_items_changes_nothing(records, rng):
    responses = replies(**dict(zip("abcd", records, strict=False)))
    usual = ROUTER.decide(responses, per_field=True)
    assert ROUTER.decide(rng.sample(responses, len(responses)), per_field=True).answer == usual.answer
    assert without_order(merge(shuffled(records[0], rng), *records[1:]).value) == without_order(usual.value)


@pytest.mark.slow
@QUICK
@given(RECORDS, st.integers(1, 3))
def test_agents_that_agree_get_their_record_back(record, count):
    assert merge(*[record] * count).answer == canonical(record)


SCHEMA = {
    "type": "object",
    "properties": {
        "x": {"type": ["string", "null"]},
        "y": {"type": "array", "maxItems": 2, "uniqueItems": True},
    },
    "required": ["x"],
    "dependentRequired": {"y": ["z"]},
}


@pytest.mark.slow
@QUICK
@given(st.lists(RECORDS, min_size=1, max_size=4))
def test_the_result_always_fits_the_schema(records):
    jsonschema.validate(merge({"x": "pad"}, *records, schema=SCHEMA).value, SCHEMA)
