import asyncio
import copy
import functools
import operator

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListChatModel
from langchain_core.load import dumps
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, trim_messages
from langchain_core.runnables import ConfigurableField, RunnableLambda

import margin_agents.langchain
from margin_agents import AbstainedError, Agent, InputError, NoAnswerError, Router
from margin_agents.langchain import ChatMargin
from tests.langchain.agents import decision_in, keyed, saying
from tests.support.loopback import KEY, Reply

SURE, UNSURE = (
    saying("sure", "Good  day,\n\nfriend.\nConfidence: 90%"),
    saying("unsure", "Hm.\nConfidence: 10%"),
)


def merged(chunks):
    return functools.reduce(operator.add, chunks)


async def collected(stream):
    return [item async for item in stream]


async def last_event(llm, config):
    events = await collected(llm.astream_events("Hi", config))
    return events[-1]["data"]["output"]


async def awaited_events(llm, config):
    return await (await llm.astream_events("Hi", config, version="v3")).output


WAYS_IN = {
    "invoke": lambda llm, config: llm.invoke("Hi", config),
    "ainvoke": lambda llm, config: asyncio.run(llm.ainvoke("Hi", config)),
    "batch": lambda llm, config: llm.batch(["Hi"], config)[0],
    "abatch": lambda llm, config: asyncio.run(llm.abatch(["Hi"], [config]))[0],
    "stream": lambda llm, config: merged(llm.stream("Hi", config)),
    "astream": lambda llm, config: merged(asyncio.run(collected(llm.astream("Hi", config)))),
    "events": lambda llm, config: asyncio.run(last_event(llm, config)),
    "events v3": lambda llm, config: llm.stream_events("Hi", config, version="v3").output,
    "async events v3": lambda llm, config: asyncio.run(awaited_events(llm, config)),
    "with_config": lambda llm, config: llm.with_config(config).invoke("Hi"),
    "inside a step": lambda llm, config: RunnableLambda(lambda text: llm.invoke(text)).invoke("Hi", config),
}


def test_exports():
    assert margin_agents.langchain.__all__ == ["ChatMargin", "MarginClassifier"]


@pytest.mark.parametrize("way_in", WAYS_IN)
def test_every_way_in_gives_the_winners_text_and_heeds_the_config(way_in):
    llm = ChatMargin([UNSURE, SURE])
    message = WAYS_IN[way_in](llm, keyed("run-1", margin_scope="greetings", key="the program's own"))
    assert message.text == "Good  day,\n\nfriend."
    (recorded,) = llm.router.decisions("run-1")
    assert (recorded.id, recorded.scope) == (decision_in(message)["id"], "greetings")
    assert llm.feedback(recorded.id, correct=True) == 1


def test_the_kind_can_be_set_per_call_and_a_misspelt_entry_is_refused():
    llm = ChatMargin([saying("a", "It is 1,250.\nAnswer: 1,250")])
    assert (
        decision_in(llm.invoke("Sum?", keyed("sum", margin_kind="number", margin_left=3)))["answer"] == "1250"
    )
    with pytest.raises(InputError, match="Did you mean 'margin_scope'"):
        llm.invoke("Sum?", {"configurable": {"margin_scop": "sums"}})


