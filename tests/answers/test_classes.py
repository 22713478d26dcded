"""With a pydantic class, the class decides what fits and what agrees."""

import json
import uuid
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    computed_field,
    create_model,
    model_validator,
)
from pydantic.alias_generators import to_camel

from margin_agents import Agent, InputError, NoAnswerError, Router
from margin_agents.answers import make_kind, read_reply

BOTH_WAYS = pytest.mark.parametrize("per_field", [False, True])
DOTTED = Annotated[date, BeforeValidator(lambda text: datetime.strptime(text, "%d.%m.%Y").date())]
CENTS = Annotated[int, AfterValidator(lambda euros: 100 * euros)]


def pool(*values, store=":memory:"):
    agents = [Agent(lambda _, value=value: json.dumps(value), name=f"m{n}") for n, value in enumerate(values)]
    return Router(agents, store=store)


def grades(router, decision, truth):
    router.feedback(decision.id, truth=truth, replace=True)
    responses = sorted(router.decision(decision.id).responses, key=lambda response: response.agent)
    return [response.grade == 1 for response in responses]


# A type, three spellings of one value, and another value.
SPELLINGS = [
    (Decimal, 8.5, "8.50", "0.85E1", "8.05"),
    (Decimal | None, 1200, "1200.00", "12E2", None),
    (frozenset[int], [3, 1], [1, 3, 1], [1, 3], [1]),
    (
        datetime,
        "2025-03-01T09:00+01:00",
        "2025-03-01T08:00:00Z",
        "2025-03-01T03:00-05:00",
        "2025-03-01T09:00Z",
    ),
    (list[timedelta], ["PT60M"], ["PT1H"], ["PT3600S"], ["PT2H"]),
    (dict[str, Decimal], {"net": "1.0"}, {"net": 1}, {"net": "1.000"}, {"net": 2}),
]


@BOTH_WAYS
@pytest.mark.parametrize(("annotation", "first", "second", "truth", "other"), SPELLINGS)
def test_equal_values_agree_also_where_the_class_is_unknown(
    tmp_path, per_field, annotation, first, second, truth, other
):
    model = create_model("Entry", part=(annotation, ...))
    router = pool({"part": other}, {"part": first}, {"part": second}, store=tmp_path / "s.db")
    decision = router.ask("Read it.", schema=model, per_field=per_field)
    assert decision.value == model(part=truth)
    assert grades(Router(store=tmp_path / "s.db"), decision, {"part": truth}) == [False, True, True]


@BOTH_WAYS
def test_the_answer_keeps_its_time_zone(per_field):
    model = create_model("Flight", leaves=(datetime, ...), booked=(datetime, ...))
    record = {"leaves": "2025-03-01T09:00:00+01:00", "booked": "2025-03-01T08:00:00Z"}
    assert json.loads(pool(record).ask("When?", schema=model, per_field=per_field).answer) == record


def test_a_plain_schema_compares_strings_and_order_exactly():
    assert not make_kind(schema={"type": "array", "uniqueItems": True}).same("[1, 2]", "[2, 1]")
    assert not make_kind(schema=create_model("Build", tag=(str | Decimal, ...))).same(
        '{"tag": "1.10"}', '{"tag": "1.1"}'
    )


@BOTH_WAYS
@pytest.mark.parametrize(
    ("annotation", "first", "second", "other"),
    [
        (Annotated[float, BeforeValidator(lambda text: str(text).strip("€ "))], "€ 4.5", 4.5, "€5"),
        (Annotated[Literal["due", "paid"], BeforeValidator(str.lower)], "PAID", "paid", "Due"),
        (DOTTED, "01.03.2025", "1.3.2025", "3.1.2025"),
        (CENTS, 2, "2", 3),
        (SecretStr, "abc", "abc", "abd"),
    ],
)
def test_validators_see_replies_and_truths(tmp_path, per_field, annotation, first, second, other):
    model = create_model("Entry", part=(annotation, ...))
    router = pool({"part": other}, {"part": first}, {"part": second}, store=tmp_path / "s.db")
    decision = router.ask("Read it.", schema=model, per_field=per_field)
    assert decision.value == model(part=first)
    assert grades(router, decision, {"part": second}) == [False, True, True]
    assert grades(Router(store=tmp_path / "s.db"), decision, model(part=first)) == [False, True, True]


