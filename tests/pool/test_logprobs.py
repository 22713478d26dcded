import math

import pytest

from margin_agents import Router
from margin_agents.answers import make_kind, read_reply
from margin_agents.pool.logprobs import Token, confidence_in, tokens_from
from tests.support.loopback import Reply

HALF = math.log(0.5)


@pytest.mark.parametrize(
    ("kind", "pieces", "confidence"),
    [
        ("number", ["12", " +", " 30", "\nAnswer", ":", "* 4", "*2"], 0.25),
        ("number", ["Answer", ":", "* 4", "\nThat took", " 4", " steps."], 0.5),
        ("number", ["Answer", ":", "* 1", "*,", "*250", "."], 0.125),
        ("number", ["<think>", "Answer: 7", "</think>", "Answer:", "* 7"], 0.5),
        ("number", ["14 +", " 28 =", "* 4", "*2", "\nAnswer:", "= 42"], 0.25),
        ("number", ["6 * 7 =", "* 42"], 0.5),
        ("text", ["Answer:", "* Zü", "*rich", "."], 0.25),
        ("open", ["*One", "* two", "* three"], 0.5),
    ],
)
def test_only_the_answers_tokens_count(kind, pieces, confidence):
    """They are marked with a star, or if they are certain with an equals sign."""
    tokens = [Token(one.lstrip("*=").encode(), {"*": HALF, "=": 0}.get(one[0], -5)) for one in pieces]
    kind, reply = make_kind(kind), b"".join(token.text for token in tokens).decode()
    assert confidence_in(tokens, read_reply(reply, kind), kind) == pytest.approx(confidence)


@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", "ollama_chat/m"])
def test_one_call_gives_it(server, model):
    server.default = Reply("So:\nAnswer: 42", logprobs={"42": HALF})
    decision = Router([server.agent(model, confidence="logprob")]).ask("?", kind="number")
    assert (decision.winner.source, decision.winner.confidence) == ("logprob", pytest.approx(0.5))
    [seen] = server.requests
    assert "Confidence" not in str(seen.messages)


@pytest.mark.parametrize("refusal", [[], [Reply("logprobs is not supported with this model", status=400)]])
def test_a_model_that_gives_none_says_so_and_votes(server, refusal):
    server.script("m", *refusal, "Answer: 42")
    decision = Router([server.agent("openai/m", confidence="logprob")]).ask("?")
    assert (decision.answer, decision.winner.source) == ("42", "unstated")
    assert "no log-probabilities" in decision.warnings[0]


def test_a_token_outside_the_top_20_is_only_rare():
    kind = make_kind("open")
    tokens = tokens_from({"token": " so", "logprob": -9999 if n == 7 else 0} for n in range(100))
    assert 0.85 < confidence_in(tokens, read_reply(" so" * 100, kind), kind) < 0.95