def test_a_history_with_content_blocks_reaches_the_members_in_a_form_that_all_accept(server):
    history = [
        SystemMessage("Be brief."),
        *[HumanMessage("Go on."), AIMessage("I do.")] * 200,
        AIMessage([{"type": "reasoning", "reasoning": "private"}, {"type": "text", "text": "Show me."}]),
        HumanMessage(
            [{"type": "text", "text": "This."}, {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]
        ),
    ]
    ChatMargin(["openai/a"]).invoke(history)
    sent = server.seen("a")[0].messages
    assert "Be brief." in str(sent[:2])
    assert sum(message["content"] == "Go on." for message in sent) == 200
    assert sent[-2] == {"role": "assistant", "content": "Show me."}
    assert sent[-1]["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def test_a_broken_call_in_the_history_keeps_its_answer(server):
    broken = AIMessage("", invalid_tool_calls=[{"name": "add", "args": "{1", "id": "c1", "error": None}])
    ChatMargin(["openai/a"]).invoke(
        [HumanMessage("Add."), broken, ToolMessage("Not JSON.", tool_call_id="c1")]
    )
    call, answer = server.seen("a")[0].messages[-2:]
    assert call["tool_calls"][0]["id"] == answer["tool_call_id"]


def test_parameters_reach_the_members_but_a_sampling_one_keeps_its_temperature(server):
    sampler = Agent("openai/sampler", confidence="consistency", samples=2, temperature=0.9)
    llm = ChatMargin(["openai/plain", sampler], temperature=0, max_tokens=9, top_p=0.5, stop="END", seed=4)
    llm.invoke("Hi", max_completion_tokens=7)
    wanted = {"temperature": 0, "max_tokens": 7, "top_p": 0.5, "stop": ["END"], "seed": 4}
    assert wanted.items() <= server.seen("plain")[0].body.items()
    assert [seen.body["temperature"] for seen in server.seen("sampler")] == [0.9, 0.9]
    llm.invoke("Hi", stop=["HALT"])
    assert server.seen("plain")[1].body["stop"] == ["HALT"]


def test_usage_is_summed_over_the_members_that_report_it(server):
    server.script("a", Reply("Yes.", usage=(10, 1)))
    server.script("b", Reply("Perha", usage=(20, 2), cut_off=True))
    llm = ChatMargin(["openai/a", "anthropic/b", SURE])
    with get_usage_metadata_callback() as tracker:
        usage = llm.invoke("Hi").usage_metadata
    assert usage == {"input_tokens": 30, "output_tokens": 3, "total_tokens": 33}
    assert merged(llm.stream("Hi")).usage_metadata == usage
    assert tracker.usage_metadata == {"margin": usage}


def test_replies_that_are_all_cut_off_come_back_and_teach_nothing(server):
    server.default = Reply("Once upon a", cut_off=True)
    llm = ChatMargin(["openai/a", "ollama_chat/b"], max_tokens=3)
    for message in (llm.invoke("A story?"), merged(llm.stream("A story?"))):
        assert (message.text, message.response_metadata["finish_reason"]) == ("Once upon a", "length")
        assert decision_in(message)["id"] is None
        assert message.usage_metadata["total_tokens"] == 30
    [scope] = llm.router.status().scopes
    assert (scope.decisions, scope.outcomes) == (0, 0)
    assert [one.failures for one in scope.activity.agents] == [{"cut_off": 2}] * 2


def test_an_abstention_raises_so_that_a_fallback_takes_over():
    llm = ChatMargin([UNSURE], max_error=0.01)
    with pytest.raises(AbstainedError) as raised:
        next(llm.stream("Hi"))
    assert llm.feedback(raised.value.decision.id, correct=False) == 1
    assert llm.with_fallbacks([FakeListChatModel(responses=["Spare."])]).invoke("Hi").text == "Spare."
    assert decision_in(ChatMargin([UNSURE], max_error=0.01, on_abstain="return").invoke("Hi"))["abstained"]


def test_the_routers_options_apply():
    llm = ChatMargin(
        [SURE, UNSURE], verifier=lambda task, answer: answer == "Hm.", vote="margin", audit=1, scope="s"
    )
    decision = decision_in(llm.invoke("Hi"))
    assert [decision[name] for name in ("agent", "verified", "audit", "scope")] == ["unsure", True, True, "s"]


async def test_feedback_changes_who_wins():
    llm = ChatMargin([SURE, UNSURE])
    for _ in range(40):
        await llm.afeedback(decision_in(await llm.ainvoke("Hi"))["id"], outcomes={"sure": 0, "unsure": 1})
    assert (await llm.ainvoke("Hi")).text == "Hm."


def test_under_a_global_cache_no_id_repeats():
    set_llm_cache(InMemoryCache())
    try:
        llm = ChatMargin([SURE, Agent(FakeListChatModel(responses=["One.", "Two.", "Three."]), name="fake")])
        decisions = [decision_in(llm.invoke("Hi")) for _ in range(3)]
    finally:
        set_llm_cache(None)
    assert len({decision["id"] for decision in decisions}) == 3


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chat_model_start(self, *args, **kwargs):
        self.heard.append((args, kwargs))

    on_llm_end = on_llm_error = on_llm_new_token = on_chat_model_start


def test_no_key_reaches_a_callback_a_repr_or_a_serialised_form(server):
    secret = "sk-top-secret-0123456789"
    server.script("echo", lambda seen: Reply(f"Bad key {seen.key}", status=401))
    recorder = Recorder()
    llm = ChatMargin(["openai/a", Agent("openai/echo", api_key=secret)], api_key=secret, callbacks=[recorder])
    shown = [llm.invoke("Hi"), list(llm.stream("Hi"))]
    with pytest.raises(InputError) as refused:
        llm.invoke("Hi", api_key=secret)
    with pytest.raises(NoAnswerError) as failed:
        ChatMargin(["openai/echo"], api_key=secret, callbacks=[recorder]).invoke("Hi")
    shown += [llm, str(llm), llm.asdict(), llm.model_dump(), llm.model_dump_json(), dumps(llm), vars(llm)]
    shown += [llm.bind_tools([]), llm.router.as_runnable(), recorder.heard, refused.value, failed.value]
    assert {seen.key for seen in server.requests} == {secret}
    assert len(recorder.heard) > 8
    assert secret not in repr(shown)


def test_member_settings_go_to_members_without_their_own(server):
    own = Agent("anthropic/b", api_base=server.url, timeout=5, top_p=0.5)
    llm = ChatMargin(
        ["openai/a", own], api_key="sk-a", base_url=f"{server.url}/other", timeout=9, max_retries=0
    )
    llm.invoke("Hi")
    assert [(agent.timeout, agent.retries) for agent in llm.agents] == [(9, 0), (5, 0)]
    assert (server.seen("a")[0].key, server.seen("b")[0].key) == ("sk-a", KEY)
    assert "/other/chat/completions" in server.paths
    assert server.seen("b")[0].body["top_p"] == 0.5


async def test_200_inputs_keep_within_the_limit_of_a_pool_and_of_its_copies(server):
    server.default = Reply("Yes.", delay=0.02)
    llm = ChatMargin(["openai/a"], concurrency=5)
    whole, *others = await asyncio.gather(
        llm.abatch(["Hi"] * 200), *(one.abatch(["Hi"] * 5) for one in copies_of(llm))
    )
    assert len({decision_in(message)["id"] for message in whole}) == 200
    assert server.peak == 5
    assert all(llm.feedback(decision_in(messages[0])["id"], correct=True) for messages in others)


def copies_of(llm):
    adjustable = llm.configurable_fields(temperature=ConfigurableField(id="warmth"))
    return [
        llm.bind_tools([{"name": "wait", "parameters": {"type": "object"}}]),
        llm.with_config(tags=["copy"]),
        llm.model_copy(update={"temperature": 0.5}),
        llm.model_copy(deep=True),
        copy.deepcopy(llm.bind(stop=["."])),
        adjustable.with_config(configurable={"warmth": 0.5}),
        ChatMargin(router=llm.router),
    ]


def test_a_copy_has_parameters_of_its_own_but_no_other_pool():
    llm = ChatMargin([Agent(lambda messages, temperature: f"At {temperature}", name="a")], temperature=0.1)
    assert llm.model_copy(update={"temperature": 0.5}).invoke("Hi").text == "At 0.5"
    assert llm.invoke("Hi").text == "At 0.1"
    with pytest.raises(InputError, match="can't change max_error"):
        llm.model_copy(update={"max_error": 0.1})


def test_chat_models_inside_the_pool_are_not_child_runs():
    inner = FakeListChatModel(responses=["Yes."])
    members = [
        Agent(inner, name="model"),
        Agent(lambda messages: inner.invoke(messages).text, name="function"),
    ]
    llm = ChatMargin([*members, ChatMargin([SURE])], verifier=lambda task, answer: bool(inner.invoke(answer)))
    events = asyncio.run(collected(RunnableLambda(lambda text: llm.invoke(text)).astream_events("Hi")))
    assert [event["name"] for event in events if event["event"] == "on_chat_model_start"] == ["ChatMargin"]
    assert len(decision_in(events[-1]["data"]["output"])["responses"]) == 3


def test_a_history_can_be_trimmed_by_the_models_count_and_profile():
    llm = ChatMargin([Agent("ollama_chat/a", num_ctx=100), Agent("ollama_chat/b", num_ctx=8000)])
    history = [HumanMessage("word " * 40)] * 10
    assert len(trim_messages(history, max_tokens=llm.profile["max_input_tokens"], token_counter=llm)) == 1
    assert llm.get_num_tokens("word " * 40) == 50
    assert "max_input_tokens" not in ChatMargin([SURE]).profile


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"model": "gpt-4o"}, "Name its agents"),
        ({"temprature": 0}, "Did you mean 'temperature'"),
        ({"max_eror": 0.1}, "Did you mean 'max_error'"),
        ({"temperature": -1}, "temperature"),
        ({"choices": ["a", "b"]}, "as_runnable"),
        ({"n": 2}, "use batch"),
        ({"kind": "poem"}, "Unknown kind"),
        ({"on_abstain": "hide"}, "'raise' or 'return'"),
        ({"agents": "openai/a", "timeout": 5}, "as a list"),
        ({"agents": ["openai/a", "anthropic/b"], "api_key": "sk-a"}, "several providers"),
        ({"router": Router(), "store": "other.db"}, "not both"),
    ],
)
def test_bad_options_are_refused_at_once(options, advice):
    with pytest.raises(InputError, match=advice):
        ChatMargin(**options)


