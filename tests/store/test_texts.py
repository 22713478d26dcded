"""Users' text lies in one table, and a conversation is kept up to a limit."""

import json

import pytest

from margin_agents import Agent, Router
from margin_agents.store.conversation import MOST_CHARACTERS, Conversation, conversation_of
from tests.support.agents import Puppet, eventually, pool
from tests.support.invoices import replies
from tests.support.released import everything
from tests.support.simulation import responses

CALL = {"id": "1", "type": "function", "function": {"name": "stock", "arguments": '{"colour": "red"}'}}
CHAT = [
    {"role": "system", "content": "You sell lamps."},
    {"role": "user", "content": "Do you have the red one?"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "3 left", "tool_call_id": "1"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": "And the blue one?"},
]


def stored(router, decision):
    return router._store.find("id", decision.id)[0].record


@pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)
def test_all_words_lie_in_the_table_of_texts(address):
    def fails(messages):
        raise RuntimeError("word in an error")

    agents = [Agent(lambda messages: "A word.\nAnswer: word", name="a"), Agent(fails, name="b")]
    router = Router(agents, store=address, store_text=True)
    router.feedback(router.ask([{"role": "system", "content": "word"}, *CHAT], user="word").id, truth="word")
    merged = router.decide(replies(a={"word": ["word"]}), task="word", per_field=True)
    router.feedback(merged.id, truth={"word": ["word"]})
    assert [name for name, (_, rows) in everything(address).items() if "word" in str(rows)] == [
        "margin_texts"
    ]


@pytest.mark.parametrize("store_text", [False, True])
def test_the_conversation_is_kept_on_request(address, store_text):
    router = Router(pool(Puppet("a")), store=address, store_text=store_text)
    record = stored(router, router.ask(CHAT))
    expected = ("And the blue one?", Conversation(CHAT, is_cut=False)) if store_text else (None, None)
    assert (record.task, record.conversation) == expected


def test_it_outlasts_a_late_answer_and_a_new_vote_and_so_does_the_user():
    router = Router(pool(Puppet("a"), late := Puppet("new", hangs=True, shadow=True)), store_text=True)
    decision = router.ask(CHAT, user="ann")
    late.hangs = False
    eventually(lambda: len(router.decision(decision.id).responses) == 2)
    router._store.revise([stored(router, decision)._replace(conversation=None)])
    assert stored(router, decision).conversation.messages == CHAT
    assert router.forget(user="ann") == 1


def test_a_long_task_is_kept_whole_and_once(tmp_path):
    router, task = Router(pool(Puppet("a")), store=tmp_path / "margin.db", store_text=True), "why " * 50_000
    record = stored(router, router.ask(task))
    assert (record.task, record.conversation) == (task, Conversation([{"role": "user", "content": task}]))
    assert str(everything(str(tmp_path / "margin.db"))).count(task) == 1


def test_the_system_prompt_and_the_latest_messages_are_kept_first():
    turns = [{"role": "assistant", "content": f"{number} " + "x" * 9000} for number in range(30)]
    messages, is_cut = conversation_of([CHAT[0], *turns, CHAT[-1]])
    assert is_cut
    assert (messages[0], messages[2:]) == (CHAT[0], [*turns[-11:], CHAT[-1]])
    assert messages[1]["content"].startswith("18 xxx") and messages[1]["content"].endswith("…")


@pytest.mark.parametrize(
    "earlier",
    [
        [{"role": "system", "content": "x" * 10**6}, {"role": "assistant", "content": "x" * 10**6}],
        [{"role": "assistant", "content": ""}] * 10**5,
        [{"role": "assistant", "content": "", "tool_calls": [CALL] * 10**4}],
    ],
)
def test_nothing_gets_round_the_limit(earlier):
    messages, is_cut = conversation_of([*earlier, CHAT[-1]])
    assert is_cut and messages[-1] == CHAT[-1]
    assert sum(len(message["content"]) for message in messages[:-1]) <= MOST_CHARACTERS
    assert len(json.dumps(messages)) < 2.1 * MOST_CHARACTERS


def test_an_attachment_is_left_out_and_marked():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    words = {"type": "text", "text": "What is this?"}
    assert not conversation_of([{"role": "user", "content": [words]}]).is_cut
    kept = conversation_of([{"role": "user", "content": [words, image]}])
    assert kept.is_cut and "AAAA" not in str(kept)


def test_a_new_vote_does_not_turn_store_text_on():
    """A late answer would otherwise be stored with its whole reply."""
    router = Router()
    decision, store = router.decide(responses(a="Oslo", b="Rome"), task="Where?"), router._store
    [before] = store.find("id", decision.id)
    store.revise([before.record._replace(task="", short=True)])
    [after] = store.find("id", decision.id)
    assert (after.revision, after.record.task, after.record.decision.answer) == (1, None, decision.answer)
