"""A record as its feedback corrects it."""

import pytest

from margin_agents import Router
from margin_agents.answers.comparison.fields.values import path_name
from margin_agents.feedback.corrected import corrected_record
from tests.support.invoices import replies

TEA, JAM, OIL = {"item": "tea", "n": 1}, {"item": "jam", "n": 2}, {"item": "oil", "n": 3}
INVOICE = {"lines": [TEA, JAM], "tags": ["red", "big"], "total": 5}


def corrected(*feedback, **options):
    router = Router(store=":memory:")
    decision = router.decide(replies(a=INVOICE, b=INVOICE), **options or {"per_field": True})
    for given in feedback:
        router.feedback(decision.id, **given)
    [stored] = router._store.find("id", decision.id)
    result = corrected_record(stored.record, stored.grades)
    return result.value, {path_name(field.path) for field in result.unchecked}


LINES = {"lines[0].item", "lines[0].n", "lines[1].item", "lines[1].n"}
TAGS = {"tags[0]", "tags[1]"}


@pytest.mark.parametrize(
    ("truth", "changes", "unchecked"),
    [
        ({"total": 6}, {"total": 6}, LINES | TAGS),
        (
            {"lines": {1: {"n": 9}}},
            {"lines": [TEA, JAM | {"n": 9}]},
            LINES - {"lines[1].n"} | TAGS | {"total"},
        ),
        ({"lines": {0: None}}, {"lines": [JAM]}, {"lines[0].item", "lines[0].n", "total"} | TAGS),
        ({"lines": [OIL, JAM]}, {"lines": [OIL, JAM]}, TAGS | {"total"}),
        ({"lines": {"+": [OIL]}}, {"lines": [TEA, JAM, OIL]}, LINES | TAGS | {"total"}),
        ({"lines": [{"item": "jam"}]}, {"lines": [JAM]}, TAGS | {"lines[0].n", "total"}),
        ({"tags": {1: "small"}}, {"tags": ["red", "small"]}, LINES | {"tags[0]", "total"}),
        ({"tags": []}, {"tags": []}, LINES | {"total"}),
    ],
)
def test_a_truth_changes_and_checks_what_it_names(truth, changes, unchecked):
    assert corrected({"truth": truth}) == (INVOICE | changes, unchecked)


def test_truths_add_up():
    value, unchecked = corrected({"truth": {"lines": {0: None}}}, {"truth": {"lines": {1: {"n": 7}}}})
    assert (value["lines"], unchecked) == ([JAM | {"n": 7}], TAGS | {"lines[0].item", "total"})


def test_a_thumb_checks_all_fields_or_none():
    assert corrected({"correct": True}) == (INVOICE, set())
    assert corrected({"correct": False}) == corrected() == (INVOICE, LINES | TAGS | {"total"})


def test_a_record_that_was_voted_on_whole_is_replaced_by_its_truth():
    truth = {"lines": [OIL, TEA], "total": 6}
    assert corrected({"truth": truth}, kind="json") == (truth, set())
