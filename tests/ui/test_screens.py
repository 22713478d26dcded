"""The page over plain HTTP: its guards, its filters, and what its forms mean."""

import html
import re
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from margin_agents import Router
from margin_agents.reporting import listing
from margin_agents.ui import create_app
from tests.cli.test_commands import run
from tests.support.agents import Puppet, pool
from tests.support.released import write_format
from tests.support.simulation import counts, responses
from tests.support.teaching import KINDS


def send(client, shown, action, **fields):
    digest = re.search(r'name="digest" value="(\w*)"|$', shown.text)[1]
    return client.post(shown.url, data={"digest": digest, "action": action, **fields})


def listed(shown):
    return re.findall(r"decision\?id=(\w+)", shown.text)


def older(client, shown):
    found = re.search(r'rel="next" href="(.*?)"', shown.text)
    return found and client.get(html.unescape(found[1])[1:])


@pytest.mark.parametrize("path", ["/", "/decisions", "/review"])
def test_an_empty_store_says_what_to_do(client, path):
    assert "margin-agents ask" in client.get(path).raise_for_status().text


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/nowhere", 404, "no such page"),
        ("/decision?id=gone", 404, "has no decision"),
        ("/unanswered?id=%00", 404, "no such ask"),
        ("/decision?id=%00", 400, "printable"),
        ("/?scope=typo", 400, "It has: text"),
        ("/?since=soon", 400, "7d"),
        ("/decisions?before=x", 400, "damaged"),
        ("/review?queue=a&done=1.2", 400, "damaged"),
    ],
)
def test_a_bad_address_is_explained(router, client, path, status, message):
    router.decide(responses(a="x"))
    shown = client.get(path)
    assert (shown.status_code, message in shown.text) == (status, True)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"x-forwarded-for": "192.0.2.1"},
        {"origin": "http://other.example"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "document"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "empty"},
    ],
)
def test_strangers_change_nothing(router, client, headers):
    router.decide(responses(a="x"), task="Which?")
    shown = client.get("/review")
    client.headers.update(headers)
    assert send(client, shown, "1").status_code == 403
    assert counts(router) == {"a": 0}


def test_a_link_from_elsewhere_opens_and_a_frame_does_not(client):
    for place, status in (("document", 200), ("iframe", 403), ("script", 403)):
        shown = client.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": place})
        assert shown.status_code == status
        assert "frame-ancestors 'none'" in shown.headers["content-security-policy"]


def test_the_key(router, serve):
    router.decide(responses(a="x"))
    elsewhere = {"host": "team.example", "origin": "http://team.example"}
    with httpx.Client(base_url=serve(key="sesame"), headers=elsewhere, trust_env=False) as client:
        for headers in ({}, {"cookie": "margin_agents_=sesame"}, {"authorization": "Bearer other"}):
            assert client.get("/decisions", headers=headers).status_code == 403
        assert client.get("/decisions", headers={"authorization": "Bearer sesame"}).status_code == 200
        signed = client.post("/sign-in", data={"key": "sesame", "back": "//other.example"})
        assert (signed.headers["location"], "sesame" in signed.headers["set-cookie"]) == ("./", False)
        assert listed(
            client.get("/decisions", headers={"cookie": signed.headers["set-cookie"].split(";")[0]})
        )


def test_the_command_needs_a_key_off_loopback_and_names_its_extra(monkeypatch):
    monkeypatch.setattr("uvicorn.run", lambda *args, **options: pytest.fail("it started"))
    assert "export MARGIN_AGENTS_API_KEY=" in run("ui", "--host", "0.0.0.0", status=2).stderr
    assert "can't be used" in run("ui", "--store", ".", status=2).stderr
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "[server]" in run("ui", status=2).stderr


def test_the_command_makes_no_store_and_shows_one_that_comes_later(serve, tmp_path, monkeypatch):
    apps, store = [], tmp_path / "later.db"
    monkeypatch.setattr("uvicorn.run", lambda app, **options: apps.append(app))
    monkeypatch.setattr("margin_agents.cli.listening.log_to_stderr", lambda: None)
    run("ui", "--store", store, "--port", 0)
    url = f"{serve(apps[0])}/decisions"
    assert "No decisions yet" in httpx.get(url, trust_env=False).text and not store.exists()
    decision = Router(store=store).decide(responses(a="x"))
    assert listed(httpx.get(url, trust_env=False)) == [decision.id]


