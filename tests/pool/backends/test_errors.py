"""What a provider's error means, and what is tried next."""

import pytest
from langchain_core.exceptions import ContextOverflowError, ModelAuthenticationError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from margin_agents import Agent
from tests.support.loopback import Reply


@pytest.mark.parametrize(
    ("model", "status", "message", "cause"),
    [
        ("openai/m", 400, "Input tokens exceed the configured limit of 9 tokens.", "too_long"),
        ("openrouter/a/m", 400, "Current length is 10 while limit is 9", "too_long"),
        ("openrouter/a/m", 403, "a/m requires moderation. Your input was flagged.", "refused"),
        ("azure/m", 400, "Your request was rejected as a result of our safety system.", "refused"),
        ("openrouter/a/m", 403, "This key is disabled.", "access"),
        ("gemini/gemini-2.5-flash", 400, "API key expired. Please renew the API key.", "access"),
        ("xai/m", 400, "Incorrect API key provided.", "access"),
        ("xai/m", 429, "Your team has used all available credits.", "access"),
        ("anthropic/m", 400, "You have reached your specified API usage limits.", "access"),
        ("openai/m", 400, "The tool's field 'flagged' has no type.", "rejected"),
        ("anthropic/m", 400, "messages: roles must alternate", "rejected"),
    ],
)
def test_the_cause_is_named_and_not_retried(server, ask, model, status, message, cause):
    server.default = Reply(message, status=status)
    assert (ask(server.agent(model)).cause, len(server.requests)) == (cause, 1)


class StatusError(Exception):
    status_code = 400


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (type("Own", (StatusError, ContextOverflowError), {})("Too much."), "too_long"),
        (ModelAuthenticationError("Who?"), "access"),
        (StatusError("Your credit balance is too low."), "access"),
    ],
)
def test_other_libraries_errors_have_the_same_causes(ask, error, cause):
    def model(messages):
        raise error

    assert ask(Agent(model, name="m")).cause == cause


@pytest.mark.parametrize(
    ("status", "headers", "calls"),
    [
        (429, {"retry-after-ms": "3600000", "retry-after": "0"}, 1),
        (502, {"x-should-retry": "false"}, 1),
        (409, {"x-should-retry": "true", "retry-after-ms": "1"}, 3),
    ],
)
def test_the_server_says_whether_and_when_to_retry(server, ask, status, headers, calls):
    server.default = Reply(status=status, headers=headers)
    ask(server.agent("openai/m"))
    assert len(server.requests) == calls


@pytest.mark.parametrize("key", ["a-key-of-ours", None])
def test_a_403_for_log_probabilities_is_no_bad_key(server, ask, key):
    refusal = Reply("This model may not be asked for logprobs.", status=403)
    server.default = lambda seen: refusal if seen.body.get("logprobs") else "Answer: 42"
    assert ask(server.agent("openai/m", confidence="logprob", api_key=key)).answer == "42"


def test_a_langchain_member_is_asked_again_without_them(ask):
    class Chat(BaseChatModel):
        logprobs: bool = False
        _llm_type = "test"

        def _generate(self, messages, stop=None, run_manager=None):
            if self.logprobs:
                raise StatusError("Unsupported parameter: 'logprobs'")
            return ChatResult(generations=[ChatGeneration(message=AIMessage("Answer: 42"))])

    assert ask(Agent(Chat(), name="m", confidence="logprob")).answer == "42"


@pytest.mark.parametrize(("status", "votes"), [("completed", True), ("failed", False), ("cancelled", False)])
@pytest.mark.parametrize("model", ["openai/responses/m", "openai/o1-pro"])
def test_only_a_completed_response_votes(server, ask, model, status, votes):
    part = {"type": "output_text", "text": "Answer: 4", "annotations": []}
    output = [{"type": "message", "id": "m", "status": "completed", "role": "assistant", "content": [part]}]
    body = {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": status,
        "output": output,
    }
    server.default = Reply(body=body)
    assert hasattr(ask(server.agent(model)), "answer") == votes
