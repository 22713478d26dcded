import math

import pytest

from margin_agents import Router
from margin_agents.answers import make_kind, read_reply
from margin_agents.pool.logprobs import Token, confidence_in, distribution_in, tokens_from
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


def chosen(text, chance, **rivals):
    listed = {text: chance} | {f" {word}": own for word, own in rivals.items()}
    return Token(text.encode(), math.log(chance), [(own.encode(), math.log(p)) for own, p in listed.items()])


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([chosen(" no", 0.5, No=0.1, Yes=0.2, maybe=0.2)], {"no": 0.75, "yes": 0.25}),
        ([chosen(" yes", 0.6, no=0.2, nor=0.2)], {"yes": 0.6, "no": 0.2, "north": 0.2}),
        ([chosen(" yes", 0.6, card=0.4)], {"yes": 0.6, "card lost": 0.2, "card found": 0.2}),
        (
            [chosen(" card", 0.8, yes=0.2), chosen(" lost", 0.75, found=0.25)],
            {"card lost": 0.6, "card found": 0.2, "yes": 0.2},
        ),
        ([Token(b" yes", HALF)], {}),
    ],
)
def test_rival_tokens_give_a_distribution_over_the_labels(tokens, expected):
    kind = make_kind(choices=["yes", "no", "north", "card lost", "card found"])
    tokens = [Token(b"Answer:", 0), *tokens]
    reading = read_reply(b"".join(token.text for token in tokens).decode(), kind)
    assert distribution_in(tokens, reading, kind) == pytest.approx(expected)


@pytest.mark.parametrize("provider", ["openai", "ollama_chat"])
def test_a_chat_model_gives_its_distribution_under_choices(server, provider):
    rivals = {"spam": {" spam": math.log(0.6), " ham": math.log(0.2)}}
    server.script("m", Reply("Answer: spam", logprobs={"spam": math.log(0.6)}, rivals=rivals))
    router = Router([server.agent(f"{provider}/m", confidence="logprob")])
    response = router.ask("Buy now!", choices=["spam", "ham"]).responses[0]
    assert (response.source, response.confidence) == ("logprob", pytest.approx(0.6))
    assert response.probabilities == pytest.approx({"spam": 0.75, "ham": 0.25})
    assert router.ask("Which word?").responses[0].probabilities is None
    assert not server.requests[-1].body.get("top_logprobs")


def test_a_model_that_refuses_to_list_rivals_keeps_its_confidence(server):
    refusal = Reply("top_logprobs must be at most 3", status=400)
    server.script("m", refusal, Reply("Answer: spam", logprobs={"spam": HALF}))
    decision = Router([server.agent("openai/m", confidence="logprob")]).ask("Buy!", choices=["spam", "ham"])
    assert (decision.winner.confidence, decision.winner.probabilities) == (pytest.approx(0.5), None)
