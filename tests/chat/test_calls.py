"""The vote on tool calls, and on structured answers with free text."""

import json
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from margin_agents import Agent, FeedbackConflictError, InputError, Router
from margin_agents.chat import complete
from margin_agents.router import store_of

TEXT = {"type": "string"}
REASONS = ["It never arrived", "Parcel lost in the post", "Lost by the carrier", "The parcel was lost"]


def tool(name, required=(), /, **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


REFUND = tool("refund", ["amount"], amount={"type": "integer"}, reason=TEXT | {"default": ""})
TOOLS = [REFUND, tool("cancel"), {"type": "function", "function": {"name": "act"}}]


def call(name, /, **arguments):
    return {"function": {"name": name, "arguments": arguments}}


def pool(*replies, **options):
    def agent(name, reply):
        message = (
            reply if isinstance(reply, str) else {"tool_calls": reply if type(reply) is list else [reply]}
        )
        return Agent(lambda _, **params: message, name=name)

    return Router(list(map(agent, "abcde", replies)), **options)


def ask(router, tools=TOOLS):
    return router.ask("Help me.", kind="open", params={"tools": tools})


def arguments_of(decision):
    return json.loads(decision.winner.tool_calls[0]["function"]["arguments"])


def observed(router):
    return store_of(router).observations("open", 1)[0]


def grades(router, decision):
    return [response.grade for response in router.decision(decision.id).responses]


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("reason", REASONS),
        ("internalNote", ["x", "lost", "missing", "gone"]),
        (
            "grund",
            ["Es kam nie an.", "Das Paket ging verloren", "Beim Versand verloren gegangen", "Weg ist es"],
        ),
        (
            "原因",
            ["包裹一直没有送到。", "包裹在运输途中丢失了。", "快递公司弄丢了包裹。", "客户没有收到货物。"],
        ),
        ("subject", ["Refund", "Your Refund", "Refund Update", "Order 7"]),
    ],
)
def test_remarks_make_no_difference_to_the_vote(name, texts):
    amounts = [400, 40, 40, 40]
    worded = ask(pool(*(call("act", n=n, **{name: text}) for n, text in zip(amounts, texts, strict=True))))
    bare = ask(pool(*(call("act", n=n) for n in amounts)))
    assert worded.probability == bare.probability > 0.5
    assert arguments_of(worded) == {"n": 40, name: texts["abcd".index(worded.agent)]}


@pytest.mark.parametrize(
    ("schema", "name", "usual", "odd"),
    [
        (TEXT, "order", "ORD-1234", "ORD-1235"),
        (TEXT, "to", "Rio de Janeiro", "Salt Lake City"),
        (TEXT, "item", "blue shirt", "red shirt"),
        (TEXT, "filePath", "my old notes/the plan.txt", "my old notes/the other plan.txt"),
        (
            {"enum": ["It was lost in the post", "It was not lost"]},
            "reason",
            "It was lost in the post",
            "It was not lost",
        ),
        ({"type": "array"}, "ids", [1, 2], [1, 3]),
        (
            {"additionalProperties": TEXT},
            "files",
            {"a.txt": "Some words go here."},
            {"b.txt": "More go here."},
        ),
    ],
)
def test_ids_names_and_enums_are_compared_exactly(schema, name, usual, odd):
    router = pool(*(call("act", n=1, **{name: value}) for value in (odd, usual, usual)))
    assert arguments_of(ask(router, [tool("act", **{name: schema})]))[name] == usual
    first, second, third = (vote.group for vote in observed(router).votes)
    assert first != second == third
    assert observed(router).exclusive


def test_calls_that_differ_only_in_a_command_are_in_doubt_and_the_typical_one_wins():
    commands = ["rm -rf cache", "ls -la build", "ls -l build"]
    router = pool(*(call("act", command=command, seconds=5) for command in commands))
    doubted, agreed = ask(router), ask(pool(*[call("act", command=commands[1], seconds=5)] * 3))
    assert doubted.agent != "a"
    assert doubted.probability < agreed.probability - 0.05
    assert not observed(router).exclusive
    orders = pool(*(call("act", command=f"cancel the whole order {n}") for n in (1, 2, 3)))
    assert ask(orders).probability < agreed.probability - 0.1


@pytest.mark.parametrize("rival", [call("cancel"), "I can't tell."])
def test_a_querys_wording_does_not_split_the_majority_for_its_tool(rival):
    queries = ["cheap hotels by the sea", "weather in Oslo today", "Oslo weather forecast today"]
    assert ask(pool(rival, *(call("act", query=query) for query in queries))).agent in "cd"