def test_filters_and_pages(router, client, monkeypatch):
    monkeypatch.setattr(listing, "PAGE", 3)
    monkeypatch.setattr(listing, "MOST_READ", 5)
    ids = [router.decide(responses(**{"ab"[n % 2]: "x"}), task=f"Task {n}", key=f"k{n}").id for n in range(8)]
    router.feedback(ids[0], correct=False)
    router.feedback(ids[3], correct=True)

    def everything(query):
        shown, found = client.get(f"/decisions?{query}"), []
        while shown:
            found, shown = found + listed(shown), older(client, shown)
        return [ids.index(one) for one in found]

    assert everything("") == [7, 6, 5, 4, 3, 2, 1, 0]
    assert everything("only=waiting&winner=b") == [7, 5, 1]
    assert [everything(f"only={state}") for state in ("right", "wrong", "abstained")] == [[3], [0], []]
    assert [everything(f"find={text}") for text in ("TASK 0", "k2", ids[4])] == [[0], [2], [4]]


def test_a_decision_opens_to_its_reasons(router, client):
    agents = pool(Puppet("a"), Puppet("b", "Answer: 5"), Puppet("c", ValueError("boom")))
    decision = Router(agents, store=router.options["store"]).ask("2 + 2?")
    assert listed(client.get("/decisions?only=failures")) == [decision.id]
    shown = client.get(f"/decision?id={decision.id}").text
    assert all(
        one in shown for one in ("a (winner)", "b (runner-up)", "had no vote (error)", "store_text=True")
    )


def test_without_text_review_says_how_to_keep_it_and_takes_a_thumb(router, client):
    Router(store=router.options["store"]).decide(responses(a="Hi", b="Hello"), kind="open")
    assert "store_text=True" in (shown := client.get("/review")).text and "Nothing to read" in shown.text
    shown = client.get("/review?without_tasks=1")
    send(client, shown, "wrong")
    assert router.status().scopes[0].activity.accuracy == 0
    assert "Nothing awaits review" in client.get("/review").text


def test_a_store_of_the_first_release_and_a_damaged_row(serve, tmp_path):
    write_format(1, path := str(tmp_path / "old.db"))
    old = Router(store=path)
    with httpx.Client(
        base_url=serve(create_app(lambda: old)), follow_redirects=True, trust_env=False
    ) as client:
        for scope in old._store.scopes():
            for screen in ("/", "/review", "/decisions"):
                shown = client.get(screen, params={"scope": scope}).raise_for_status()
            for one in listed(shown)[:2]:
                client.get(f"/decision?id={one}").raise_for_status()
                client.get(f"/review?queue={one}").raise_for_status()
        first, *others = listed(client.get("/decisions?scope=text"))
        old._store.database.migrate()
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("UPDATE margin_decisions SET record = '{' WHERE id = ?", [first])
        assert listed(client.get("/decisions?scope=text"))[: len(others)] == others
        assert client.get(f"/decision?id={first}").status_code == 503


def test_an_undo_never_drops_the_grade_of_a_reviewer_who_agrees(router, client):
    router.decide(responses(a="x", b="y"), task="Which?")
    shown = client.get("/review")
    first, second = send(client, shown, "1"), send(client, shown, "1")
    assert send(client, first, "undo").status_code == 409
    assert "has feedback already" in send(client, second, "undo").text
    assert counts(router) == {"a": 1, "b": 1}


def test_of_many_reviewers_at_once_one_side_wins_and_the_other_is_told(router, client):
    decision = router.decide(responses(a="x", b=("y", 0.5)), task="Which?")
    shown = client.get("/review")
    with ThreadPoolExecutor(6) as threads:
        statuses = list(threads.map(lambda key: send(client, shown, key).status_code, "121212"))
    first_won = router.decision(decision.id).winner.grade
    assert statuses == ([200, 409] if first_won else [409, 200]) * 3


def test_what_another_has_graded_meanwhile_is_passed(router, client):
    for _ in range(3):
        router.decide(responses(a="x", b="y"), task="Which?")
    shown = client.get("/review")
    router.feedback(shown.url.params["queue"].split(".")[1], truth="x")
    shown = send(client, shown, "1")
    assert "3 of 3" in shown.text
    assert "1 of 3" in send(client, shown, "undo").text
    assert counts(router) == {"a": 1, "b": 1}


def test_a_form_for_other_answers_grades_nothing(router, client):
    router.decide(responses(a="x", b="y"), task="Which?")
    assert send(client, client.get("/review"), "1", digest="earlier").status_code == 409
    assert counts(router) == {"a": 0, "b": 0}


def test_the_overview_says_what_its_figures_rest_on(router, client):
    KINDS["a judge and complaints"](router, 60)
    shown = client.get("/").text
    assert re.search(r"Of \d+ graded and \d+ presumed from silence", shown)
    assert all(said in shown for said in ("looks one-sided", "check (judge)", "interval"))
