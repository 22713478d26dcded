"""What providers really do, each through the loopback server."""

import json

import pytest
from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError

from margin_agents import NoAnswerError, Router, default_models
from margin_agents.langchain import ChatMargin
from tests.support.loopback import Reply

TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
DATA = "UmVhZCB0aGUgdGlkZSB0YWJsZQ=="
PDF = {"type": "file", "file": {"filename": "t.pdf", "file_data": f"data:application/pdf;base64,{DATA}"}}
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}}
HALF_DONE = "So far that is 340"


@pytest.fixture
def result(server):
    """Of one agent: its response, or its failure."""

    def ask(model, task="?", *, router=None, **options):
        try:
            return (router or Router([server.agent(model)])).ask(task, **options).winner
        except NoAnswerError as error:
            return error.failures[0]

    return ask


def refusing(is_refused, complaint, otherwise="Answer: 42"):
    return lambda seen: Reply(complaint, status=400) if is_refused(seen.body) else otherwise


@pytest.mark.parametrize(
    ("model", "part", "votes"),
    [
        ("ollama/blind", IMAGE, False),
        ("ollama/seeing", IMAGE, True),
        ("ollama/seeing", PDF, False),
        ("deepseek/deepseek-chat", PDF, False),
        ("openai/gpt-4o-mini", PDF, True),
        ("anthropic/claude-haiku-4-5", IMAGE, True),
        ("gemini/gemini-2.5-flash", PDF, True),
    ],
)
def test_an_agent_votes_only_on_an_attachment_that_it_was_sent(server, result, model, part, votes):
    server.install("blind")
    server.install("seeing", capabilities=["completion", "vision"])
    got = result(model, [{"role": "user", "content": [{"type": "text", "text": "When?"}, part]}])
    assert got.answer == "42" if votes else "attachment" in got.error


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(HALF_DONE, finish="aborted"), "unavailable"),
        (Reply(HALF_DONE, finish="error"), "unavailable"),
        (Reply(HALF_DONE, finish="content_filter"), "refused"),
        (Reply(None, fields={"refusal": "Not that."}), "refused"),
    ],
)
def test_a_reply_that_did_not_end_normally_has_no_vote(server, result, reply, cause):
    server.default = reply
    assert (result("openai/m", kind="number").cause, len(server.requests)) == (cause, 1)


@pytest.mark.parametrize(
    ("model", "params", "sign", "complaint"),
    [
        ("ollama/m", {"reasoning_effort": "low"}, "think", '"m" does not support thinking'),
        (
            "openai/m",
            {"frequency_penalty": 0.5},
            "frequency_penalty",
            "Penalty is not enabled for this model",
        ),
        ("openai/m", {"stop": ["7"]}, "stop", "Unsupported parameter: 'stop'"),
        ("anthropic/claude-haiku-4-5", {"temperature": 1.5}, "temperature", "temperature: range: 0..1"),
    ],
)
def test_a_refused_parameter_goes_for_that_request_alone(server, result, model, params, sign, complaint):
    server.default = refusing(lambda body: body.get(sign), complaint, "Answer: 42" + "7" * (sign == "stop"))
    router = Router([server.agent(model)])
    assert [result(model, router=router, params=params).answer for _ in range(2)] == ["42", "42"]
    assert [bool(seen.body.get(sign)) for seen in server.requests] == [True, False] * 2


def test_a_forced_tool_that_is_refused_is_still_demanded(server, result):
    for reply, cause in ((Reply(tool_calls=[("tide", {})]), None), ("No tool.", "unreadable")):
        server.default = refusing(lambda body: "tool_choice" in body, "Unsupported tool_choice", reply)
        got = result("openai/m", kind="open", params={"tools": TOOLS, "tool_choice": "required"})
        assert getattr(got, "cause", None) == cause


