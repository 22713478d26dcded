import asyncio
import base64
import math
import os
import socket
import subprocess
import sys

import pytest

from margin_agents._util.threads import run_sync
from margin_agents.pool import Agent, default_models
from margin_agents.pool.backends import ollama, ollama_address, ollama_host
from tests.support.loopback import Reply
from tests.support.pools import Pool

SLOW = Reply("Answer: 42", delay=0.1)
GB = 10**9


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("confidence", ["verbalized", "logprob"])
def test_the_request_forbids_truncation_and_keeps_all_options(server, ask, confidence):
    server.install("m")
    extra = {"num_gpu": 0, "keep_alive": "1h", "extra_headers": {"x-team": "a"}}
    agent = Agent("ollama/m", confidence=confidence, num_ctx=512, frequency_penalty=0, extra=extra)
    shape = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "integer"}}}
    params = {"max_tokens": 9, "reasoning_effort": "low", "response_format": shape}
    assert ask(agent, params=params).answer == "42"
    body = server.requests[0].body
    assert (body["truncate"], body["shift"], body["keep_alive"]) == (False, False, "1h")
    assert (body["think"], body["format"], server.requests[0].headers["x-team"]) == (
        True,
        {"type": "integer"},
        "a",
    )
    assert body["options"] == {"num_ctx": 512, "frequency_penalty": 0, "num_gpu": 0, "num_predict": 9}
    assert server.paths.count("/api/show") == 1  # ours, and none of LiteLLM's, which block the loop


@pytest.mark.parametrize("trouble", [Reply(drop=True), Reply(status=503, headers={"Retry-After": "0.01"})])
def test_a_call_for_log_probabilities_is_retried(server, ask, trouble):
    server.script("m", trouble, Reply("Answer: 42", logprobs={"42": -1}))
    assert ask(Agent("ollama/m", confidence="logprob")).confidence == pytest.approx(math.exp(-1))


@pytest.mark.parametrize(
    ("reply", "cause", "words"),
    [
        (Reply(status=429, headers={"Retry-After": "3600"}), "rate_limit", "a wait of"),
        (Reply("the input length exceeds the context length", status=400), "too_long", "num_ctx"),
        (Reply("model 'm' not found", status=404), "unavailable", "ollama pull m"),
        (Reply("Answer: 4", cut_off=True), "cut_off", "num_ctx"),
    ],
)
def test_a_call_for_log_probabilities_fails_like_any_other(server, ask, reply, cause, words):
    server.script("m", reply)
    failure = ask(Agent("ollama/m", confidence="logprob"))
    assert (failure.cause, words in failure.error, len(server.requests)) == (cause, True, 1)


def test_a_stream_of_log_probabilities_that_breaks_off_is_not_tried_again(server, question):
    server.script("m", Reply("It is not 42.", words=2))
    shown = []
    [failure] = run_sync(
        Pool([Agent("ollama/m", confidence="logprob")]).ask(question(), on_text=shown.append)
    )
    assert "broke off" in failure.error
    assert (shown, len(server.requests)) == (["It", " is"], 1)


def test_an_image_goes_with_a_call_for_log_probabilities_but_is_never_read_from_a_file(server, ask, tmp_path):
    def result(url):
        parts = [{"type": "text", "text": "?"}, {"type": "image_url", "image_url": {"url": url}}]
        return ask(Agent("ollama/m", confidence="logprob"), messages=[{"role": "user", "content": parts}])

    (path := tmp_path / "private.png").write_text("private")
    assert result("data:image/png;base64,AAAA").answer == "42"
    assert result(str(path)).cause == "rejected"
    assert [seen.messages[-1]["images"] for seen in server.requests] == [["AAAA"]]


def test_tools_keep_their_nested_schemas_though_log_probabilities_are_wanted(server, ask):
    place = {"type": "object", "properties": {"city": {"type": "string"}}}
    schema = {"type": "object", "properties": {"place": place}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]
    ask(Agent("ollama/m", confidence="logprob"), params={"tools": tools})
    assert server.requests[0].body["tools"] == tools


def test_a_call_for_log_probabilities_takes_no_key_to_another_address(server, ask, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "for-ollama-only")
    for address in (server.url, server.url.replace("127.0.0.1", "localhost")):
        ask(Agent("ollama/m", confidence="logprob", api_base=address))
    assert [seen.key == "for-ollama-only" for seen in server.requests] == [True, False]