class Parcel(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    weight: int = Field(validation_alias=AliasChoices("kg", "weight"), serialization_alias="mass")
    code: str = Field("none", exclude=True)
    stops: list[str] = Field(default_factory=lambda: ["depot"])

    @computed_field
    def grams(self) -> int:
        return 1000 * self.weight


@BOTH_WAYS
def test_aliases_defaults_and_serializers_make_no_difference(per_field):
    router = pool({"kg": 2}, {"weight": 2, "stops": ["depot"]}, {"kg": 2, "code": "x"})
    decision = router.ask("Read it.", schema=Parcel, per_field=per_field)
    assert json.loads(decision.answer) == {"kg": 2, "code": "none", "stops": ["depot"]}
    assert grades(router, decision, Parcel(kg=2)) == [True, True, False]


def test_a_field_that_the_class_mends_votes_beside_a_broken_one():
    price = Annotated[float, BeforeValidator(lambda text: str(text).strip("€"))]
    model = create_model("Line", price=(price, ...), count=(int, ...))
    router = pool({"price": 9, "count": 1}, *[{"price": "€4", "count": "many"}] * 2)
    assert router.ask("Read it.", schema=model, per_field=True).value == model(price=4, count=1)


def test_what_only_the_schema_says_still_holds():
    kind = make_kind(schema=create_model("Pet", sort=(str, Field(json_schema_extra={"enum": ["cat"]}))))
    assert (kind.read('{"sort": "cat"}'), kind.read('{"sort": "dog"}')) == ('{"sort": "cat"}', None)


def test_a_default_that_its_own_type_refuses_is_left_out():
    model = create_model("Loose", name=(str, ...), note=(str, None))
    assert pool({"name": "Ife"}).ask("Who?", schema=model).value == model(name="Ife")


def test_a_dataclass_decides_too():
    @dataclass
    class Fee:
        amount: Decimal

    assert make_kind(schema=Fee).same('{"amount": "3.10"}', '{"amount": 3.1}')


def test_providers_get_the_class_s_own_schema():
    sent = make_kind(schema=Parcel).response_format(verbalized=False)["json_schema"]["schema"]
    assert sent == Parcel.model_json_schema()


class Guest(BaseModel):
    name: str | None = None


@BOTH_WAYS
@pytest.mark.parametrize("schema", [Guest, Guest.model_json_schema()], ids=["class", "dict"])
@pytest.mark.parametrize("stray", [{"guest": {"name": "Ife"}}, {"Name": "Ife"}, {"error": "no text"}, {}])
def test_a_reply_with_none_of_the_fields_is_no_answer(per_field, schema, stray):
    decision = pool(stray, stray, {"name": "Ife"}).ask("Who?", schema=schema, per_field=per_field)
    assert decision.answer == '{"name": "Ife"}'
    assert ["none of the fields" in failure.error for failure in decision.failures] == [True, True]


def test_the_model_is_told_what_to_mend():
    def model(messages):
        return '{"name": null}' if "none of the fields name" in messages[-1]["content"] else '{"who": null}'

    assert Router([Agent(model, name="a")]).ask("Who?", schema=Guest).value == Guest()


def test_a_class_may_take_its_fields_out_of_a_wrapper():
    class Unwrapping(Guest):
        @model_validator(mode="before")
        @classmethod
        def inside(cls, value):
            return value.get("guest", value)

    assert pool({"guest": {"name": "Ife"}}).ask("Who?", schema=Unwrapping).value.name == "Ife"
    with pytest.raises(NoAnswerError):
        pool({"host": {"name": "Ife"}}).ask("Who?", schema=Unwrapping)


def test_keys_that_are_data_are_not_foreign():
    schema = {"properties": {"total": {}}, "additionalProperties": {"type": "number"}}
    assert make_kind(schema=schema).read('{"tea": 2}') == '{"tea": 2}'
    assert make_kind(schema={"properties": {"name": {"type": "string"}}}).read("{}") == "{}"


def test_a_truth_with_none_of_the_fields_is_refused():
    with pytest.raises(InputError, match="none of the fields"):
        make_kind(schema=Guest).clean_truth({"nmae": "Ife"})


def test_a_string_that_the_class_reads_as_nan_is_no_answer():
    assert read_reply('{"x": "NaN"}', make_kind(schema=create_model("Point", x=(float, ...)))).answer is None


class Stay(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)
    room_rate: tuple[Decimal, str] | None = None


class Booking(BaseModel):
    name: str | None = None
    stays: list[Stay] = []


@BOTH_WAYS
def test_a_truth_may_use_either_name_of_a_field_and_a_tuple_has_its_types(per_field):
    router = pool({"roomRate": ["80.0", "EUR"]}, {"room_rate": [80, "EUR"]}, {"roomRate": [90, "EUR"]})
    decision = router.ask("?", schema=Stay, per_field=per_field)
    assert grades(router, decision, {"room_rate": ["80.00", "EUR"]}) == [True, True, False]


@pytest.mark.parametrize(
    "value", [{"name": "Ann", "stays": [{"price": 80}]}, {"name": "Booking", "arguments": {"name": "Ann"}}]
)
def test_a_record_that_the_class_would_empty_is_no_answer(value):
    assert read_reply(json.dumps(value), make_kind(schema=Booking)).answer is None
