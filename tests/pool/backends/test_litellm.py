"""Through real LiteLLM, to the loopback server."""

import asyncio
import os
import subprocess
import sys
import time

import psutil
import pytest

from margin_agents._util.threads import run_sync
from margin_agents.answers import make_kind
from margin_agents.pool import Agent
from margin_agents.pool.backends.litellm import load_litellm
from tests.support.loopback import Reply
from tests.support.pools import Pool

GOOD = "Answer: 42\nConfidence: 80%"
WEATHER = {
    "type": "function",
    "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}},
}


@pytest.fixture(params=["openai/m", "anthropic/m", "ollama_chat/m"])
def model(request, server, ask):
    ask(server.agent(request.param))  # LiteLLM's first call is slow, and some deadlines here are short
    server.reset()
    return request.param


def eventually(condition):
    for _ in range(500):
        if condition():
            return True
        time.sleep(0.01)
    return False


def test_a_reply_is_read_and_parameters_arrive(server, model, ask):
    server.script("m", GOOD)
    agent = server.agent(model, temperature=0.9, top_k=7)
    response = ask(agent, params={"temperature": 0.2, "max_completion_tokens": 50, "stop": "END"})
    assert (response.answer, response.confidence, response.source) == ("42", 0.8, "verbalized")
    assert (response.input_tokens, response.output_tokens) == (10, 5)
    sent = server.requests[0].body.get("options", server.requests[0].body)
    assert sent["temperature"] == 0.2
    assert sent.get("max_tokens", sent.get("num_predict")) == 50
    assert sent.get("stop", sent.get("stop_sequences")) == ["END"]


def test_429_waits_as_long_as_the_server_asks(server, model, ask):
    server.script("m", Reply(status=429, headers={"Retry-After": "0.7"}), GOOD)
    response = ask(server.agent(model))
    assert response.answer == "42"
    assert response.seconds >= 0.7


def test_a_wait_beyond_the_deadline_is_not_begun(server, model, ask):
    server.script("m", Reply(status=429, headers={"Retry-After": "3600"}))
    assert "429" in ask(server.agent(model)).error
    assert len(server.requests) == 1


def test_500_is_retried_by_us_alone(server, model, ask, monkeypatch, capsys):
    monkeypatch.setattr(load_litellm(), "num_retries", 3)
    server.script("m", Reply("on fire", status=500))
    assert "on fire" in ask(server.agent(model, retries=1)).error
    assert len(server.requests) == 2
    assert capsys.readouterr().out == ""


def test_a_lost_connection_is_retried(server, model, ask):
    server.script("m", Reply(drop=True), GOOD)
    assert ask(server.agent(model)).answer == "42"


def test_401_is_not_retried_and_its_echo_of_the_key_is_hidden(server, model, ask):
    server.script("m", lambda seen: Reply(f"Bad key {seen.key}", status=401))
    failure = ask(server.agent(model, api_key="hunter2hunter2\n"))
    assert [seen.key for seen in server.requests] == ["hunter2hunter2"]
    assert "refused" in failure.error
    assert "hunter2" not in failure.error


