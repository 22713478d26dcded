import json
from datetime import date
from typing import Annotated

import jsonschema
import pytest
from pydantic import AfterValidator, BaseModel, field_validator

from margin_agents.answers import make_kind, read_reply
from margin_agents.errors import InputError


class Buyer(BaseModel):
    name: str
    vip: bool = False


class Order(BaseModel):
    buyer: Buyer
    total: float
    due: date | None = None

    @field_validator("total")
    @classmethod
    def positive(cls, total):
        assert total > 0
        return total


class Verdict(BaseModel):
    answer: str
    confidence: float


ANY, ORDER = make_kind("json"), make_kind(schema=Order)
BODY = '{"total": 30.0, "buyer": {"name": "Ife"}}'
CANONICAL = '{"buyer": {"name": "Ife", "vip": false}, "due": null, "total": 30}'


@pytest.mark.parametrize(
    "reply",
    [
        f'{{"answer": {BODY}, "confidence": 0.8}}',
        f'```json\n{{"confidence": "80%", "answer": {BODY}}}\n```',
        f"{BODY}\nConfidence: 80%",
        f"Answer: {BODY} Confidence: 80%",
        f"Here it is:\n```json\n{BODY}\n```\nSee note [1].\nConfidence: 80%",
        f'{{"total": 1, "buyer": {{"name": "Bo"}}}}\nNo, rather:\n{BODY}\nConfidence: 80%',
        "{'total': 30, 'buyer': {'name': 'Ife',},}\nConfidence: 80%",
        '{"total": 30, "buyer": {"name": "Ife"}, "confidence": 0.8}',
    ],
)
def test_one_value_however_it_is_written(reply):
    reading = read_reply(reply, ORDER)
    assert (reading.answer, reading.confidence) == (CANONICAL, 0.8)
    assert json.loads(reading.text) == json.loads(BODY)


@pytest.mark.parametrize("kind", [ANY, ORDER])
def test_json_cut_off_anywhere_is_no_answer(kind):
    whole = '{"buyer": {"name": "I}e"}, "total": 30, "tags": ["a", [1]]}'
    assert read_reply(whole, kind).answer
    assert {read_reply(whole[:end], kind).answer for end in range(len(whole))} == {None}


@pytest.mark.parametrize(
    "reply",
    [
        '{"total": "thirty", "buyer": {"name": "Ife"}}',
        '{"total": -1, "buyer": {"name": "Ife"}}',
        '{"total": NaN, "buyer": {"name": "Ife"}}',
        '{"answer": {"total": 30}, "confidence": 0.9}',
        f'{BODY}\nNo, rather:\n{{"total": 31}}',
        "I found no order.",
        "[" * 5000 + "]" * 5000,
    ],
    ids=lambda reply: reply[:30],
)
def test_what_does_not_fit_the_schema_is_no_answer(reply):
    assert read_reply(reply, ORDER).answer is None


@pytest.mark.parametrize(
    ("reply", "confidence"),
    [
        ('{"answer": "yes", "confidence": 0.3}', None),
        ('{"answer": "yes", "confidence": 0.3}\nConfidence: 90%', 0.9),
        ('{"answer": {"answer": "yes", "confidence": 0.3}, "confidence": 0.9}', 0.9),
    ],
)
def test_the_callers_own_confidence_field_is_kept(reply, confidence):
    reading = read_reply(reply, make_kind(schema=Verdict))
    assert (reading.answer, reading.confidence) == ('{"answer": "yes", "confidence": 0.3}', confidence)


@pytest.mark.parametrize(
    "value", [[1, 2], "a [1] b", 4, None, {"note": "line\nfeed\ttab", "path": "C:\\frac"}]
)
def test_any_value_can_be_the_answer(value):
    reading = read_reply(json.dumps({"answer": value, "confidence": 0.5}), ANY)
    assert json.loads(reading.answer) == value


def test_latex_keeps_its_backslashes():
    latex = r"\frac{1}{2} \times \sqrt{\beta}"
    assert json.loads(read_reply(f'{{"f": "{latex}"}}', ANY).answer) == {"f": latex}
    assert read_reply(f'{{"answer": "{latex}", "confidence": 1}}', make_kind("math")).answer == latex


def test_truths_as_users_give_them():
    truths = [Order(buyer=Buyer(name="Ife"), total=30), json.loads(BODY), BODY]
    assert {ORDER.clean(truth) for truth in truths} == {CANONICAL}
    for truth, message in [({"total": 30}, "buyer"), ("{broken", "not JSON"), (object(), "not JSON")]:
        with pytest.raises(InputError, match=message):
            ORDER.clean(truth)


def test_answers_agree_if_they_validate_to_one_object():
    class Stop(BaseModel):
        town: Annotated[str, AfterValidator(str.lower)]

    class Fare(BaseModel):
        cents: Annotated[int, AfterValidator(lambda euros: 100 * euros)]

    kind = make_kind(schema=Stop)
    assert read_reply('{"town": "GENT"}', kind).answer == kind.clean(Stop(town="Gent")) == '{"town": "gent"}'
    assert read_reply('{"cents": 2}', make_kind(schema=Fare)).answer == '{"cents": 2}'