def test_a_missing_model_gives_the_pull_line_and_works_once_pulled(server, ask):
    server.install("other")
    assert "ollama pull m:1b" in ask(Agent("ollama/m:1b")).error
    server.install("m:1b")
    assert ask(Agent("ollama/m:1b")).answer == "42"


def test_a_server_that_is_down_says_how_to_start_it(server, ask, closed_port):
    assert "ollama serve" in ask(Agent("ollama/m", api_base=closed_port)).error


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [
        ("the input length exceeds the context length", "num_ctx"),
        ("m does not support tools", "can't use tools"),
    ],
)
def test_refusals_are_explained_and_not_retried(server, ask, refusal, advice):
    server.script("m", Reply(refusal, status=400))
    assert advice in ask(Agent("ollama/m")).error
    assert len(server.requests) == 1


def test_the_digest_is_the_version(server, ask, monkeypatch):
    monkeypatch.setattr(ollama_host, "FRESH_SECONDS", 0)
    versions = []
    for digest in "aab":
        server.install("m", digest=digest)
        versions.append(ask(Agent("ollama/m")).version)
    assert versions[0] == versions[1] != versions[2]


def test_models_that_do_not_fit_take_turns_loaded_first_with_samples_together(server, question, monkeypatch):
    monkeypatch.setenv("MARGIN_AGENTS_OLLAMA_GB", "10")
    for name in "abc":
        server.install(name, size=6 * GB, loaded=name == "c")
        server.script(name, SLOW)
    pool = Pool([Agent(f"ollama/{name}", confidence="consistency", samples=2) for name in "abc"])
    assert [response.confidence for response in run_sync(pool.ask(question()))] == [1, 1, 1]
    assert "".join(seen.model for seen in server.requests) in ("ccaabb", "ccbbaa")
    assert server.peak == 1


async def test_models_that_fit_run_together_but_each_takes_one_call_at_a_time(server, question):
    for name in "ab":
        server.install(name)
        server.script(name, Reply("Answer: 42", delay=0.3))
    pool = Pool(["ollama/a", "ollama/b"])
    await asyncio.gather(*(pool.ask(question()) for _ in range(3)))
    assert server.peak == 2


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize(
    ("on_gpu", "peak"), [((0, 0, 0), 1), ((0.5, 0, 0.9), 1), ((1, 1, 1), 3)], ids=["cpu", "partly", "gpu"]
)
async def test_models_on_the_cpu_take_turns_from_the_first_ask(
    server, question, monkeypatch, loaded, on_gpu, peak
):
    monkeypatch.setattr(ollama, "_WATCH_SECONDS", 0.01)
    for name, share in zip("abc", on_gpu, strict=True):
        server.install(name, on_gpu=share, loaded=loaded)
        server.script(name, Reply("Answer: 42", delay=0.1 if peak == 1 else 0.5))
    results = await Pool([f"ollama/{name}" for name in "abc"]).ask(question())
    assert ([one.answer for one in results], server.peak) == (["42"] * 3, peak)


async def test_a_model_that_refuses_before_it_loads_tells_nothing_of_a_gpu(server, question):
    server.default = Reply("Answer: 42", delay=0.1)
    server.script("a", Reply("a does not support tools", status=400))
    for name in "abc":
        server.install(name, on_gpu=0)
    await Pool([f"ollama/{name}" for name in "abc"]).ask(question())
    assert (len(server.requests), server.peak) == (3, 1)


async def test_on_a_server_that_never_says_where_a_model_runs_only_the_first_goes_alone(server, question):
    server.default, server.lists_loaded = Reply("Answer: 42", delay=0.3), False
    for name in "abc":
        server.install(name)
    await Pool([f"ollama/{name}" for name in "abc"]).ask(question())
    assert server.peak == 2


