import json
from decimal import Decimal
from enum import Enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margin_agents.answers import KINDS, Kind, make_kind, read_reply
from margin_agents.errors import InputError

TEXT, NUMBER, LETTER = map(make_kind, ("text", "number", "choice"))


def answer(reply, kind):
    return read_reply(reply, kind).answer


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Accra", "accra."),
        ("Accra", "**Accra**"),
        ("Accra", 'Answer: "ACCRA".'),
        ("Accra", "Accra\n\nIt has been the capital since the colonial period."),
        ("Accra", "Let me think about the coast of Ghana.\n\nAccra"),
        ("Accra", "Answer: _Accra_"),
        ("Accra", "Answer: Accra. It is on the coast."),
        ("Accra", "The capital is **Accra**."),
        ("F#", "Answer: F# Confidence: 50%"),
        ("B-", "Answer: B- | Confidence: 50%"),
        ("the  Volta", "Volta"),
        ("Lom\u00e9", "Lome\u0301"),
        ("12,000 km", "12000 km"),
    ],
)
def test_one_text(first, second):
    assert TEXT.same(answer(first, TEXT), answer(second, TEXT))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("F", "F#"),
        ("C", "C++"),
        ("C++", "C#"),
        (".NET", "NET"),
        ("__init__", "init"),
        ("A minor", "minor"),
        ("5!", "5"),
        ("10\u00b2", "102"),
        ("3.10", "3.1"),
        ("1e5000", "1e5001"),
        ("The answer is 58.", "The answer is 31."),
    ],
)
def test_different_texts(first, second):
    assert not TEXT.same(answer(first, TEXT), answer(second, TEXT))


@pytest.mark.parametrize("text", ["option123", "342d82", "000123", "12e345", "None", "?", "confidence vote"])
def test_odd_answers_are_ordinary_text(text):
    assert answer(f"Answer: {text}\nConfidence: 50%", TEXT) == TEXT.clean(text) == text


@pytest.mark.parametrize("reply", ["", " \n", "Answer:", '{"answer": null}', '{"answer": "Acc'])
def test_replies_without_a_text_answer(reply):
    assert answer(reply, TEXT) is None


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        *((reply, "4750") for reply in ("$4,750.00", "4750", "4,750 euros.", r"\boxed{4750}", "4 750")),
        *((reply, "4750") for reply in (r"So $\boxed{4{,}750}$.", "4.750,00", "4.75e3", "4.75 thousand")),
        ("Answer: -8", "-8"),
        ("Answer: \u22128", "-8"),
        ("Answer: -$8", "-8"),
        ("Answer: 2.5", "2.5"),
        ("Answer: 2,5", "2.5"),
        ("Answer: 2 1/2", "2.5"),
        (r"Answer: \frac{2}{6}", "1/3"),
        ("Answer: 40%", "40"),
        ("Answer: seven", "7"),
        (r"Answer: 3 \times 10^{-2}", "0.03"),
        ("Answer: 19 * 3 = 57", "57"),
        ("Answer: 57 (19 * 3 = 57, less 0)", "57"),
        ("Answer: 57 apples in 3 crates", "57"),
        ("Answer: 57 cm^2", "57"),
        ("Answer: After 3 days she has 57 apples.", None),
        ("There are 3 crates of 19.\nThat makes 57.", "57"),
        ("3 crates hold <<3*19=57>>57\n#### 57", "57"),
        ("Answer: 123456789012345678901234567890123", "123456789012345678901234567890123"),
        ("I tried 3 ways.\nAnswer: unknown", None),
        ("Answer: twenty one", None),
        ("Answer: 1/0", None),
        ("Answer: 1e999999999", None),
        ("Answer: 2^10", None),
        ("Answer: 3 or 4", None),
        ("Answer: 50 + 7", None),
        ("Answer: 1999-12-31", None),
        ("50 + 7 is 57.", "57"),
        (r"Answer: \sqrt{2}", None),
    ],
)
def test_numbers(reply, value):
    assert answer(reply, NUMBER) == value


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (-8, 8, False),
        (2.5, 25, False),
        (10**20, 10**20 + 1, False),
        (1234567.5, 1234567.25, False),
        ("0.33", "1/3", False),
        ("0.3333333", "1/3", True),
        (0.1 + 0.2, "0.3", True),
        (Decimal("18.00"), 18, True),
        (1e-7, "0.0000001", True),
    ],
)
def test_numbers_as_truths(first, second, same):
    assert NUMBER.same(NUMBER.clean(first), NUMBER.clean(second)) is same