@pytest.mark.parametrize("model", ["anthropic/claude-haiku-4-5", "hosted_vllm/mine", "openai/mine"])
def test_a_schema_is_sent_and_left_out_if_it_is_refused(server, result, model):
    def has_schema(body):
        return bool(body.keys() & {"response_format", "output_format", "output_config"})

    server.default = refusing(has_schema, "Too complex to compile.", '{"n": 1}')
    assert (
        result(model, schema={"type": "object", "properties": {"n": {"type": "integer"}}}).answer
        == '{"n": 1}'
    )
    assert [has_schema(seen.body) for seen in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("deepseek/deepseek-reasoner", {"reasoning_content": "c2VjcmV0"}),
        ("gemini/gemini-3-flash", {"thoughtSignature": "c2VjcmV0"}),
    ],
)
def test_what_a_provider_needs_back_goes_to_it_and_to_no_other(server, model, fields):
    own = model.partition("/")[2]
    server.script(own, Reply(tool_calls=[("tide", {})], fields=fields), "At noon.")
    server.script("other", Reply(status=400), "At noon.")
    llm = ChatMargin([server.agent(model), server.agent("openai/other")]).bind_tools(TOOLS)
    first = llm.invoke("When?")
    llm.invoke(
        [
            ("user", "When?"),
            first,
            {"role": "tool", "tool_call_id": first.tool_calls[0]["id"], "content": "12"},
        ]
    )
    assert ["c2VjcmV0" in json.dumps(server.seen(one)[-1].body) for one in (own, "other")] == [True, False]


def test_a_limit_per_minute_is_waited_out_though_it_is_called_a_quota(server, result):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.01s"}]
    body = {"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}
    server.script("gemini-2.5-flash", Reply(status=429, body=body), "Answer: 42")
    assert result("gemini/gemini-2.5-flash").answer == "42"


@pytest.mark.parametrize(
    ("complaint", "family"),
    [
        ("Bad name of a tool.", ModelInvalidRequestError),
        ("Over the maximum context length.", ContextOverflowError),
    ],
)
def test_a_callers_fault_is_langchains_error_for_it(server, complaint, family):
    server.default = Reply(complaint, status=400)
    with pytest.raises(family) as caught:
        ChatMargin([server.agent("openai/m")]).invoke("?")
    assert isinstance(caught.value, NoAnswerError)


def test_an_earlier_refusal_is_sent_as_content(server, result):
    turns = [
        ("user", {"content": "?"}),
        ("assistant", {"content": None, "refusal": "No."}),
        ("user", {"content": "?"}),
    ]
    result("openai/m", [{"role": role, **fields} for role, fields in turns])
    assert server.requests[0].messages[2] == {"role": "assistant", "content": "No."}


def test_a_remote_model_under_any_name_stays_out_of_the_default_pool(server):
    server.install("here")
    server.install("mine", remote_host="https://cloud.example")
    assert default_models() == ["ollama_chat/here"]


def test_a_modelfiles_system_prompt_gives_way_only_to_the_callers(server, result):
    server.install("m", system="You are a harbour master.")
    for before in ([], [{"role": "system", "content": "Be brief."}]):
        result("ollama/m", [*before, {"role": "user", "content": "?"}])
    assert ["harbour" in seen.messages[0]["content"] for seen in server.requests] == [True, False]


@pytest.mark.parametrize(("params", "advice"), [({}, "num_ctx"), ({"max_tokens": 5}, "Raise max_tokens")])
def test_the_advice_on_a_cut_off_fits_its_cause(server, result, params, advice):
    server.default = Reply(HALF_DONE, cut_off=True)
    assert advice in result("ollama/m", params=params).error


def test_an_unreadable_reply_is_asked_for_once_more_and_paid_for(server):
    server.script("m", Reply("Say 40 or 50.\nConfidence: 30%"), "Answer: 40")
    winner = Router([server.agent("openai/m", cost=1)]).ask("?", kind="number").winner
    assert (winner.answer, winner.confidence, winner.cost, winner.input_tokens) == ("40", 0.3, 2, 20)
    assert [one["role"] for one in server.requests[1].messages[-3:]] == ["user", "assistant", "user"]


@pytest.mark.parametrize(
    ("reply", "options", "calls"),
    [("40 or 50", {}, 2), ("I can't help with that.", {}, 1), ("40 or 50", {"budget": "1.5/day"}, 1)],
)
def test_but_no_more_often_and_not_after_a_refusal_or_beyond_the_budget(server, reply, options, calls):
    server.default = reply
    with pytest.raises(NoAnswerError):
        Router([server.agent("openai/m", cost=1)], **options).ask("?", kind="number")
    assert len(server.requests) == calls