async def test_a_model_on_a_gpu_or_in_the_cloud_runs_beside_one_on_the_cpu(server, question):
    server.default = Reply("Answer: 42", delay=0.5)
    server.install("cpu", on_gpu=0, loaded=True)
    server.install("gpu", loaded=True)
    server.install("far:cloud", on_gpu=0)
    await Pool(["ollama/cpu", "ollama/gpu", "ollama/far:cloud"]).ask(question())
    assert server.peak == 3


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        (":5000", "http://127.0.0.1:5000"),
        ("Box", "http://box:11434"),
        ("http://box/", "http://box:80"),
        ("https://box/ollama/v1", "https://box:443/ollama"),
        ("[::1]:5000/api/chat", "http://[::1]:5000"),
    ],
)
def test_an_address_is_spelt_as_stored_versions_have_it(monkeypatch, given, address):
    monkeypatch.delenv("OLLAMA_HOST", raising=False)
    assert ollama_host.host_at(given).address == address


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("::", "http://[::1]:11434"),
        ("[::]:5000", "http://[::1]:5000"),
        (' "box:5000" ', "http://box:5000"),
        ("ollama.com", "https://ollama.com:443"),
        ("https://bo:secret@box", "https://box:443"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, given, url):
    monkeypatch.delenv("OLLAMA_API_BASE", raising=False)
    monkeypatch.setenv("OLLAMA_HOST", given)
    assert ollama_address.address_of().url == url


def test_a_server_on_all_addresses_keeps_its_version():
    assert ollama_address.address_of("0.0.0.0").spelt == "http://0.0.0.0:11434"


def test_the_package_loads_under_settings_that_it_cannot_read():
    program = "import os, margin_agents.pool.backends.ollama_api as api; api.load_ollama().Client; "
    program += "print(os.environ['OLLAMA_HOST'])"
    settings = os.environ | {"OLLAMA_HOST": "::", "all_proxy": "socks5://127.0.0.1:1"}
    done = subprocess.run([sys.executable, "-c", program], env=settings, capture_output=True, text=True)
    assert done.stdout == "::\n", done.stderr


@pytest.mark.parametrize("confidence", ["verbalized", "logprob"])
def test_a_local_server_gets_its_password_and_no_proxy_is_used(
    server, ask, monkeypatch, closed_port, confidence
):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", f"http://{closed_port}")
    server.install("m")
    # LiteLLM remembers for each host whether it has a proxy, and the other tests use the number.
    address = server.url.replace("127.0.0.1", "bo:p%40ss@localhost")
    assert ask(Agent("ollama/m", api_base=address, confidence=confidence)).answer == "42"
    assert server.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"bo:p@ss").decode()


async def test_cloud_models_need_no_pull_and_no_turn(server, question):
    server.install("local")
    server.default = SLOW
    pool = Pool([Agent("ollama/big:120b-cloud", confidence="consistency", samples=2)])
    await asyncio.gather(pool.ask(question()), pool.ask(question()))
    assert server.peak == 4


async def test_a_loaded_model_can_not_starve_another(server, question, monkeypatch):
    monkeypatch.setenv("MARGIN_AGENTS_OLLAMA_GB", "10")
    server.install("hot", size=6 * GB, loaded=True)
    server.install("cold", size=6 * GB)
    server.script("hot", Reply("Answer: 42", delay=0.02))
    pool = Pool(["ollama/hot", "ollama/cold"])

    async def keep_asking():
        while not server.seen("cold") and len(server.requests) < 60:
            await pool.ask(question(), pool.agents[:1])

    await asyncio.gather(keep_asking(), keep_asking(), keep_asking(), pool.ask(question()))
    assert [seen.model for seen in server.requests].index("cold") < 40


def test_the_default_pool_is_the_chat_models_that_fit(server):
    server.install("chat")
    server.install("huge:1t", size=10**6 * GB)
    server.install("embedder", capabilities=["embedding"])
    server.install("paid:cloud")
    assert default_models() == ["ollama_chat/chat"]


def test_without_ollama_the_default_pool_is_embedded(server, monkeypatch, closed_port):
    monkeypatch.setenv("OLLAMA_HOST", closed_port)
    assert [name.split("/")[0] for name in default_models()] == ["embedded", "embedded"]


@pytest.mark.parametrize(("effort", "thinks"), [("none", False), ("xhigh", True)])
def test_any_real_effort_turns_thinking_on(server, ask, effort, thinks):
    server.install("m")
    ask(Agent("ollama/m", reasoning_effort=effort))
    assert server.requests[0].body["think"] is thinks