@pytest.mark.parametrize("truth", ["many", "3 or 4", "", None, True, float("nan"), "option123"])
def test_a_truth_must_be_one_number(truth):
    with pytest.raises(InputError):
        NUMBER.clean(truth)


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("Answer: D, since a magnet attracts iron", "D"),
        ("(d)", "D"),
        ("**D.** Magnetism", "D"),
        ("Answer: Option D", "D"),
        ("Answer: d) magnetism", "D"),
        (r"\boxed{\text{D}}", "D"),
        ("A magnet pulls, so I pick D", "D"),
        ("It is not B but D", "D"),
        ("Answer: A because it pulls", "A"),
        ("Answer: A magnet", None),
        ("I cannot tell", None),
        ("Answer: B or D", None),
    ],
)
def test_letters(reply, letter):
    assert answer(reply, LETTER) == letter


@pytest.mark.parametrize(
    ("choices", "reply", "label"),
    [
        (["Billing", "Tech support"], "Answer: **billing**.", "Billing"),
        (["Billing", "Tech support"], "This one is for tech support, I think.", "Tech support"),
        (["Billing", "Tech support"], "Answer: Billing, since tech support can't refund", "Billing"),
        (["Billing", "Tech support"], "Answer: Billing, Tech support", None),
        (["Billing", "Tech support"], "Answer: Billing or tech support", None),
        (["Billing", "Tech support"], "Not billing.\nAnswer: Sales", None),
        (["spam", "not spam"], "It is not spam at all", "not spam"),
        (["spam", "ham"], "Answer: not spam", None),
        (["safe", "risky"], "Answer: unsafe", None),
        (["needs_review", "ok"], "Answer: Needs review", "needs_review"),
        (["C", "C++", "C#"], "It is written in C++ mostly", "C++"),
        (["a", "b"], "Answer: (B) because of a rule", "b"),
        (["A", "B"], "Answer: C", None),
        ([1, 2, 10], "Answer: 10 stars", "10"),
        ([1, 2, 10], "Answer: 1.5", None),
    ],
)
def test_only_a_label_can_be_the_answer(choices, reply, label):
    assert answer(reply, make_kind(choices=choices)) == label


def test_only_a_label_can_be_the_truth():
    Team = Enum("Team", {"BILLING": "Billing", "SALES": "Sales"})
    kind = make_kind(choices=Team)
    assert kind.clean(" billing ") == kind.clean(Team.BILLING) == "Billing"
    with pytest.raises(InputError, match="Billing, Sales"):
        kind.clean("mostly billing")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "nubmer"}, "Unknown kind"),
        ({"kind": Kind()}, "has no name"),
        ({"kind": TEXT, "choices": ["a", "b"]}, "by name"),
        ({"kind": "number", "choices": [1, 2]}, "goes with"),
        ({"choices": ["a", "b"], "schema": {}}, "goes with"),
        ({"choices": "a,b"}, "list of labels"),
        ({"choices": []}, "at least two"),
        ({"choices": ["a", " "]}, "empty label"),
        ({"choices": ["Yes", "yes"]}, "read the same"),
        ({"schema": "object"}, "pydantic class"),
        ({"schema": {"type": "thing"}}, "no JSON Schema"),
        ({"schema": {"items": {"$ref": "other.json"}}}, "doesn't define"),
        ({"schema": {"$ref": "#"}}, "doesn't define"),
        ({"compare": "total"}, "list of field names"),
        ({"schema": {"properties": {"total": {}}}, "compare": ["totl"]}, "the schema has: total"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        make_kind(**options)


EVERY_KIND = [
    *(make_kind(name) for name in KINDS if name != "labels"),
    make_kind(choices=["A", "yes"], multiple=True),
    make_kind(choices=["A", "yes"]),
    make_kind(schema={"properties": {"a": {"type": "integer"}}}, compare=["a"]),
]
PIECES = "Answer:|Confidence:|\n| |**|{|}|[|]|\"|'|:|,|.|1|0|50|%|/|-|e|A|a|yes|\\|\\boxed{|$|```|(|)"
PIECES += "|<think>|</think>"
MORE_PIECES = ['"answer":', '"a":', '"confidence":', "\ud800", "\u0663", "\u0130", "\u017f", "NaN"]


@pytest.mark.parametrize("kind", EVERY_KIND, ids=lambda kind: kind.name)
@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split("|") + MORE_PIECES), max_size=14).map("".join))
def test_any_reply_is_read_and_its_answer_is_a_truth_in_another_process(kind, reply):
    reading = read_reply(reply, kind)
    assert reading.confidence is None or 0 <= reading.confidence <= 1
    if reading.answer is not None:
        rebuilt = make_kind(kind.name, **json.loads(json.dumps(kind.options())))
        assert rebuilt.same(rebuilt.clean(reading.answer), reading.answer)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("$5k", "5000"),
        ("2.5k", "2500"),
        ("$1.2M", "1200000"),
        ("£3bn", "3000000000"),
        ("300K", None),
        ("5km", "5"),
    ],
)
def test_a_scale_can_be_a_suffix(written, value):
    assert make_kind("number").read(f"Answer: {written}") == value
