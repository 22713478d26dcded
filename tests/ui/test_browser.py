"""The page in Chromium, driven as a reviewer would."""

import json
import shutil
import time
from types import SimpleNamespace

import pytest
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect, sync_playwright

from margin_agents import Agent, NoAnswerError, Response, Router
from margin_agents.evaluation import replay, write_report
from margin_agents.evaluation.trace import Entry, Trace
from margin_agents.ui import access
from tests.support.agents import Puppet, pool
from tests.support.invoices import as_corrected, replies
from tests.support.machine import need
from tests.support.simulation import counts, responses

HOSTILE = '</div><img src=x onerror="document.title=1"><script>document.title=1</script>'
LONG = "unbroken" * 60
HEBREW = "\u202bשלום\u202c \u2066ACME\u2069"
LABELS = {f"topic_{number}": f"About matter {number}" for number in range(38)}
LABELS |= {"lost_card": "The card is missing or was stolen", "new_card": "They want another card"}

on_both_stores = pytest.mark.parametrize("router", ["sqlite", "postgresql"], indirect=True)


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

    decision = router.decide(
        replies(a=invoice(12), b=invoice(12), c=invoice(1.2)), per_field=True, task="Bill"
    )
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


def test_a_report_cuts_off_no_figure_on_a_phone(page, tmp_path):
    tasks = [[Entry(str(task), name, 0.9, task % 2, name) for name in ("a", LONG)] for task in range(12)]
    write_report(replay(Trace("small", tasks), shuffles=0), report := tmp_path / "report.html")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(report.as_uri())
    edges = page.locator("td").evaluate_all("cells => cells.map(cell => cell.getBoundingClientRect().right)")
    assert 0 < max(edges) <= page.evaluate("document.documentElement.scrollWidth") == 360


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


def asking(router, *agents):
    return Router(agents, store=router.options["store"], store_text=True)


@on_both_stores
def test_a_chat_is_read_whole_and_right_to_left_text_survives_an_edit(router, serve, page):
    reply = f"It is **blue**.\n\n![pixel](/p.png) [go](javascript:alert(1)) {HOSTILE}\n\n{HEBREW}"
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [
        {"role": "system", "content": "You sell lamps."},
        {"role": "user", "content": [{"type": "text", "text": "What is the red lamp?"}, picture]},
        {"role": "assistant", "content": "The red one costs *ten* euros."},
        {"role": "user", "content": "And the blue one?"},
    ]
    asking(router, Agent(lambda messages: reply, name="a")).ask(messages, kind="open")
    page.goto(f"{(url := serve())}/review")
    shown = ["You sell lamps.", "What is the red lamp?", "The red one costs ten euros.", "And the blue one?"]
    expect(page.locator(".task .text:visible")).to_have_text(shown)
    expect(page.locator(".task .note")).to_contain_text("The models saw more than this")
    rendered = page.get_by_role("region", name="The reply", exact=True)
    expect(rendered.locator("strong")).to_have_text("blue")
    expect(rendered.locator("img, script, [href^=javascript]")).to_have_count(0)
    expect(rendered).to_contain_text("(/p.png)")
    expect(rendered.locator("p").last).to_have_css("direction", "rtl")
    assert rendered.locator("p").last.text_content() == HEBREW
    page.get_by_text("As it was written").last.click()
    expect(page.get_by_role("region", name="The reply, as written")).to_contain_text("**blue**")

    decision = router.decide(replies(a={"to": f"{HEBREW}\x1d"}), per_field=True, task="Who?")
    page.goto(f"{url}/review?queue={decision.id}")
    page.get_by_label("to").press("Control+End")
    page.keyboard.type("!")
    press(page, "Enter")
    assert as_corrected(router, decision) == {"to": f"{HEBREW}\x1d!"}


@on_both_stores
def test_a_conflict_shows_what_each_chose_and_only_the_fields_that_differ(router, serve, page):
    url, other = serve(), page.context.new_page()

    def both_open(decision):
        for own in (page, other):
            own.goto(f"{url}/review?queue={decision.id}")

    both_open(router.decide(responses(a="Green.", b="Blue.", c="Red."), kind="open", task="Sky?"))
    for own, reply in ((page, "Green."), (other, "Blue.")):
        press(own, own.locator("article", has_text=reply).locator("kbd").inner_text())
    for reply, saved, mine in (
        ("Green.", "right", "wrong"),
        ("Blue.", "wrong", "right"),
        ("Red.", "wrong", "wrong"),
    ):
        verdicts = other.locator("article", has_text=reply).locator(".verdicts")
        expect(verdicts).to_have_text(f"On record: {saved} Yours: {mine}")

    invoice = {"number": "A1", "total": 12, "lines": ["tea", "oil"]}
    for per_field in (True, False):
        both_open(router.decide(replies(a=invoice), kind="json", per_field=per_field, task="Bill"))
        page.get_by_label("total").fill("21")
        press(page, "Enter")
        press(other, "y")
        expect(other.locator("tbody tr > *")).to_have_text(["total", "21", "12"])


