import json
import subprocess
import sys

import pytest

from margin_agents import Agent, Decision, InputError, Kind, NoAnswerError, Response, Router
from margin_agents.chat import complete
from margin_agents.router import store_of

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
CITY = {"type": "json_schema", "json_schema": {"name": "City", "schema": SCHEMA}}
ANY_OBJECT = {"type": "json_object"}


def pool(*replies, **options):
    agents = [
        Agent(lambda _, reply=reply, **params: reply, name=name)
        for name, reply in zip("abc", replies, strict=False)
    ]
    return Router(agents, **options)


def calling(**arguments):
    return {"tool_calls": [{"function": {"name": "weather", "arguments": arguments}}]}


def cut_off(text):
    return {"content": text, "finish_reason": "length"}


async def test_a_turn_is_one_members_message_and_the_decision_as_plain_data():
    completion = await complete(pool("Hi.\nConfidence: 20%", "Hello.\nConfidence: 90%"), "Hey", {}, key="k")
    assert completion.message == {"role": "assistant", "content": "Hello."}
    assert completion.finish_reason == "stop"
    assert Decision.model_validate_json(json.dumps(completion.margin)) == completion.decision
    assert (completion.decision.kind, completion.decision.key) == ("open", "k")
    assert completion.input_tokens is None


@pytest.mark.parametrize(
    ("question", "reply", "value", "confidence"),
    [
        ("Where?", '{"answer": {"city": "Oslo"}, "confidence": 0.8}', {"city": "Oslo"}, 0.8),
        ("Where?", '{"city": "Oslo", "confidence": 0.8}', {"city": "Oslo"}, 0.8),
        ("Where?", '{"answer": 4, "confidence": 0.8}', {"answer": 4}, 0.8),
        ("Where?", '{"answer": 4}', {"answer": 4}, None),
        (
            "Give answer and confidence",
            '{"answer": 4, "confidence": 1}',
            {"answer": 4, "confidence": 1},
            None,
        ),
    ],
)
async def test_json_mode_gives_an_object_with_only_the_callers_fields(question, reply, value, confidence):
    completion = await complete(pool(reply), question, {"response_format": ANY_OBJECT})
    assert json.loads(completion.message["content"]) == value
    assert completion.decision.winner.confidence == confidence


async def test_json_mode_takes_no_array():
    with pytest.raises(NoAnswerError):
        await complete(pool("[1, 2]"), "Which?", {"response_format": ANY_OBJECT})


@pytest.mark.parametrize("wanted", ["json", {"type": "xml"}, {"type": "json_schema", "json_schema": {}}])
async def test_a_bad_response_format_is_refused(wanted):
    with pytest.raises(InputError, match="response_format must be"):
        await complete(pool("{}"), "Which?", {"response_format": wanted})


async def test_with_tools_and_a_schema_a_step_is_private_and_the_final_answer_takes_a_truth(tmp_path):
    params, store = {"tools": TOOLS, "response_format": CITY}, tmp_path / "store.db"
    router = pool(calling(at="hidden-place"), '{"city": "Rome"}', calling(at="hidden-place"), store=store)
    step = await complete(router, "Where?", params)
    assert (step.finish_reason, step.message["content"]) == ("tool_calls", None)
    assert router.feedback(step.decision.id, correct=True) == 1

    final = await complete(pool('{"city": "Oslo"}', store=store), "Where?", params)
    assert Router(store=store).feedback(final.decision.id, truth={"city": "Oslo"}) == 1
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*"))
    assert b"Oslo" in stored
    assert b"hidden-place" not in stored


async def test_a_short_kind_still_votes_on_tool_calls():
    completion = await complete(
        pool("7", calling(n=1), calling(n=1)), "How warm?", {"tools": TOOLS}, kind="number"
    )
    assert completion.finish_reason == "tool_calls"
    assert completion.decision.scope == "number"


@pytest.mark.parametrize("kind", ["open", "number"])
async def test_a_thumb_on_a_call_speaks_of_the_calls_that_differ(kind):
    async def accuracies(correct):
        router = pool(calling(n=1), calling(n=1), calling(n=2))
        for _ in range(3):
            step = await complete(router, "How warm?", {"tools": TOOLS}, kind=kind)
            router.feedback(step.decision.id, correct=correct)
        learner = store_of(router).learner(kind)
        return {state.agent: state.trust.overall.accuracy for state in learner.agents.values()}

    up, down = await accuracies(True), await accuracies(False)
    assert up["c"] < 0.5 < up["a"] == up["b"]
    assert down["c"] > max(down["a"], up["c"])


async def test_a_users_kind_takes_a_truth_after_a_turn_that_called_a_tool():
    class Colour(Kind):
        name = "colour"

    replies = iter(["red", calling(n=1)])
    router = Router([Agent(lambda _, **params: next(replies), name="a")])
    answer, step = [await complete(router, "Which?", {"tools": TOOLS}, kind=Colour()) for _ in range(2)]
    assert step.finish_reason == "tool_calls"
    assert router.feedback(answer.decision.id, truth="red") == 1


async def test_when_all_are_cut_off_the_most_trusted_comes_back_and_nothing_is_recorded():
    router = pool(cut_off("The longer of the two"), cut_off("Shorter"), None)
    assert (await complete(router, "Tell me", {})).message["content"] == "The longer of the two"
    for _ in range(5):
        taught = router.decide(
            [Response(agent="a", answer="x"), Response(agent="b", answer="y")], kind="open"
        )
        router.feedback(taught.id, outcomes={"a": False, "b": True})

    completion = await complete(router, "Tell me", {})
    assert (completion.message["content"], completion.finish_reason) == ("Shorter", "length")
    assert (completion.decision, completion.margin["id"], completion.margin["agent"]) == (None, None, "b")
    assert router.status("open").scopes[0].decisions == 5


async def test_a_whole_reply_beats_one_that_was_cut_off():
    completion = await complete(pool(cut_off("Once upon"), "The end.\nConfidence: 1%"), "Tell me", {})
    assert (completion.message["content"], completion.finish_reason) == ("The end.", "stop")


@pytest.mark.parametrize(
    ("text", "params", "content"),
    [
        ("Yes.\n\nConfidence: 9", {}, "Yes."),
        ("Yes.\n\nConfidence:", {}, "Yes."),
        ("Yes.\n**Conf", {}, "Yes."),
        ("Yes.\nConfidence is a", {}, "Yes.\nConfidence is a"),
        ('{"answer": {"city": "Os', {"response_format": CITY}, '{"city": "Os'),
        ('{"answer": {"city": "Oslo"}, "confidence": 0.', {"response_format": CITY}, '{"city": "Oslo"}'),
    ],
)
async def test_a_reply_that_breaks_off_shows_nothing_of_our_request(text, params, content):
    assert (await complete(pool(cut_off(text)), "Well?", params)).message["content"] == content


def test_a_turn_needs_no_langchain():
    check = "import sys, margin_agents.chat; sys.exit('langchain_core' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