def test_slips_in_a_call_and_in_its_feedback_are_explained(server):
    llm = ChatMargin(["openai/a"], api_base=f"{server.url}/v1")
    with pytest.raises(InputError, match="margin_key"):
        llm.invoke("Hi", key="ticket")
    with pytest.raises(LookupError, match="response_metadata"):
        llm.feedback(llm.invoke("Hi").id, correct=True)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_message_has_no_text_but_the_chosen_reply(streamed):
    def broken(*_):
        raise RuntimeError("made-up-password")

    agents = [
        Agent(lambda messages: "Good reply.\nConfidence: 99%", name="winner"),
        Agent(lambda messages: "Unvetted words.\nConfidence: 5%", name="loser"),
        Agent(broken, name="broken"),
    ]
    llm = ChatMargin(agents, verifier=broken)
    messages = list(llm.stream("Hello")) if streamed else [llm.invoke("Hello")]
    whole = "".join(message.model_dump_json() for message in messages)
    assert [text in whole for text in ("Good reply", "loser", "Unvetted", "made-up")] == [
        True,
        True,
        False,
        False,
    ]


def test_the_user_of_a_call_can_be_forgotten():
    llm = ChatMargin([Agent(lambda messages: "Hello!", name="a")], user="ann")
    llm.invoke("Hi")
    llm.invoke("Hi", user="bob")
    assert [llm.router.forget(user=user) for user in ("bob", "ann")] == [1, 1]