def test_only_the_compared_fields_count():
    kind = make_kind(schema=Order, compare=["total", "buyer.name"])
    assert kind.same(CANONICAL, kind.clean({"total": 30, "buyer": {"name": "Ife", "vip": True}}))
    assert not kind.same(CANONICAL, kind.clean({"total": 30, "buyer": {"name": "Bo"}}))
    assert make_kind(schema=Order, compare=["total"]).clean({"total": 30}) == '{"due": null, "total": 30}'


def test_true_is_not_one_and_missing_fields_do_not_agree():
    kind = make_kind(compare=["paid"])
    assert not kind.same('{"paid": true}', '{"paid": 1}')
    assert not kind.same('{"a": 1}', '{"a": 2}')


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (Order, json.loads(BODY), {"total": 1, "buyer": {}}),
        ({"type": "object", "properties": {"next": {"$ref": "#"}}}, {"next": {"next": {}}}, {"next": 1}),
    ],
)
def test_the_response_format_makes_room_for_the_confidence(schema, good, bad):
    kind = make_kind(schema=schema)
    assert kind.response_format(verbalized=False)["json_schema"]["schema"] == kind.options()["schema"]
    wrapped = jsonschema.Draft202012Validator(kind.response_format(verbalized=True)["json_schema"]["schema"])
    assert wrapped.is_valid({"answer": good, "confidence": 0.5})
    assert not wrapped.is_valid({"answer": bad, "confidence": 0.5})


@pytest.mark.parametrize("schema", [{"total": "number"}, {"type": "number", "minimum": float("nan")}])
def test_what_only_looks_like_a_schema_is_refused(schema):
    with pytest.raises(InputError, match="JSON Schema"):
        make_kind(schema=schema)


def test_fields_are_compared_only_in_an_object():
    assert make_kind(compare=["total"]).read("391") is None


@pytest.mark.parametrize(
    "text",
    ["sin\tan", "line\neq", "up\right", "page\fone", "a\bcd", "A:\tyes", "C:\\temp\\new", r"\frac{1}{2}"],
)
def test_valid_json_is_never_altered(text):
    assert json.loads(read_reply(json.dumps({"text": text}), ANY).answer) == {"text": text}


@pytest.mark.parametrize("text", [r"C:\Users\tina\notes", r"logs\today\app", r"\d+\b", r"\alpha \to \beta"])
@pytest.mark.parametrize("quote", "\"'")
def test_a_writer_that_does_not_escape_keeps_every_backslash(text, quote):
    assert json.loads(read_reply(f'{{"text": {quote}{text}{quote}}}', ANY).answer) == {"text": text}


@pytest.mark.parametrize(
    "reply",
    [
        r'{"a": "Solve it:\nx = \alpha"}',
        r'{"a": "C:\Users", "b": "first\nsecond"}',
        r'{"a": "\\server\share"}',
        r'{"a": "C:\temp\new.txt"}',
        r'{"a": "\frac{1}{2}"}',
    ],
)
def test_a_backslash_that_could_mean_two_things_is_no_answer(reply):
    assert read_reply(reply, ANY).answer is None
    assert "backslash" in ANY.why_unread(reply)


@pytest.mark.parametrize("word", ["allOf", "anyOf", "prefixItems"])
def test_a_schema_whose_references_multiply_is_refused(word):
    levels = {f"n{n}": {word: [{"$ref": f"#/$defs/n{n + 1}"}] * 3} for n in range(25)}
    with pytest.raises(InputError, match="20,000 references"):
        make_kind(schema={"$ref": "#/$defs/n0", "$defs": levels | {"n25": {}}})


@pytest.mark.parametrize("word", ["allOf", "anyOf"])
@pytest.mark.parametrize(("leaf", "fits"), [({}, True), (1, False)])
def test_a_recursion_that_doubles_is_followed_once_for_each_level(word, leaf, fits):
    schema = {word: [{"type": "object", "properties": {"next": {"$ref": "#"}}}] * 2}
    value = leaf
    for _ in range(40):
        value = {"next": value}
    kind = make_kind(schema=schema, per_field=True)
    assert kind.schema.invalid_fields(value) == (set() if fits else {("next",) * 40})


def test_a_huge_value_is_read_but_not_mended():
    items = json.dumps([{"id": number} for number in range(20_000)])
    assert read_reply(items, make_kind("json")).answer == items
    assert read_reply(items.replace('"', "'"), make_kind("json")).answer is None


@pytest.mark.parametrize(("last", "fits"), [({"id": True}, True), ({"id": 1.0}, False)])
def test_many_items_are_checked_for_repeats(last, fits):
    items = json.dumps([*({"id": number} for number in range(5000)), last])
    kind = make_kind(schema={"type": "array", "uniqueItems": True})
    assert (read_reply(items, kind).answer is not None) == fits
