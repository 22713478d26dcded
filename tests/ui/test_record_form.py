"""The record form over plain HTTP, filled in by its labels."""

import json
import random
from html.parser import HTMLParser
from typing import Literal

import pytest
from pydantic import BaseModel

from tests.support.invoices import as_corrected, replies


class Form(HTMLParser):
    """What a browser would send from the page's last form."""

    def __init__(self, client, shown):
        super().__init__()
        self.client, self.shown = client, shown
        self.values, self.ids, self.buttons, self._open = {}, {}, {}, None
        self.feed(shown.text)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self._open = (tag, given.get("for") or given.get("name"))
        if tag == "form":
            self.values = {}
        elif tag in ("input", "select"):
            self._select = given["name"]
            self.values[given["name"]] = given.get("value", "")
        elif tag == "option" and "selected" in given:
            self.values[self._select] = given["value"]
        elif tag == "button" and "name" in given:
            self.buttons[given.get("aria-label") or given.get("data-key")] = {given["name"]: given["value"]}

    def handle_data(self, text):
        tag, name = self._open or (None, None)
        if tag == "label":
            self.ids[text.strip()] = name
        elif tag == "textarea":
            self.values[name] = text[1:].replace("\n", "\r\n")
        self._open = None

    def __getitem__(self, label):
        return self.values[self.ids[label]]

    def fill(self, texts):
        self.values |= {self.ids[label]: text for label, text in texts.items()}
        return self

    def press(self, button):
        """By its label or its key."""
        return Form(self.client, self.client.post(self.shown.url, data=self.values | self.buttons[button]))


@pytest.fixture
def opened(client):
    return lambda decision: Form(client, client.get(f"/review?queue={decision.id}"))


def invoice(*items, **fields):
    return {"lines": [{"item": item, "count": 1} for item in items], **fields}


def decided(router, record, other=None, **options):
    return router.decide(replies(a=record, b=record, c=other or record), **{"per_field": True, **options})


@pytest.mark.parametrize("key", ["c", "y"])
def test_two_reviewers_corrections_of_different_fields_merge(router, opened, key):
    decision = decided(router, invoice("tea", "jam", zip="0150", total=1))
    first, second = opened(decision), opened(decision)
    assert first.press("c").shown.status_code == 400
    first.fill({"total": "2"}).press("Remove lines[0]").press(key)
    second = second.fill({"zip": "151", "lines[1].count": "3"}).press(key)
    assert as_corrected(router, decision) == {
        "lines": [{"item": "jam", "count": 3}],
        "zip": "151",
        "total": 2,
    }
    second.press("u")
    assert as_corrected(router, decision) == invoice("jam", zip="0150", total=2)


@pytest.mark.parametrize(("key", "count"), [("k", 2), ("r", 3)])
def test_a_conflict_is_about_its_own_fields_alone(router, opened, key, count):
    decision = decided(router, invoice("tea", zip="1", total=1))
    first, second = opened(decision), opened(decision)
    first.fill({"lines[0].count": "2", "total": "5"}).press("c")
    conflict = second.fill({"lines[0].count": "3", "zip": "9"}).press("c")
    assert (conflict.shown.status_code, "lines[0].count" in conflict.shown.text) == (409, True)
    conflict.press(key)
    assert as_corrected(router, decision) == {
        "lines": [{"item": "tea", "count": count}],
        "zip": "9",
        "total": 5,
    }


def test_a_row_that_only_another_agent_has_is_offered_and_can_move(router, opened):
    decision = decided(
        router, invoice("tea", "jam"), invoice("tea", "oil", "jam"), kind="json", per_field=False
    )
    opened(decision).press("Add it to lines").press("Move up lines[2]").press("y")
    assert [response.grade for response in router.decision(decision.id).responses] == [0, 0, 1]


def test_untouched_values_stay_exactly_as_they_were(router, opened):
    record = {"a": "one\r\ntwo\x00", "b": None, "c": [1, {"d": False}, [], "2"], "e": {}, "f": 1e100}
    decision = decided(router, record, kind="json", per_field=False)
    opened(decision).fill({"b": "007", "c[1].d": "true"}).press("y")
    assert as_corrected(router, decision) == record | {"b": "007", "c": [1, {"d": True}, [], "2"]}


