"""Prices that only the replies tell."""

import pytest

from margin_agents import BudgetError, InputError, NoAnswerError, Router
from margin_agents.pool.backends.litellm import load_litellm
from margin_agents.pool.prices import Spending, bill_in
from tests.support.loopback import Reply

BILLS = {"acme/dear": 0.4, "acme/cheap": 0.004, "acme/free": 0}


@pytest.fixture
def gateway(server):
    server.default = lambda seen: Reply("Answer: 4", cost=BILLS[seen.model])
    return lambda *models, **options: [server.agent(f"openrouter/acme/{m}", **options) for m in models]


@pytest.mark.parametrize("order", [("dear", "cheap"), ("cheap", "dear")])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_route_pays_the_dear_model_once(server, gateway, tmp_path, order, restarts):
    def made():
        # Without a prior or outcomes, a route stays with the first agent whatever it costs.
        return Router(gateway(*order, prior=0.8), strategy="route", explore=False, store=tmp_path / "s.db")

    router = made()
    for _ in range(6):
        (made() if restarts else router).ask("?")
    assert (len(server.seen("acme/dear")), len(server.seen("acme/cheap"))) == (1, 5)


def test_a_pinned_agent_keeps_its_outcomes_behind_a_gateway(server, tmp_path):
    server.default = Reply("Answer: 4")
    for model in ("openai/m", "openrouter/openai/m", "litellm_proxy/m"):
        router = Router([server.agent(model, name="m", version="spring")], store=tmp_path / "s.db")
        router.feedback(router.ask("?").id, truth="4")
    assert [agent.outcomes for agent in router.status().scopes[0].agents] == [3]


@pytest.mark.parametrize("guess", [None, 0.002])
def test_a_budget_counts_the_bills(server, gateway, guess):
    router = Router(gateway("dear", cost=guess), budget="1/day")
    assert [router.ask("?").cost for _ in range(3)] == [0.4] * 3
    with pytest.raises(BudgetError):
        router.ask("?")


def test_a_model_that_reports_no_charge_is_free(gateway):
    router = Router(gateway("dear", "free"), budget="0.1/day")
    router.ask("?")
    decision = router.ask("?")
    assert (decision.agent, decision.cost) == ("openrouter/acme/free", 0)


def test_a_deployment_is_priced_by_the_model_that_it_names(server):
    def as_model(name):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "4"}}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return Reply(body={"id": "1", "model": name, "choices": [choice], "usage": usage})

    server.default = as_model("gpt-4o-2024-08-06")
    router = Router([server.agent("azure/ours")], budget="1/day")
    listed = load_litellm().cost_per_token("azure/gpt-4o-2024-08-06", prompt_tokens=10, completion_tokens=5)
    assert router.ask("?").cost == router.ask("?").cost == pytest.approx(sum(listed))

    server.default = as_model("tuned-by-us")
    router = Router([server.agent("azure/other")], budget="1/day")
    router.ask("?")
    with pytest.raises(InputError, match="cost="):
        router.ask("?")


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m", "ollama/m"])
@pytest.mark.parametrize(("budget", "calls"), [("1/day", 1), ("2/day", 2)])
def test_each_try_that_breaks_off_is_charged(server, model, budget, calls):
    server.default = Reply("Answer: 4", half=True)
    router = Router([server.agent(model, cost=1)], budget=budget)
    with pytest.raises(NoAnswerError) as raised:
        router.ask("?")
    with pytest.raises(BudgetError):
        router.ask("?")
    assert len(server.requests) == raised.value.failures[0].cost == calls


def test_a_price_is_scaled_to_the_task():
    terse, wordy = Spending(), Spending()
    terse.add(0.10104, 101_000, 10)  # It happened to get a long task.
    wordy.add(0.0041, 100, 1000)
    assert (terse.price(100), wordy.price(100)) == pytest.approx((0.00014, 0.0041))


@pytest.mark.parametrize(
    ("usage", "bill"),
    [
        ({"cost": "0.25"}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 5}}, 0.25),
        *(({"cost": odd}, None) for odd in (None, -1, "nan", {"total": 1})),
    ],
)
def test_a_bill_is_read(usage, bill):
    assert bill_in(usage) == bill
