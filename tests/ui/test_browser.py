"""The page in Chromium, driven as a reviewer would."""

import json
import shutil

import pytest
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect, sync_playwright

from tests.support.invoices import as_corrected, replies
from tests.support.machine import need
from tests.support.simulation import counts, responses

HOSTILE = '</div><img src=x onerror="document.title=1"><script>document.title=1</script>'
LONG = "unbroken" * 60


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def press(page, key):
    """One that leads to another page."""
    with page.expect_navigation():
        page.keyboard.press(key)


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent.trim()") == text:
            return press(page, "Enter")
    pytest.fail(f"Tab never reaches {text!r}")


def grades(router, decision):
    return {one.agent: one.grade for one in router.decision(decision.id).responses}


def test_a_review_by_keyboard_with_undo_changes_the_overview(router, serve, page):
    for number in range(3):
        router.decide(responses(a="Oslo", b="Oslo", c="Bern"), task=f"Capital {number}?")
    page.goto(serve())
    expect(page.locator("#waiting b")).to_have_text("3")
    tab_to(page, "Review")
    press(page, "2")
    second = page.locator(".task").inner_text()
    press(page, "2")
    press(page, "u")
    expect(page.get_by_role("status")).to_contain_text("taken back")
    assert (page.locator(".task").inner_text(), counts(router)) == (second, {"a": 1, "b": 1, "c": 1})
    page.keyboard.press("t")
    page.keyboard.type("oslo")  # whose letters are no shortcuts here
    press(page, "Enter")
    press(page, "s")
    expect(page.locator("main")).to_contain_text("You graded 2 decisions")
    tab_to(page, "See the overview")
    expect(page.locator("#waiting b")).to_have_text("1")
    expect(page.locator("#right b")).to_have_text("50%")
    expect(page.get_by_role("img", name="Reliability")).to_be_visible()


def test_a_doubtful_field_is_corrected_and_that_is_undone(router, serve, page):
    def invoice(total):
        return {"from": "Ash\nand Co", "lines": [{"item": "tea", "total": total}], "paid": True}

    decision = router.decide(replies(a=invoice(12), b=invoice(12), c=invoice(1.2)), per_field=True)
    page.goto(f"{serve()}/review")
    expect(page.locator(".doubtful label")).to_contain_text(["lines[0].total"])
    page.keyboard.press("e")
    page.keyboard.type("1,2")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("must be a number")
    expect(page.get_by_label("lines[0].total")).to_have_value("1,2")
    page.get_by_role("button", name="1.2", exact=True).click()
    press(page, "Enter")
    assert grades(router, decision) == {"a": 0.75, "b": 0.75, "c": 1}
    press(page, "u")
    assert grades(router, decision) == dict.fromkeys("abc")
    page.keyboard.press("e")
    page.keyboard.type("1.2")
    page.keyboard.press("Escape")
    press(page, "c")
    assert grades(router, decision) == {"a": 0, "b": 0, "c": 1}  # of the one field that was checked


