"""Prose through a router: agreement, exploration, and what is kept of it."""

import functools
import json
from contextlib import closing
from pathlib import Path

import pytest

from margin_agents import Agent, InputError, Response, Router
from margin_agents.learning.exploration import PATIENCE
from margin_agents.store import Store, upkeep
from margin_agents.store.codec.learners import learner_text
from tests.support.chat import Chat, explored, share_right
from tests.support.simulation import World, learned, responses

EVEN = dict.fromkeys("abcde", 0.7)


def decide(router=None, task="Which city is the capital of Australia?", **replies):
    responses = [Response(agent=agent, answer=text, confidence=0.9) for agent, text in replies.items()]
    return (router or Router()).decide(responses, kind="open", task=task)


def test_from_the_first_task_a_reply_that_others_bear_out_wins():
    decision = decide(a="The capital is Sydney.", b="Canberra is the capital.", c="That would be Canberra.")
    assert "Canberra" in decision.answer


def test_refusals_do_not_outvote_an_answer():
    refusal = "I'm sorry, but I cannot answer that question."
    assert decide(a=refusal, b=f"{refusal} Ask again.", c=refusal, d="Canberra.").agent == "d"
    assert decide(a="...", b="...", c="Canberra.").agent == "c"
    assert decide(**dict.fromkeys("ab", "The passage doesn't mention it."), c="Canberra.").agent == "c"


@pytest.mark.slow
def test_a_pool_of_equals_beats_each_of_them_on_thumbs_alone():
    played = Chat(**EVEN).play(Router(seed=0), 200)
    assert share_right(played) > 0.9
    assert sum(decision.probability for decision, _ in played[100:]) / 100 == pytest.approx(
        share_right(played[100:]), abs=0.06
    )


@pytest.mark.slow
def test_where_the_majority_is_wrong_agreement_stops_counting():
    chat = Chat(shared_errors=True, expert=0.8, **dict.fromkeys("abcd", 0.25))
    assert share_right(chat.play(Router(seed=0), 300, "all")[100:]) > 0.72


@pytest.mark.slow
def test_exploring_wanes():
    played = Chat(a=0.9, b=0.6).play(Router(seed=0), 600)
    assert len(explored(played[:150])) > len(explored(played[450:]))


@pytest.mark.parametrize(
    ("options", "feedback"),
    [
        ({"explore": False}, "thumb"),
        ({"vote": "margin"}, "thumb"),
        ({"verifier": lambda task, answer: answer < "n"}, None),
        ({}, "all"),
        ({}, None),
    ],
)
def test_no_exploring(options, feedback):
    assert not explored(Chat(a=0.7, b=0.7).play(Router(seed=0, **options), 80, feedback))


def test_a_verifiers_pass_is_never_explored_against():
    chat, router = Chat(a=0.7, b=0.7), Router(seed=0)
    assert explored(chat.play(router, 20))
    assert not explored(chat.play(router, 10, None, verifier=lambda task, answer: True))


@pytest.mark.slow
def test_exploring_stops_when_feedback_does_and_comes_back_with_it(address):
    chat, router = Chat(a=0.7, b=0.7), Router(store=address, seed=0)
    chat.play(router, 4)
    assert explored(chat.play(router, PATIENCE, None))
    assert not explored(chat.play(router, 60, None))
    chat.play(router, 1)
    assert explored(chat.play(router, 60, None))


@pytest.mark.slow
def test_an_explored_reply_has_its_own_probability_which_max_error_applies_to(tmp_path):
    chat, store = Chat(a=(0.8, 0.95), b=(0.8, 0.8)), tmp_path / "margin.db"
    chat.play(Router(store=store, seed=0), 6)
    chat.next_task()

    def decisions(times, **options):
        router = Router(store=store, seed=0, **options)
        return [router.decide(chat.responses(), kind="open") for _ in range(times)]

    [top] = decisions(1, explore=False)
    other = next(one for one in decisions(50) if one.explored)
    assert other.agent != top.agent
    assert other.probability < top.probability
    assert other.text == chat.replies[other.agent][0]
    between = next(
        rate / 200
        for rate in range(1, 200)
        if not decisions(1, explore=False, max_error=rate / 200)[0].abstained
    )
    assert not any(one.explored or one.abstained for one in decisions(50, max_error=between))


@pytest.mark.slow
def test_a_pool_that_abstains_still_finds_the_agent_that_lets_it_answer():
    played = Chat(a=(0.55, 0.95), b=(0.98, 0.6)).play(Router(seed=0, max_error=0.08), 250)
    assert any(decision.abstained for decision in explored(played))
    assert sum(not decision.abstained for decision, _ in played[-50:]) > 40