def test_the_order_of_parallel_calls_and_a_default_make_no_difference():
    tools = [tool("book", city=TEXT, nights={"default": 1}, note=TEXT)]
    router = pool(
        call("book", city="Oslo"),
        [call("book", city="Oslo", note="First"), call("book", city="Rome", nights=1)],
        [call("book", city="Rome"), call("book", city="Oslo", nights=1.0, note="Second")],
    )
    assert len(ask(router, tools).winner.tool_calls) == 2


async def test_compare_names_the_only_arguments_that_count():
    router = pool(
        *(call("refund", amount=n, reason=why) for n, why in [(1, "late"), (2, "lost"), (3, "lost")])
    )
    turn = await complete(router, "Help.", {"tools": TOOLS}, compare={"refund": ["reason"]})
    assert turn.decision.agent == "b"
    router.feedback(turn.decision.id, truth={"name": "refund", "args": {"amount": 9, "reason": "lost"}})
    assert grades(router, turn.decision) == [0, 1, 1]


@pytest.mark.parametrize(
    ("compare", "tools", "advice"),
    [
        ({"refnd": ["amount"]}, TOOLS, "The tools are: refund"),
        ({"refund": ["amont"]}, TOOLS, "has: amount, reason"),
        ({"refund": "amount"}, TOOLS, "lists arguments by tool"),
        ({"refund": ["amount"]}, [], "Offer those tools"),
    ],
)
async def test_a_bad_compare_is_refused(compare, tools, advice):
    with pytest.raises(InputError, match=advice):
        await complete(pool("Hi."), "Help.", {"tools": tools}, compare=compare)


INVALID = [
    call("refund_it", amount=40),
    call("refund", amount="forty"),
    call("refund"),
    {"function": {"name": "refund", "arguments": '{"amount": 4'}},
    {"function": {"name": "act", "arguments": '{"n": NaN}'}},
    [call("refund", amount=40), call("nothing")],
]


@pytest.mark.parametrize("vote", ["learned", "margin"])
@pytest.mark.parametrize("invalid", INVALID)
def test_invalid_calls_have_no_vote(invalid, vote):
    valid = call("refund", amount=40)
    decision = ask(pool(invalid, invalid, valid, vote=vote))
    assert decision.agent == "c"
    assert decision.probability == pytest.approx(ask(pool(valid, vote=vote)).probability)
    assert ask(pool(invalid, invalid, "It is done.", vote=vote)).agent == "c"


@pytest.mark.parametrize("other", [call("refund", amount=40), "It is done."])
@pytest.mark.parametrize("correct", [True, False])
def test_any_feedback_counts_an_invalid_call_as_wrong(other, correct):
    router = pool(INVALID[1], other)
    router.feedback(ask(router).id, correct=correct)
    learned = {agent.agent: agent for agent in router.status().scopes[0].agents}
    assert (learned["a"].outcomes, learned["a"].accuracy) == (1, 0)


@pytest.mark.parametrize("strategy", ["route", "cascade"])
def test_after_an_invalid_call_the_next_agent_is_asked(strategy):
    assert ask(pool(INVALID[0], call("cancel"), strategy=strategy)).agent == "b"


def test_a_verifier_sees_no_invalid_call():
    seen = []
    assert (
        ask(pool(INVALID[0], call("cancel"), verifier=lambda task, answer: seen.append(answer))).agent == "b"
    )
    assert seen == ['[{"arguments": {}, "name": "cancel"}]']


def test_where_no_call_is_valid_one_comes_back_as_most_unlikely():
    decision = ask(pool(INVALID[1], INVALID[1]))
    assert decision.probability < 0.05
    assert "'forty' is not of type 'integer'" in decision.warnings[0]


def test_a_tool_whose_schema_is_no_schema_still_works():
    assert ask(pool(call("odd", n=1)), [tool("odd", n={"type": "int"})]).warnings == []


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        ({"name": "refund", "args": {"amount": 40, "reason": "secret-words"}}, [0, 1, 1, 0]),
        ([{"name": "refund", "arguments": {"amount": 400}}], [1, 0, 0, 0]),
        ({"type": "function", "function": {"name": "refund", "arguments": '{"amount": 40.0}'}}, [0, 1, 1, 0]),
        ('{"name": "refund", "args": {"amount": 7654321}}', [0, 0, 0, 0]),
    ],
)
def test_another_router_grades_by_the_right_call_and_no_argument_is_stored(tmp_path, truth, expected):
    calls = [call("refund", amount=n, reason=why) for n, why in zip([400, 40, 40], REASONS, strict=False)]
    decision = ask(pool(*calls, INVALID[1], store=tmp_path / "store.db"))
    later = Router(store=tmp_path / "store.db")
    assert [later.feedback(decision.id, truth=truth) for _ in range(2)] == [1, 0]
    assert grades(later, decision) == expected
    with pytest.raises(FeedbackConflictError, match="a call of refund"):
        later.feedback(decision.id, truth={"name": "cancel", "args": {}})
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*"))
    assert not any(word in stored for word in (b"secret-words", b"7654321", b"carrier", b"forty"))


