import itertools
from collections import defaultdict

import pytest

from margin_agents.pool import Agent
from margin_agents.records import Response
from tests.support.pools import Pool


def sampler(replies, **options):
    """Gives these replies in order. "!" fails, and "?" holds no number."""
    left = iter(replies)

    async def reply(messages):
        if (text := next(left)) == "!":
            raise ConnectionError("down")
        return f"Answer: {text}"

    return Agent(reply, name="sampler", confidence="consistency", samples=len(replies), **options)


@pytest.mark.parametrize(
    ("replies", "agreement", "answer", "confidence"),
    [
        (["1", "2", "2.0", "2", "3"], "majority", "2", 0.6),
        ("12223", "first", "1", 0.2),
        ("!?7!7", "majority", "7", 0.4),
        ("7!!!?", "first", "7", 0.2),
    ],
)
def test_confidence_is_a_share_of_all_samples(ask, replies, agreement, answer, confidence):
    response = ask(sampler(replies, agreement=agreement))
    assert (response.answer, response.confidence, response.source) == (answer, confidence, "consistency")


def test_no_answer_to_agree_with_is_a_failure(ask):
    assert "down" in ask(sampler("!!")).error
    assert "down" in ask(sampler("!77", agreement="first")).error


def test_only_a_unanimous_first_round_by_majority_stops_early(ask):
    assert ask(sampler("77712"), stop_early=True).samples == ["7"] * 3
    assert len(ask(sampler("77!77"), stop_early=True).samples) == 5
    assert ask(sampler("77712", agreement="first"), stop_early=True).confidence == 0.6


@pytest.mark.slow
@pytest.mark.parametrize("samples", [2, 3, 4, 5])
async def test_stopping_early_keeps_the_answer_and_the_expected_confidence(question, samples):
    """Independent samples make all orders of one set equally likely, so a mean over orders is a proof."""
    excess = defaultdict(float)
    for order in itertools.product("12!", repeat=samples):
        [full] = await Pool([sampler(order)]).ask(question())
        [early] = await Pool([sampler(order)]).ask(question(stop_early=True))
        assert type(early) is type(full)
        if isinstance(full, Response):
            assert early.answer == full.answer
            excess[tuple(sorted(order))] += early.confidence - full.confidence
    assert max(map(abs, excess.values())) < 1e-9