def test_a_key_from_the_environment_is_stripped_and_hidden(server, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "plainsecret99\n")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.script("m", lambda seen: Reply(f"No such user: {seen.key}", status=400))
    assert ask(server.agent("openai/m", api_key=None)).error.endswith("No such user: ***")
    assert server.requests[0].key == "plainsecret99"


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_missing_key_is_named(server, ask, provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_BASE", server.url)
    assert f"Set {provider.upper()}_API_KEY" in ask(server.agent(f"{provider}/m", api_key=None)).error


def test_an_empty_quota_is_named_and_not_retried(server, ask):
    server.script("m", Reply("You exceeded your current quota", status=429))
    assert "billing" in ask(server.agent("openai/m")).error
    assert len(server.requests) == 1


def test_a_name_without_a_provider_gets_advice(ask, capsys):
    assert "ollama_chat/no-such-model" in ask(Agent("no-such-model")).error
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("reply", [Reply(GOOD, delay=600), Reply(GOOD, drip=0.1)], ids=["hang", "drip"])
def test_the_deadline_ends_the_call_and_closes_its_socket(server, model, ask, reply):
    server.script("m", reply)
    assert "timed out" in ask(server.agent(model, timeout=0.6)).error
    assert eventually(lambda: server.requests[0].hung_up)


async def test_cancelling_the_caller_cancels_the_call(server, model, question):
    server.script("m", Reply(GOOD, delay=600))
    task = asyncio.create_task(Pool([server.agent(model)]).ask(question()))
    assert await asyncio.to_thread(eventually, lambda: server.requests)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert eventually(lambda: server.requests[0].hung_up)
    assert len(server.requests) == 1


def test_an_empty_reply_is_a_failure(server, model, ask):
    server.script("m", Reply(None))
    assert "empty" in ask(server.agent(model)).error


def test_a_reply_without_choices_is_a_failure(server, ask):
    server.script("m", Reply(body={"id": "x", "object": "chat.completion", "model": "m", "choices": []}))
    assert ask(server.agent("openai/m", retries=0)).error


def test_a_cut_off_reply_is_a_failure_with_its_text_and_usage(server, model, ask):
    server.script("m", Reply("Once upon a time\nConfidence: 90%", cut_off=True))
    failure = ask(server.agent(model), "open")
    assert (failure.cut_off, failure.output_tokens) == ("Once upon a time", 5)


def test_samples_are_separate_seeded_calls_that_no_cache_answers(server, ask, monkeypatch):
    litellm = load_litellm()
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    agent = server.agent("openai/m", confidence="consistency", samples=3)
    for _ in range(2):
        ask(agent, seed=1, params={"temperature": 0})
    seeds = [seen.body["seed"] for seen in server.requests]
    assert len(seeds) == 6
    assert len(set(seeds)) == 3
    assert all(seen.body["temperature"] == 0.7 and "n" not in seen.body for seen in server.requests)


def test_a_refused_temperature_falls_back_to_the_default(server, question):
    refusal = Reply("Unsupported value: 'temperature' does not support 0.7", status=400)
    server.script("m", lambda seen: refusal if "temperature" in seen.body else GOOD)
    pool = Pool([server.agent("openai/m", confidence="consistency", samples=2)])
    assert run_sync(pool.ask(question()))[0].confidence == 1
    assert sorted("temperature" in seen.body for seen in server.requests) == [False, False, True, True]


def test_a_schema_is_sent_where_it_is_supported_and_dropped_if_refused(server, ask):
    refusal, good = (
        Reply("Invalid schema for response_format", status=400),
        '{"answer": {"a": 1}, "confidence": 1}',
    )
    server.script("gpt-4o-mini", lambda seen: refusal if "response_format" in seen.body else good)
    kind = make_kind(schema={"type": "object", "properties": {"a": {"type": "integer"}}})
    assert ask(server.agent("openai/gpt-4o-mini"), kind).confidence == 1
    assert ["response_format" in seen.body for seen in server.requests] == [True, False]


def test_an_unknown_cost_is_not_zero(server, question):
    agents = [server.agent(name) for name in ("openai/m", "openai/gpt-4o-mini", "ollama/m")]
    pool = Pool([*agents, server.agent("openai/n", cost=2, confidence="consistency", samples=3)])
    for costs in (
        [r.cost for r in run_sync(pool.ask(question()))],
        run_sync(pool.prices(pool.voters)).values(),
    ):
        unknown, listed, local, given = costs
        assert (unknown, local, given) == (None, 0, 6)
        assert 0 < listed < 0.01


def test_tool_calls_come_back_in_one_shape(server, model, ask):
    server.script("m", Reply(tool_calls=[("weather", {"city": "Oslo"})]))
    [call] = ask(
        server.agent(model), "open", params={"tools": [WEATHER], "tool_choice": "required"}
    ).tool_calls
    assert call["id"]
    assert call["function"] == {"name": "weather", "arguments": '{"city": "Oslo"}'}
    assert server.requests[0].tool_names == ["weather"]


def test_ignoring_tool_choice_is_a_failure(server, model, ask):
    params = {"tools": [WEATHER], "tool_choice": "required"}
    assert "calls no tool" in ask(server.agent(model), "open", params=params).error


@pytest.mark.parametrize(
    ("name", "old"), [("m", "functions.weather:0"), ("m", "call_0"), ("mistral", "call_a")]
)
def test_foreign_tool_call_ids_are_renumbered_in_pairs(server, ask, name, old):
    call = {"id": old, "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    turn = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": old, "content": "Rain"},
    ]
    history = [{"role": "user", "content": "Weather?"}, *turn, *turn]
    ask(server.agent(f"openai/{name}"), "open", history, params={"tools": [WEATHER]})
    sent = server.requests[0].messages[-4:]
    assert [m["tool_calls"][0]["id"] for m in sent[::2]] == ["call00000", "call00001"]
    assert [m["tool_call_id"] for m in sent[1::2]] == ["call00000", "call00001"]
    assert call["id"] == old