class Line(BaseModel):
    item: str
    count: int
    note: str | None


class Order(BaseModel):
    reference: str | None = None
    total: float | None = None
    state: Literal["open", "paid"] = "open"
    lines: list[Line] = []
    replaces: "Order | None" = None


@pytest.mark.parametrize("per_field", [True, False])
def test_the_schema_tells_what_goes_where_no_agent_gave_anything(router, opened, per_field):
    decision = decided(router, {"state": "open", "reference": None}, schema=Order, per_field=per_field)
    form = opened(decision).press("Add a row to lines").press("Fill in replaces")
    texts = {"reference": "12", "total": "12", "state": "paid", "replaces.reference": "11"}
    refused = form.fill({**texts, "lines[0].item": "7", "lines[0].count": "1.5"}).press("y")
    assert (refused.shown.status_code, "count" in refused.shown.text, refused["total"]) == (400, True, "12")
    refused.fill({"lines[0].count": "7"}).press("y")
    assert Order(**as_corrected(router, decision)) == Order(
        reference="12",
        total=12,
        state="paid",
        lines=[Line(item="7", count=7, note=None)],
        replaces=Order(reference="11"),
    )


@pytest.mark.parametrize("text", ["1,5", "NaN", "1e999", "[1]", "true"])
def test_what_is_no_number_is_refused_and_stays_in_the_form(router, opened, text):
    decision = decided(router, {"total": 1, "zip": "1"})
    refused = opened(decision).fill({"total": text, "zip": "2"}).press("y")
    assert ("total must be a number" in refused.shown.text, refused["total"], refused["zip"]) == (
        True,
        text,
        "2",
    )


def test_a_field_that_nobody_gave_is_added_by_name(router, opened):
    decision = decided(router, {"total": 1})
    form = opened(decision)
    form.values["f-key"] = "zip"
    form.press("y").fill({"zip": "0150"}).press("c")
    assert as_corrected(router, decision) == {"total": 1, "zip": "0150"}


def test_calling_it_wrong_drops_no_correction(router, opened):
    decision = decided(router, {"total": 1})
    refused = opened(decision).fill({"total": "2"}).press("n")
    assert (refused.shown.status_code, refused["total"]) == (400, "2")
    assert "The pool&#39;s answer is wrong" not in opened(decision).shown.text
    opened(decision).press("n")
    assert "The pool&#39;s answer is wrong" in opened(decision).shown.text


def test_edits_outlive_a_change_of_the_answers(router, opened):
    decision = decided(router, invoice("tea", total=1))
    form = opened(decision).press("Remove lines[0]").fill({"total": "2"})
    form.values["digest"] = "earlier"
    form.press("y").press("y")
    assert as_corrected(router, decision) == invoice(total=2)


@pytest.mark.parametrize("seed", range(12))
def test_after_any_edits_the_store_has_what_the_form_showed(router, opened, seed):
    rng, words = random.Random(seed), iter(f"{word}{n}" for n in range(99) for word in ("oat", "rye", "fig"))
    decision = decided(router, invoice("tea", "jam", "tea"), kind="json", per_field=seed % 3 > 0)
    for _ in range(3):
        form = opened(decision)
        for _ in range(4):
            form = form.press(rng.choice([name for name in form.buttons if name and "lines" in name]))
            count = sum(label.endswith(".item") for label in form.ids)
            for row in range(count):
                if not form[f"lines[{row}].item"] or rng.random() < 0.2:
                    form.fill(
                        {f"lines[{row}].item": next(words), f"lines[{row}].count": str(rng.randrange(3))}
                    )
        lines = [
            {"item": form[f"lines[{row}].item"], "count": json.loads(form[f"lines[{row}].count"])}
            for row in range(count)
            if f"Remove lines[{row}]" in form.buttons
        ]
        saved = form.press("y")
        if saved.shown.status_code == 409:
            saved = saved.press("r")
        assert (saved.shown.status_code, as_corrected(router, decision)["lines"] or []) == (200, lines)
