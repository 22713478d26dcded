"""SmolLM2-135M, live and in process."""

import time

import pytest

from margin_agents._util.threads import run_sync
from margin_agents.answers import make_kind
from margin_agents.pool import Agent, Request
from margin_agents.pool.backends.embedded import _engine
from tests.support.pools import Pool

pytestmark = pytest.mark.embedded
SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = "Write a long story about a lighthouse."


def ask(task, kind="text", seed=None, **options):
    request = Request([{"role": "user", "content": task}], make_kind(kind), seed=seed)
    return run_sync(Pool([Agent(f"embedded/{SOURCE}", **options)]).ask(request))[0]


def test_answers_an_easy_question_and_counts_its_tokens():
    response = ask("What is the capital of France?")
    assert "paris" in response.answer.lower()
    assert response.input_tokens > response.output_tokens > 0
    assert response.cost == 0
    assert response.version


def test_samples_differ_and_a_seed_repeats_them():
    options = {"confidence": "consistency", "samples": 4, "temperature": 1.0, "max_tokens": 24, "stop": "."}
    first, second = (ask("Name any animal.", seed=1, **options) for _ in range(2))
    assert len(set(first.samples)) > 1
    assert first.samples == second.samples


def test_a_reused_prefix_changes_nothing(monkeypatch):
    ask("What is the capital of Spain?", max_tokens=2)
    reused = ask("Which planet is closest to the sun?", max_tokens=12)
    monkeypatch.setattr(_engine.models[SOURCE], "_can_reuse", False)
    fresh = ask("Which planet is closest to the sun?", max_tokens=12)
    assert reused.output_tokens
    assert reused.model_dump(exclude={"seconds"}) == fresh.model_dump(exclude={"seconds"})


def test_a_cut_off_reply_is_a_failure_with_its_text():
    failure = ask(STORY, "open", max_tokens=4)
    assert failure.cut_off
    assert failure.output_tokens == 4


def test_a_prompt_that_is_too_long_is_a_failure():
    assert "too long" in ask("word " * 9000).error


def test_the_deadline_stops_generation(monkeypatch):
    ask("Hello", max_tokens=1)
    model = _engine.models[SOURCE]._model
    steps = []

    def slow_step(*_):
        steps.append(1)
        time.sleep(0.3)

    with model.register_forward_hook(slow_step):
        assert "timed out" in ask(STORY, "open", timeout=1).error
        _engine.thread.submit(int).result()
    assert len(steps) <= 5
