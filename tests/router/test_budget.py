from datetime import date

import pytest

from margin_agents import BudgetError, InputError, NoAnswerError, Router, StoreError
from margin_agents.store import spending
from tests.support.agents import Puppet, causes, pool
from tests.support.loopback import Reply


def asks_until_spent(router, **options):
    for made in range(100):
        try:
            router.ask("?", **options)
        except BudgetError:
            return made
    return None


def test_it_holds_across_scopes_and_refuses_before_any_call(address):
    router = Router(pool(paid := Puppet("paid", cost=0.1)), store=address, budget="1/month")
    router.ask("?", scope="other")
    assert (asks_until_spent(router), paid.calls) == (9, 10)


def test_it_holds_across_restarts_and_copies(tmp_path):
    agents = pool(Puppet("paid", cost=0.3))
    (first := Router(agents, store=tmp_path / "a.db", budget="1/day")).ask("?")
    copy = Router(agents, store=tmp_path / "b.db", budget="$1.00 / Day")
    first._store.database.copy_into(copy._store.database)
    assert asks_until_spent(copy) == 2


@pytest.mark.parametrize(("budget", "asks"), [("1/day", [2, 2, 2]), ("1/month", [2, 0, 2])])
def test_it_starts_anew_with_each_period(monkeypatch, budget, asks):
    router = Router(pool(Puppet("paid", cost=0.5)), budget=budget)
    for day, expected in zip((date(2026, 12, 1), date(2026, 12, 31), date(2027, 1, 1)), asks, strict=True):
        monkeypatch.setattr("margin_agents.router.budget.today", lambda day=day: day)
        assert asks_until_spent(router) == expected
    with pytest.raises(BudgetError, match="until 2027-01-02" if "day" in budget else "until 2027-02-01"):
        router.ask("?")


@pytest.mark.parametrize("strategy", ["all", "race", "cascade", "route"])
def test_the_free_agents_go_on(strategy):
    paid, free = Puppet("paid", cost=1), Puppet("free", cost=0)
    router = Router(pool(paid, free), budget="0/day", strategy=strategy)
    assert (router.ask("?").agent, paid.calls) == ("free", 0)


def test_a_call_that_times_out_counts_and_one_that_is_refused_does_not():
    paid = Puppet("paid", ConnectionError(), cost=0.5, timeout=0.05)
    router = Router(pool(paid), budget="1/day")
    for paid.hangs in (False, False, False, True, True):
        with pytest.raises(NoAnswerError):
            router.ask("?")
    assert asks_until_spent(router) == 0


def test_shadows_and_samples_count():
    shadow = Puppet("shadow", cost=0.1, shadow=True)
    router = Router(
        pool(Puppet("a", cost=0.1, confidence="consistency", samples=4), shadow), budget="1.4/day"
    )
    for _ in range(2):
        router.ask("?")
        router.close()
    assert (asks_until_spent(router), shadow.calls) == (1, 2)


def test_an_estimate_gives_way_to_the_real_cost(server):
    server.script("gpt-4o-mini", Reply("Answer: 4", usage=(1000, 10)))
    router = Router([server.agent("openai/gpt-4o-mini")], budget="0.001/day")
    cost = router.ask("?").cost
    assert 0.001 <= (1 + asks_until_spent(router)) * cost < 0.001 + cost


def test_money_that_cannot_be_counted_is_not_spent(monkeypatch):
    def away(*arguments):
        raise StoreError("The store is away.")

    monkeypatch.setattr(spending, "charge", away)
    paid = Puppet("paid", cost=0.1)
    assert causes(Router(pool(paid, Puppet("free", cost=0)), budget="1/day").ask("?")) == {"paid": "budget"}
    with pytest.raises(StoreError):
        Router(pool(paid), budget="1/day").ask("?")
    assert not paid.calls


def test_an_unknown_price_is_an_error(server):
    with pytest.raises(InputError, match=r"'openai/mine' is unknown.*cost="):
        Router([server.agent("openai/mine"), server.agent("ollama/m")], budget="1/day").ask("?")
    assert not server.requests


@pytest.mark.parametrize("budget", [20, "20", "20/week", "-1/day", "1,000/month", "nan/day"])
def test_a_bad_budget_shows_the_form(budget):
    with pytest.raises(InputError, match="20/month"):
        Router(budget=budget)
