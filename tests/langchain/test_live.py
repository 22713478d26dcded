"""Real models. The Ollama at $OLLAMA_HOST must have SmolLM2 135M and 360M."""

from typing import Literal

import pytest
from pydantic import BaseModel

from margin_agents.langchain import ChatMargin

pytestmark = pytest.mark.live


class Capital(BaseModel):
    city: Literal["Berlin", "Paris", "Rome"]


@pytest.fixture
def llm():
    return ChatMargin(["ollama_chat/smollm2:135m", "ollama_chat/smollm2:360m"], temperature=0, max_tokens=60)


def test_chat(llm):
    message = llm.invoke([("system", "Answer in one sentence."), ("user", "What is the capital of France?")])
    assert "Paris" in message.text
    assert "confidence" not in message.text.lower()
    assert message.usage_metadata["output_tokens"] > 0
    assert llm.feedback(message.response_metadata["margin"]["id"], correct=True) == 1


def test_a_stream_that_is_cut_off(llm):
    chunks = list(llm.stream("Write a long story about a lighthouse.", max_tokens=8))
    assert "".join(chunk.text for chunk in chunks)
    assert chunks[-1].response_metadata["finish_reason"] == "length"


@pytest.mark.parametrize("method", ["json_schema", "function_calling", "json_mode"])
def test_structured_output(llm, method):
    result = llm.with_structured_output(Capital, method=method, include_raw=True).invoke(
        "Which city is the capital of France?", {"configurable": {"margin_key": "france"}}
    )
    assert isinstance(result["parsed"], Capital)
    assert llm.feedback(key="france", truth=Capital(city="Paris")) == 1


def test_json_mode_without_a_schema(llm):
    result = llm.with_structured_output(method="json_mode").invoke(
        'Give the capital of France as {"city": ...}.'
    )
    assert "Paris" in result.values()
    assert "confidence" not in result
