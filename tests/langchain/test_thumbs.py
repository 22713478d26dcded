"""A model that joins a running chat, in which only the shown reply gets a thumb."""

import random

import pytest

from margin_agents._util.options import completed
from margin_agents.answers import make_kind
from margin_agents.answers.comparison.evidence import Grades
from margin_agents.langchain import ChatMargin
from margin_agents.learning.learner import Learner
from margin_agents.learning.policy import Policy
from margin_agents.learning.routing.round import Round
from tests.support.chat import Chat

INCUMBENT = 0.75, 0.95

pytestmark = pytest.mark.slow


def chats(newcomer, seed):
    return (Chat(seed, old=INCUMBENT), 60), (Chat(-seed - 1, old=INCUMBENT, new=newcomer), 300)


def joined_by(newcomer, seed):
    """Play the rounds alone, since thousands of turns through LangChain and a store take minutes."""
    learner, policy, kind, rng = (
        Learner(tracks_accuracy=False),
        completed(Policy, {}),
        make_kind("open"),
        random.Random(seed),
    )
    for chat, count in chats(newcomer, seed):
        for _ in range(count):
            evidence = kind.comparison(chat.next_task()).evidence
            round_ = Round(
                learner, policy, dict.fromkeys(chat.agents, 1), evidence, rng.random(), may_explore=True
            )
            for response in chat.responses():
                round_.add(response.agent, response)
            seen = round_.close(round_.candidates(), exclusive=False, audited=False).observation
            shown = seen.votes[seen.winner].agent
            learner.learn(seen, Grades({shown: float(chat.right[shown])}, winner_only=True), round_.scores)
            if "new" in chat.agents:
                yield shown, chat.right[shown], chat.right["old"]


@pytest.mark.parametrize("seed", range(10))
def test_a_better_newcomer_wins_most_turns_though_it_states_less(seed):
    assert sum(agent == "new" for agent, _, _ in joined_by((0.97, 0.8), seed)) > 150


def test_a_worse_newcomer_costs_under_two_points():
    played = [turn for seed in range(5) for turn in joined_by((0.55, 0.8), seed)]
    assert sum(old - right for _, right, old in played) / len(played) < 0.02


async def test_a_chat_model_finds_the_better_newcomer_in_a_store_that_it_reopens(tmp_path):
    winners = []
    for chat, count in chats((0.97, 0.8), 0):
        llm = ChatMargin(chat.pool(), store=tmp_path / "margin.db", seed=0)
        for _ in range(count):
            decision = (await llm.ainvoke(chat.next_task())).response_metadata["margin"]
            winners.append(decision["agent"])
            llm.feedback(decision["id"], correct=chat.right[decision["agent"]])
    assert winners.count("new") > 150
