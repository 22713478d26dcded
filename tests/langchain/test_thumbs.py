"""A model that joins a running chat, in which only the shown reply gets a thumb."""

import pytest

from margin_agents.langchain import ChatMargin
from tests.support.chat import Chat

INCUMBENT = 0.75, 0.95


async def turns(chat, store, count, seed):
    llm, played = ChatMargin(chat.pool(), store=store, seed=seed), []
    for _ in range(count):
        decision = (await llm.ainvoke(chat.next_task())).response_metadata["margin"]
        played.append((decision["agent"], chat.right[decision["agent"]], chat.right["old"]))
        llm.feedback(decision["id"], correct=chat.right[decision["agent"]])
    return played


async def joined_by(newcomer, store, seed):
    await turns(Chat(seed, old=INCUMBENT), store, 60, seed)
    return await turns(Chat(-seed - 1, old=INCUMBENT, new=newcomer), store, 300, seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
async def test_a_better_newcomer_wins_most_turns_though_it_states_less(tmp_path, seed):
    played = await joined_by((0.97, 0.8), tmp_path / "margin.db", seed)
    assert sum(agent == "new" for agent, _, _ in played) > 150


@pytest.mark.slow
async def test_a_worse_newcomer_costs_under_two_points(tmp_path):
    played = [one for seed in range(5) for one in await joined_by((0.55, 0.8), tmp_path / f"{seed}.db", seed)]
    assert sum(old - right for _, right, old in played) / len(played) < 0.02