@pytest.mark.parametrize("reply", [call("refund", amount=40), call("act", amount=40)])
def test_a_remark_that_only_the_truth_has_does_not_count(reply):
    router = pool(reply, "It is done.")
    decision = ask(router)
    truth = {"name": reply["function"]["name"], "args": {"amount": 40, "reason": "lost"}}
    router.feedback(decision.id, truth=truth)
    assert grades(router, decision) == [1, 0]


@pytest.mark.parametrize(
    ("truth", "advice"),
    [("40", "the right call"), ({"name": "refund", "args": {}}, "'amount' is a required")],
)
def test_a_truth_that_is_no_valid_call_is_refused(truth, advice):
    router = pool(call("cancel"))
    with pytest.raises(InputError, match=advice):
        router.feedback(ask(router).id, truth=truth)


async def answered(values, schema=None):
    router = pool(*map(json.dumps, values))
    wanted = {"type": "json_schema", "json_schema": {"schema": schema}} if schema else {"type": "json_object"}
    return router, (await complete(router, "Decide.", {"response_format": wanted})).decision


@pytest.mark.parametrize("has_schema", [True, False])
async def test_free_text_does_not_split_a_structured_answer_or_count_in_its_truth(has_schema):
    def record(amount, words):
        return {"refunds": [{"amount": amount, "because": words}], "explanation": words}

    item = {"type": "object", "properties": {"amount": {"type": "integer"}, "because": TEXT}}
    schema = {"type": "object", "properties": {"refunds": {"items": item}, "explanation": TEXT}}
    values = list(map(record, [400, 40, 40, 40], REASONS))
    router, decision = await answered(values, schema if has_schema else None)
    assert decision.value in values[1:]
    assert decision.probability > 0.5
    router.feedback(decision.id, truth=record(40, "Mislaid"))
    assert grades(router, decision) == [0, 1, 1, 1]


@pytest.mark.parametrize("field", ["summary", "reason"])
async def test_a_structured_answer_of_nothing_but_text_is_compared_by_that(field):
    router, decision = await answered(
        [{field: text} for text in ("It is here.", "It is lost.", "It is lost.")]
    )
    router.feedback(decision.id, truth=decision.value)
    assert grades(router, decision) == [0, 1, 1]


async def test_a_class_still_decides_what_agrees_beside_a_remark():
    class Order(BaseModel):
        code: Annotated[str, AfterValidator(str.upper)]
        price: Decimal
        reason: str

    values = [("ab", "2"), ("ab", "1.50"), ("AB", "1.5")]
    records = [
        {"code": code, "price": price, "reason": why}
        for (code, price), why in zip(values, REASONS, strict=False)
    ]
    router, decision = await answered(records, Order)
    assert decision.agent != "a"
    router.feedback(decision.id, truth={"code": "ab", "price": "1.500", "reason": "Other"})
    assert grades(router, decision) == [0, 1, 1]


def test_a_call_may_leave_out_every_optional_argument():
    assert ask(pool(call("find")), [tool("find", city={"type": ["string", "null"]})]).warnings == []


@pytest.mark.parametrize(
    "texts", [["never came", "lost", "parcel lost", "gone"], ["x", "y", "y", REASONS[1]]]
)
def test_short_phrases_do_not_split_a_majority_either(texts):
    calls = [call("act", n=n, grund=text) for n, text in zip([400, 40, 40, 40], texts, strict=True)]
    assert (
        ask(pool(*calls)).probability == ask(pool(*(call("act", n=n) for n in [400, 40, 40, 40]))).probability
    )


@pytest.mark.parametrize(
    ("texts", "groups"),
    [
        (["Delete the order 1235 now.", "Delete order 1234."], 2),
        (["Delete that order now.", "Delete order 1234."], 1),
    ],
)
def test_sentences_with_different_numbers_are_no_mere_remarks(texts, groups):
    router = pool(*(call("act", n=1, instruction=text) for text in texts))
    ask(router)
    assert len({vote.group for vote in observed(router).votes}) == groups
