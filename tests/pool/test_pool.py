import asyncio
import copy
import multiprocessing
import signal
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from margin_agents._util.threads import call_function, run_sync
from margin_agents.errors import InputError
from margin_agents.pool import Agent
from tests.support.pools import Pool

GOOD = "Answer: 42\nConfidence: 80%"
SECRET = "hunter2hunter2"
TOOLS = [{"type": "function", "function": {"name": "weather"}}]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"sample": 3}, "Did you mean 'samples'"),
        ({"apikey": SECRET}, "Did you mean 'api_key'"),
        ({"confidence": "verbal"}, "'logprob' or 'distribution'"),
        ({"confidence": "consistency", "temperature": 0}, "all samples agree"),
        ({"confidence": "consistency", "samples": 1}, "samples=2"),
        ({"timeout": 0}, "timeout"),
        ({"cost": float("nan")}, "cost"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"num_ctx": 512}, "ollama_chat"),
        ({"api_base": "localhost:1"}, "http://"),
        ({"name": " "}, "name"),
    ],
)
def test_bad_options_get_advice_without_the_key(options, advice):
    with pytest.raises(InputError, match=advice) as caught:
        Agent("openai/m", api_key=SECRET, **options)
    assert caught.value.__context__ is None
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "agents", [[lambda messages: ""], [""], [7], "openai/m", ["ollama/m", "ollama_chat/m:latest"]]
)
def test_bad_pools_are_refused(agents):
    with pytest.raises(InputError):
        Pool(agents)


def test_secrets_show_nowhere_and_survive_a_copy():
    agent = Agent("openai/m", api_key=SECRET, extra={"aws_secret_access_key": SECRET})
    assert SECRET not in f"{agent!r} {agent} {vars(agent)} {agent.model_dump()}"
    assert copy.deepcopy(agent).api_key.get_secret_value() == SECRET


def test_a_request_can_not_choose_an_address(ask):
    with pytest.raises(InputError, match="api_base"):
        ask(Agent(lambda messages: GOOD, name="a"), params={"api_base": "elsewhere"})


def test_each_failure_is_reported_in_order_beside_the_answers(question):
    release = threading.Event()
    functions = [
        lambda messages: 1 / 0,
        lambda messages: 42,
        lambda messages: "Plenty.",
        lambda messages: next(iter([])),
        lambda messages: release.wait(),
        lambda messages: GOOD,
    ]
    pool = Pool([Agent(f, name=f"agent {n}", timeout=0.5) for n, f in enumerate(functions)])
    *failures, response = run_sync(pool.ask(question()))
    release.set()
    causes = ["ZeroDivisionError", "returned int", "no readable number", "StopIteration", "timed out"]
    assert all(cause in failure.error for cause, failure in zip(causes, failures, strict=True))
    assert (response.answer, response.version, response.cost) == ("42", None, None)


def test_a_function_gets_the_parameters_that_it_names(ask):
    def reply(messages, temperature=None):
        return f"Answer: {temperature} END 7"

    assert ask(Agent(reply, name="a"), params={"temperature": 0.5, "top_p": 1, "stop": "END"}).answer == "0.5"
    assert "can't use tools" in ask(Agent(reply, name="a"), params={"tools": TOOLS}).error


def test_a_function_may_call_tools(ask):
    def reply(messages, tools):
        return {"tool_calls": [{"function": {"name": tools[0]["function"]["name"], "arguments": {"a": 1}}}]}

    [call] = ask(Agent(reply, name="a"), "open", params={"tools": TOOLS}).tool_calls
    assert call["function"] == {"name": "weather", "arguments": '{"a": 1}'}


def test_concurrency_is_bounded_across_loops_and_queueing_is_outside_the_deadline(question):
    running, counts = [], []

    async def reply(messages):
        running.append(1)
        counts.append(len(running))
        await asyncio.sleep(0.05)
        running.pop()
        return GOOD

    sampling = Agent(reply, name="b", timeout=1, confidence="consistency", samples=4)
    pool = Pool([Agent(reply, name="a", timeout=1), sampling], concurrency=3)
    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(lambda _: asyncio.run(pool.ask(question())), range(12)))
    assert {response.answer for result in results for response in result} == {"42"}
    assert max(counts) == 3


async def test_cancelled_asks_give_their_slots_back(question):
    go = asyncio.Event()

    async def reply(messages):
        await go.wait()  # belongs to this loop, so the function must run on it
        return GOOD

    pool = Pool([Agent(reply, name="a")], concurrency=1)
    tasks = [asyncio.create_task(pool.ask(question())) for _ in range(3)]
    await asyncio.sleep(0.01)
    tasks[0].cancel()
    tasks[1].cancel()
    go.set()
    assert (await asyncio.wait_for(tasks[2], 5))[0].answer == "42"


async def test_blocking_functions_stay_off_the_default_executor():
    assert (await call_function(threading.current_thread)).name == "margin-worker"


async def test_run_sync_works_inside_a_running_loop():
    assert run_sync(call_function(abs, -1)) == 1


def test_run_sync_on_its_own_loop_is_an_error_and_no_deadlock():
    async def nested():
        return run_sync(asyncio.sleep(0))

    with pytest.raises(InputError, match="aask"):
        run_sync(nested())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_asking_works_after_a_fork(server, question):
    pool = Pool([Agent(lambda messages: GOOD, name="a"), server.agent("openai/m"), "ollama/m"])

    def ask_all():
        assert [response.answer for response in run_sync(pool.ask(question()))] == ["42"] * 3

    ask_all()
    child = multiprocessing.get_context("fork").Process(target=ask_all, daemon=True)
    child.start()
    child.join(20)
    assert child.exitcode == 0
    ask_all()


def test_ctrl_c_cancels():
    cancelled = threading.Event()

    async def wait():
        try:
            await asyncio.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(10)
        except asyncio.CancelledError:
            cancelled.set()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run_sync(wait())
    signal.signal(signal.SIGINT, handler)
    assert cancelled.wait(5)