def click(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def correct_fields(page):
    page.get_by_label("number", exact=False).fill("0042")
    page.get_by_role("textbox", name="lines[0].total").fill("4.5")


def correct_lines(page):
    click(page, "Add a row to lines")
    expect(page.get_by_role("textbox", name="lines[2].item")).to_be_focused()
    page.keyboard.type("oil")
    page.keyboard.press("Tab")
    page.keyboard.type("7")
    click(page, "Remove lines[1]")


@pytest.mark.parametrize("steps", [(correct_fields, correct_lines), (correct_lines, correct_fields)])
@pytest.mark.parametrize(("per_field", "key"), [(True, "y"), (True, "c"), (False, "y")])
def test_fields_and_lines_are_corrected_in_either_order(router, serve, page, steps, per_field, key):
    invoice = {"number": None, "lines": [{"item": "tea", "total": 45}, {"item": "postage", "total": 2}]}
    decision = router.decide(replies(a=invoice, b=invoice), kind="json", per_field=per_field)
    page.goto(address := f"{serve()}/review?queue={decision.id}")
    for step in steps:
        step(page)
    page.keyboard.press("Escape")
    press(page, key)
    lines = [{"item": "tea", "total": 4.5}, {"item": "oil", "total": 7}]
    assert as_corrected(router, decision) == {"number": "0042", "lines": lines}
    page.goto(address)
    expect(page.get_by_label("number")).to_have_value("0042")
    expect(page.get_by_role("textbox", name=".item").last).to_have_value("oil")


def test_another_reviewers_address_takes_nothing_back(router, serve, browser, page):
    router.decide(responses(a="Oslo"), task="Capital?")
    page.goto(f"{serve()}/review")
    press(page, "1")
    with browser.new_context() as context:
        (other := context.new_page()).goto(page.url)
        press(other, "u")
    assert counts(router) == {"a": 1}
    press(page, "u")
    assert counts(router) == {"a": 0}


def test_replies_stand_side_by_side_without_names(router, serve, page):
    decision = router.decide(
        responses(llama="Green.", qwen="Blue.", gemma="Azure."), kind="open", task="Sky?"
    )
    page.goto(f"{serve()}/review")
    assert not any(name in page.content() for name in ("llama", "qwen", "gemma"))
    assert len({one.bounding_box()["y"] for one in page.locator("article").all()}) == 1
    for reply in ("Blue.", "Azure."):
        page.locator("article", has_text=reply).get_by_role("checkbox").check()
    press(page, "Enter")
    assert grades(router, decision) == {"llama": 0, "qwen": 1, "gemma": 1}
    press(page, "u")
    press(page, page.locator("article", has_text="Green.").locator("kbd").inner_text())
    assert grades(router, decision) == {"llama": 1, "qwen": 0, "gemma": 0}


def test_two_reviewers_see_their_conflict(router, serve, page):
    decision = router.decide(responses(a="Oslo", b="Oslo", c="Bern"), task="Capital?")
    url, other = serve(), page.context.new_page()
    for one in (page, other):
        one.goto(f"{url}/review")
    press(page, "1")
    press(other, "2")
    expect(other.get_by_role("region", name="On record")).to_have_text("The right answer is Oslo")
    assert grades(router, decision)["a"] == 1
    press(other, "r")
    assert grades(router, decision)["a"] == 0
    press(page, "u")
    expect(page.get_by_role("alert")).to_contain_text("nothing was taken back")
    press(other, "u")
    assert grades(router, decision)["a"] == 1


def test_text_stays_text_and_fits_a_phone_and_nothing_comes_from_elsewhere(router, serve, page):
    given, scope = responses(**{HOSTILE: HOSTILE, LONG: LONG}), HOSTILE
    records = replies(**{HOSTILE: {HOSTILE: HOSTILE, LONG: 1}, LONG: {HOSTILE: LONG, LONG: 1}})
    about = {"task": HOSTILE + LONG, "key": HOSTILE, "scope": scope}
    made = [router.decide(given, kind=kind, **about) for kind in ("text", "open")]
    made.append(router.decide(records, per_field=True, **about))
    router.feedback(made[0].id, truth=HOSTILE)
    url, fetched = serve(), []
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    paths = [f"{screen}={one.id}" for one in made for screen in ("decision?id", "review?queue")]
    for path in ("", "decisions", *paths):
        page.goto(f"{url}/{path}")
        assert HOSTILE in page.locator("main").inner_text()
        assert page.locator("body img, body script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert all(one.startswith(url) for one in fetched)


def test_another_page_can_neither_read_nor_drive_it(router, serve, page):
    decision = router.decide(responses(a="Oslo"), task="Secret")
    page.goto(f"{(url := serve())}/review")
    target, digest = page.url, page.locator("[name=digest]").first.input_value()
    page.goto(
        serve(
            HTMLResponse(
                f'<iframe src="{target}"></iframe><form method="post" action="{target}">'
                f'<input name="digest" value="{digest}"><button name="action" value="1">Go</button></form>'
            )
        )
    )
    assert "Secret" not in page.frames[1].content()
    assert page.evaluate(f"fetch({json.dumps(url)}).then(() => 'read', () => 'refused')") == "refused"
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("Other web pages may not")
    assert grades(router, decision) == {"a": None}


def test_a_key_is_asked_for_once(router, serve, page):
    router.decide(responses(a="Oslo"), task="Secret")
    page.goto(f"{serve(key='sesame')}/review")
    for key in ("open", "sesame"):
        assert "Secret" not in page.content()
        page.get_by_label("Key").fill(key)
        press(page, "Enter")
    press(page, "1")
    assert counts(router) == {"a": 1}
    assert page.evaluate("document.cookie") == ""