@pytest.mark.slow
def test_tool_calls_are_explored_only_near_a_tie():
    def turn(agent, calling):
        call = {"id": "1", "type": "function", "function": {"name": agent, "arguments": "{}"}}
        stated = 0.99 if agent == "a" else 0.5
        return Response(agent=agent, answer=agent, confidence=stated, tool_calls=[call] * calling)

    def gaps(calling):
        router = Router(seed=0)
        for right in (True, True, True):
            router.feedback(
                router.decide([turn(one, calling) for one in "ab"], kind="open").id, correct=right
            )
        decisions = [router.decide([turn(one, calling) for one in "ab"], kind="open") for _ in range(150)]
        return {round(max(one.probability for one in decisions) - one.probability, 3) for one in decisions}

    assert max(gaps(calling=False)) > 0.05
    assert gaps(calling=True) == {0}


def test_explore_must_be_a_bool():
    with pytest.raises(InputError, match="explore must be a boolean"):
        Router(explore=0.1)


@pytest.mark.slow
def test_the_cascade_stops_when_the_first_replies_agree():
    chat = Chat(**EVEN)
    played = chat.play(Router(chat.pool(), strategy="cascade", seed=0), 300, "all")[150:]
    assert sum(len(decision.responses) for decision, _ in played) / len(played) < 3.8
    assert share_right(played) > 0.9


def test_samples_that_say_the_same_in_other_words_are_consistent():
    def sampled(*replies):
        left = iter(replies)

        async def reply(messages):
            return next(left)

        router = Router([Agent(reply, name="a", confidence="consistency", samples=len(replies))])
        return router.ask("Which city is the capital of Australia?", kind="open").winner

    mostly = sampled("The capital is Perth.", "Canberra is the capital.", "It is Canberra.")
    scattered = sampled("The capital is Perth.", "Sydney is the capital.", "It is Canberra.")
    assert "Canberra" in mostly.answer
    assert mostly.confidence > 0.6 > 0.4 > scattered.confidence


@pytest.mark.slow
def test_the_store_keeps_no_prose_and_needs_none_to_rebuild(tmp_path):
    path, chat = tmp_path / "margin.db", Chat(**EVEN)
    with closing(Router(store=path, seed=0)) as router:
        played = chat.play(router, 30)
    stored = b"".join(file.read_bytes() for file in Path(tmp_path).glob("margin.db*"))
    words = {word for decision, _ in played for one in decision.responses for word in one.answer.split()}
    assert not [word for word in words if word.encode() in stored]
    with closing(Store(path)) as store:
        before = learner_text(store.learner("open"))
        upkeep.rebuild(store, "open")
        assert json.loads(learner_text(store.learner("open"))) == json.loads(before)


@pytest.mark.parametrize(("explore", "warns"), [(False, True), (True, False)])
def test_status_warns_of_an_agent_that_is_never_graded(explore, warns):
    router = Router(seed=0, explore=explore)
    for _ in range(25):
        replies = [
            Response(agent="a", answer="One.", confidence=0.95),
            Response(agent="b", answer="Two.", cost=0.02),
        ]
        router.feedback(router.decide(replies, kind="open").id, correct=not explore)
    warnings = [one for one in router.status().scopes[0].warnings if "never graded" in one]
    assert [one.startswith("b is asked") and "$0.5" in one for one in warnings] == [True] * warns


CONVERSATION = [{"role": "system", "content": "Shops shut at six."}, {"role": "user", "content": "When?"}]


async def by_context(task, answer, messages):
    messages.append({"role": "user", "content": "Is that so?"})
    return len(messages) == 3 and answer in messages[0]["content"]


@pytest.mark.parametrize(
    "verifier",
    [
        by_context,
        lambda task, answer, *, messages=None: answer in messages[0]["content"],
        lambda messages, answer: (messages, answer) == ("When?", "six"),
        lambda task, answer, **others: not others and answer == "six",
        functools.partial(lambda task, answer, messages: answer == messages, messages="six"),
    ],
)
def test_a_verifier_gets_the_messages_if_it_asks_for_them(verifier):
    pool = [Agent(lambda messages, text=text: text, name=text) for text in ("five", "six")]
    decision = Router(pool, verifier=verifier).ask(CONVERSATION, kind="open")
    assert [one.grade for one in decision.responses] == [0, 1]
    assert len(CONVERSATION) == 2


@pytest.mark.slow
def test_one_thumb_on_prose_leaves_the_weights_of_a_scope_of_short_answers():
    router = Router(scope="mixed")
    World(good=0.95, poor=0.5).play(router, 150)
    before = [agent.weight for agent in learned(router, "mixed").values()]
    decision = router.decide(responses(good="It rained all day.", poor="The sun shone."), kind="open")
    router.feedback(decision.id, correct=True)
    assert [agent.weight for agent in learned(router, "mixed").values()] == pytest.approx(before, rel=0.05)