def test_many_sync_asks_and_short_lived_loops_leak_no_sockets(server, question):
    pool, request = Pool([server.agent("openai/m")]), question()
    run_sync(pool.ask(request))
    before = psutil.Process().num_fds()
    results = [run_sync(pool.ask(request)) for _ in range(100)]
    results += [asyncio.run(pool.ask(request)) for _ in range(30)]
    assert {result.answer for [result] in results} == {"42"}
    assert psutil.Process().num_fds() <= before + 4


async def test_a_program_that_calls_litellm_itself_keeps_its_logging_task(server, question):
    litellm = load_litellm()
    from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER as worker

    run_sync(worker.stop())  # earlier tests left it on the background loop
    await litellm.acompletion("openai/m", question().messages, **server.options("openai"))
    await asyncio.sleep(0.05)
    task = worker._worker_task
    await Pool([server.agent("openai/m")]).ask(question())
    await asyncio.sleep(0.05)
    assert task is not None
    assert worker._worker_task is task


FRESH_PROGRAM = """
import os, sys, time

def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("looked up", arguments[0])
        raise OSError("not a server of this test")

sys.addaudithook(refuse_other_hosts)
from margin_agents import Router

router = Router(["openai/a", "anthropic/b", "ollama/c", "embedded/a/b"])
assert not {"litellm", "ollama", "torch", "langchain_core"} & set(sys.modules)
start = time.monotonic()
decision = Router(router.agents[:1]).ask("6 * 7?")
assert decision.responses[0].seconds < (time.monotonic() - start) / 2
assert "FROM_DOTENV" not in os.environ and os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] == "True"
print(len(Router(router.agents[:3]).ask("6 * 7?").responses), flush=True)
os._exit(0)  # unloading LiteLLM takes seconds
"""


def test_litellm_comes_late_outside_the_deadline_and_reads_no_dotenv_and_no_other_host(server, tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    clean = {k: v for k, v in os.environ.items() if not k.startswith("LITELLM_") and "proxy" not in k.lower()}
    command, environment = [sys.executable, "-c", FRESH_PROGRAM], clean | server.environment()
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "3\n", done.stderr


def test_a_pinned_version_survives_a_move(server, ask):
    def versions(**options):
        return [
            ask(server.agent(model, **options)).version for model in ("openai/m", "anthropic/m", "ollama/m")
        ]

    by_address = versions()
    assert len(set(by_address)) > 1
    assert len(set(versions(version="spring"))) == 1
    assert versions(version="spring") != versions(version="autumn")
    assert versions(version=by_address[0]) == [by_address[0]] * 3


def test_a_misspelt_provider_gets_a_guess(ask):
    assert "Did you mean 'openai/gpt-4o'?" in ask(Agent("opnai/gpt-4o")).error
