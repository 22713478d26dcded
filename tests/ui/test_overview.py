"""What the overview counts and draws."""

import re

import pytest

from margin_agents import Response, Router
from margin_agents._util.figures import dollars, even_dollars
from margin_agents.reporting import summary
from margin_agents.reporting.breakdown import Breakdown
from tests.support.agents import Puppet, pool
from tests.support.invoices import replies
from tests.support.simulation import responses
from tests.support.tickets import Tickets


def words(shown):
    return " ".join(re.sub(r"<[^>]*>", " ", shown.raise_for_status().text).split())


def test_the_best_of_nine_is_charted_and_is_on_the_learning_curve(router, client):
    for number in range(20):
        wrong = {name: f"{name} {number}" for name in "abcdefgh"}
        router.feedback(router.decide(responses(**wrong, z="right")).id, truth="right")
    shown = client.get("/")
    assert "z, the best model" in words(shown) and "leave out g, h." in words(shown)
    last = Breakdown(router._store, "text", None).curve("z")[-1]
    assert last == (20, pytest.approx(router.status().scopes[0].activity.accuracy), 1)


def test_a_thumb_counts_for_precision_and_only_a_truth_for_recall(router):
    for answer, feedback in [("cat", "cat"), ("cat", "dog"), ("dog", "dog"), ("dog", True), ("cat", False)]:
        decision = router.decide(responses(a=answer), choices=["cat", "dog"], scope="pets")
        router.feedback(decision.id, **{"truth" if isinstance(feedback, str) else "correct": feedback})
    assert Breakdown(router._store, "pets", None).labels_table().rows == [
        ["cat", "3", "33%", "1", "100%", "-"],
        ["dog", "2", "100%", "2", "50%", "cat (1)"],
    ]


def test_several_labels_count_one_by_one(router):
    decision = router.decide(replies(a=["x", "y"]), choices=["x", "y", "z"], multiple=True)
    router.feedback(decision.id, truth=["x", "z"])
    rows = Breakdown(router._store, "labels", None).labels_table().rows
    assert {row[0]: (row[2], row[4]) for row in rows} == {
        "x": ("100%", "100%"),
        "y": ("0%", "-"),
        "z": ("-", "0%"),
    }


def test_fields_count_where_they_were_checked_and_the_tile_says_so(router, client):
    audited = Router(store=router.options["store"], audit=1)
    given = replies(
        a={"total": 1, "tags": ["x"]}, b={"total": 1, "tags": ["x"]}, c={"total": 2, "tags": ["x"]}
    )
    for truth in ({"total": 2}, {"total": 2, "tags": ["x", "y"]}, {"total": 1}):
        audited.feedback(audited.decide(given, per_field=True).id, truth=truth)
    rows = {row[0]: row[1:] for row in Breakdown(router._store, "json", None).fields_table().rows}
    assert (rows["total"][0], *rows["total"][2:]) == ("3", "67%", "c")
    assert rows["tags[] (which items)"] == ["1", "100%", "100%", "a tie of 3"]
    assert rows["(found by no agent)"][:2] == ["1", "0%"]
    assert "of fields right" in (shown := words(client.get("/"))) and "that the audit drew count" in shown


def test_a_shadow_is_marked_and_a_judge_is_listed(router, client):
    def strict(task, answer):
        return True

    agents = pool(Puppet("a"), Puppet("b", shadow=True))
    asking = Router(agents, store=router.options["store"], judges=[strict])
    decision = asking.ask("2 + 2?")
    asking.close()
    router.feedback(decision.id, truth="4")
    shown = words(client.get("/"))
    assert "b (shadow)" in shown.partition("Agents")[2] and "strict (judge) 1 100%" in shown


def test_the_student_is_never_shown_as_a_model(router, client):
    tickets = Tickets()
    asking = Router(
        tickets.agents(), store=router.options["store"], strategy="cascade", seed=0, store_text=True
    )
    alone = [decision.id for decision, _ in tickets.ask(asking, 80) if decision.cost == 0]
    assert f"{len(alone) / 80:.0%} needed no call" in words(client.get("/"))
    for path in ("/", "/decisions?only=uncalled", f"/decision?id={alone[-1]}", f"/review?queue={alone[-1]}"):
        assert "(student)" not in client.get(path).raise_for_status().text


def test_an_agent_that_states_no_confidence_when_it_is_wrong_is_judged_on_all_its_answers(router, client):
    for number in range(60):
        is_right = number % 3 > 0
        coy = Response(agent="coy", answer="yes" if is_right else "no", confidence=0.9 if is_right else None)
        steady = Response(agent="steady", answer="yes" if number % 5 else "maybe", confidence=0.9)
        router.feedback(router.decide([coy, steady]).id, truth="yes")
    [scope] = router.status().scopes
    assert [(row[0], row[1], row[3], row[4]) for row in summary.trust_table(scope).rows] == [
        ("coy", "67%", "60", "mostly verbalized"),
        ("steady", "80%", "60", "verbalized"),
    ]
    assert {row[0] for row in summary.bands_table(scope).rows} == {
        "coy, unstated",
        "coy, verbalized",
        "steady",
    }
    shown = words(client.get("/"))
    assert "its best model, steady" in shown and "steady, the best model" in shown


def test_money_has_even_decimals():
    costs = [0.5, 0.0042, 12, 0]
    assert list(map(even_dollars(costs), costs)) == ["$0.5000", "$0.0042", "$12.0000", "$0.0000"]
    assert list(map(dollars, costs)) == ["$0.50", "$0.0042", "$12.00", "$0"]