@on_both_stores
def test_a_session_ends_and_a_grade_sent_afterwards_is_kept(router, serve, page, monkeypatch):
    def sign_in(key):
        assert "Secret" not in page.content()
        page.get_by_label("Key").fill(key)
        press(page, "Enter")

    router.decide(responses(a="Oslo"), task="Secret")
    page.goto(f"{(url := serve(key='sesame'))}/review")
    sign_in("sesame")
    assert page.evaluate("document.cookie") == ""
    later = time.time() + access.SESSION_SECONDS
    monkeypatch.setattr(access, "time", SimpleNamespace(time=lambda: later))
    press(page, "1")
    expect(page.get_by_role("alert")).to_contain_text("not saved yet")
    sign_in("open")
    assert counts(router) == {"a": 0}
    sign_in("sesame")
    assert counts(router) == {"a": 1}

    cookies = page.context.cookies()
    click(page, "Sign out")
    page.context.add_cookies(cookies)  # The session is over, even for one who kept its cookie.
    page.goto(f"{url}/decisions")
    expect(page.get_by_role("status")).to_have_text("Your session has ended.")
    assert "Secret" not in page.content()


@on_both_stores
def test_find_takes_words_in_any_order_and_keeps_to_the_scope_and_the_filters(router, serve, page):
    def find(words, show="All"):
        page.get_by_label("Show").select_option(label=show)
        page.get_by_label("Find").fill(words)
        press(page, "Enter")
        return page.locator(".what").all_inner_texts()

    router.decide(responses(a="x"), task="Elsewhere, a broken lamp", key="k1", scope="work")
    for task in ("My LAMP at the café is broken", "The lamp works"):
        decision = router.decide(responses(a="x"), task=task, key="k1")
    router.feedback(decision.id, correct=True)
    with pytest.raises(NoAnswerError):
        asking(router, *pool(Puppet("a", ValueError("boom")))).ask("A broken lamp again", key="k2")
    page.goto(f"{serve()}/decisions?scope=text")
    assert find("broken lamp") == ["A broken lamp again", "My LAMP at the café is broken"]
    assert find('"is broken" cafe') == ["My LAMP at the café is broken"]
    assert find("k1") == ["The lamp works", "My LAMP at the café is broken"]
    assert find("k1", "Right") == ["The lamp works"]
    assert find("k2") == find("", "Got no answer") == ["A broken lamp again"]
    page.locator(".what").click()
    expect(page.locator("main")).to_contain_text("boom")


@on_both_stores
def test_of_forty_labels_the_likeliest_come_first_and_the_rest_are_found(router, serve, page):
    stated = [Response(agent="a", probabilities={"topic_30": 0.5, "topic_35": 0.3, "topic_20": 0.2})]
    router.decide(stated, choices=LABELS, scope="labels")  # It has no task, and so nothing to read.
    decision = router.decide(stated, choices=LABELS, task="My card is gone", scope="labels")
    page.goto(f"{(url := serve())}/review")
    expect(page.locator("h1")).to_contain_text("1 of 1")
    shown = page.locator(".option:visible")
    assert shown.locator("b").all_inner_texts()[:3] == ["topic_30", "topic_35", "topic_20"]
    expect(shown.locator(".meaning").first).to_have_text("About matter 30")
    page.keyboard.press("t")
    page.keyboard.type("card")
    page.keyboard.press("Enter")  # Two labels match, so it grades nothing.
    expect(shown.locator("b")).to_have_text(["lost_card", "new_card"])
    page.get_by_role("searchbox").fill("stolen card")
    press(page, "Enter")
    assert router._store.find("id", decision.id)[0].grades.truth == "lost_card"

    rating = router.decide(responses(a="2", b="2", c="0"), choices=[0, 1, 2], ordered=True, task="Good?")
    page.goto(f"{url}/review?queue={rating.id}")
    expect(shown.locator("b")).to_have_text(["0", "1", "2"])
    press(page, "0")
    assert grades(router, rating) == {"a": 0, "b": 0, "c": 1}


@on_both_stores
def test_several_labels_are_ticked(router, serve, page):
    given = replies(a=["topic_7", "topic_9"], b=["topic_7", "topic_9"], c=["topic_7"])
    decision = router.decide(given, choices=LABELS, multiple=True, task="My card is gone")
    page.goto(address := f"{serve()}/review?queue={decision.id}")
    expect(page.locator(".option:has(:checked) .meaning")).to_have_text(["About matter 7", "About matter 9"])
    page.keyboard.press("2")
    page.get_by_role("searchbox").fill("stolen")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    press(page, "y")
    assert sorted(as_corrected(router, decision)) == ["lost_card", "topic_7"]
    assert grades(router, decision)["c"] > grades(router, decision)["a"]

    page.goto(address)
    for label in ("lost_card", "topic_7"):
        page.get_by_role("checkbox", name=label).uncheck()
    press(page, "y")
    expect(page.locator("tbody th")).to_have_text(["topic_7", "lost_card"])
    press(page, "r")
    assert as_corrected(router, decision) == []
