"""The official client against the server."""

import json

import openai
import pydantic
import pytest

from margin_agents import Agent, Router
from tests.server.clients import CHAT, HELLO, error_of, wait_until
from tests.support.loopback import Reply

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


class Address(pydantic.BaseModel):
    city: str


class Person(pydantic.BaseModel):
    name: str
    address: Address


def grades(served, key):
    (decision,) = served.router.decisions(key)
    return {response.agent: response.grade for response in decision.responses}


def final_of_stream(served, **fields):
    with served.openai.chat.completions.stream(**CHAT | fields) as stream:
        return stream.get_final_completion()


def test_chat_then_feedback(serve, upstream):
    upstream.script("b", "Good day.\nConfidence: 95%")
    served = serve()
    completion = served.create(temperature=0.2, extra_body={"margin": {"key": "t1"}})
    choice = completion.choices[0]
    assert (choice.message.content, choice.finish_reason, completion.model) == ("Hello.", "stop", "margin")
    assert (completion.usage.prompt_tokens, completion.usage.total_tokens) == (30, 45)
    assert completion.margin["id"] == completion.id
    assert [seen.body["temperature"] for seen in upstream.requests] == [0.2] * 3

    body = {"id": completion.id, "correct": True}
    assert served.openai.post("/feedback", body=body, cast_to=object)["recorded"] is True
    assert served.openai.post("/feedback", body=body, cast_to=object)["recorded"] is False
    assert grades(served, "t1") == {"a": 1, "b": None, "c": 1}


def test_a_stream_adds_up_to_the_reply(serve, upstream):
    text = "Line\n\ndata: [DONE]\u2028é😀 " * 5000 + "end."
    upstream.default = f"{text}\nConfidence: 80%"
    served = serve()
    chunks = list(served.create(stream=True, stream_options={"include_usage": True}))
    *parts, last = chunks
    assert "".join(chunk.choices[0].delta.content or "" for chunk in parts) == text
    assert [chunk.choices[0].finish_reason for chunk in parts] == [None] * (len(parts) - 1) + ["stop"]
    assert (last.choices, last.usage.total_tokens) == ([], 45)
    assert [chunk.margin["id"] for chunk in chunks if hasattr(chunk, "margin")] == [last.id]
    assert {chunk.id for chunk in chunks} == {last.id}
    assert served.feedback(id=last.id, correct=False).json()["recorded"]

    raw = served.chat(stream=True)
    assert raw.headers["content-type"].startswith("text/event-stream")
    assert raw.text.endswith("data: [DONE]\n\n")
    assert max(map(len, raw.text.splitlines())) < 65536
    assert '"choices": []' not in raw.text


@pytest.mark.parametrize("stream", [False, True])
def test_tools_there_and_back(serve, upstream, stream):
    def step(*cities):
        calls = Reply(tool_calls=[("weather", {"city": city}) for city in cities])
        return lambda seen: "Rain." if any(m["role"] == "tool" for m in seen.messages) else calls

    upstream.default = step("Oslo", "Lima")
    upstream.script("a", step("Bergen"))
    served = serve()
    completion = final_of_stream(served, tools=[WEATHER]) if stream else served.create(tools=[WEATHER])
    message = completion.choices[0].message
    assert completion.choices[0].finish_reason == "tool_calls"
    assert [json.loads(call.function.arguments)["city"] for call in message.tool_calls] == ["Oslo", "Lima"]
    assert upstream.requests[0].body["tools"] == [WEATHER]

    results = [{"role": "tool", "tool_call_id": call.id, "content": "wet"} for call in message.tool_calls]
    again = served.create(messages=[*HELLO, message.model_dump(), *results], tools=[WEATHER])
    assert again.choices[0].message.content == "Rain."


@pytest.mark.parametrize("stream", [False, True])
def test_structured_output_then_its_truth(serve, upstream, stream):
    ada = Person(name="Ada", address=Address(city="London"))
    upstream.default = ada.model_dump_json()
    upstream.script("a", '{"name": "Ada", "address": {"city": "Paris"}}')
    served = serve()
    fields = {"response_format": Person, "extra_body": {"margin": {"key": "t"}}}
    completion = (
        final_of_stream(served, **fields) if stream else served.openai.chat.completions.parse(**CHAT | fields)
    )
    assert completion.choices[0].message.parsed == ada
    assert served.feedback(id=completion.id, truth=ada.model_dump()).is_success
    assert grades(served, "t") == {"a": 0, "b": 1, "c": 1}


def test_short_answers_take_a_truth(serve, upstream):
    upstream.default = "Answer: ham\nConfidence: 70%"
    upstream.script("c", "Answer: eggs\nConfidence: 99%")
    served = serve()
    reply = served.chat(margin={"choices": ["spam", "ham"], "key": "t"}).json()
    assert reply["margin"]["answer"] == "ham"
    assert "spam" in error_of(served.feedback(id=reply["id"], truth="eggs"), 400)["message"]
    assert served.feedback(id=reply["id"], truth="spam").is_success
    assert grades(served, "t") == {"a": 0, "b": 0}

    upstream.default = "Answer: 0"
    reply = served.chat(margin={"kind": "number", "key": "n"}).json()
    assert served.feedback(id=reply["id"], truth=0).is_success
    assert grades(served, "n") == {"a": 1, "b": 1}


def test_feedback_that_cannot_be_taken(serve):
    served = serve()
    id_ = served.chat(margin={"key": "t"}).json()["id"]
    assert error_of(served.feedback(id="nothing", correct=True), 404)["code"] == "unknown_decision"
    for bad in (
        {},
        {"correct": "false"},
        {"correct": True, "outcomes": {"a": 1}},
        {"outcomes": {"a": 2}},
        {"outcomes": {"a": "1"}},
        {"outcomes": {"stranger": 1}},
        {"truth": "Prose has none."},
        {"corect": True},
    ):
        error_of(served.feedback(id=id_, **bad), 400)
    assert served.feedback(id=id_, outcomes={"a": True, "b": 0.5}).is_success
    conflict = served.feedback(id=id_, outcomes={"a": False})
    assert error_of(conflict, 409)["code"] == "feedback_conflict"
    assert conflict.headers["x-should-retry"] == "false"
    assert served.feedback(id=id_, outcomes={"a": False}, replace=True).json()["recorded"]
    assert grades(served, "t")["a"] == 0


def test_models_are_the_offered_scopes(serve):
    served = serve(scopes=["tickets"])
    assert [model.id for model in served.openai.models.list()] == ["margin", "margin/tickets"]
    assert served.openai.models.retrieve("margin/tickets").id == "margin/tickets"
    assert served.create(model="margin/tickets").margin["scope"] == "tickets"
    assert served.create().margin["scope"] == "open"
    for model in ("margin/new", "openai/a"):
        with pytest.raises(openai.NotFoundError, match="margin/tickets"):
            served.create(model=model)
    error_of(served.http.get("/v1/models/other"), 404)


@pytest.mark.parametrize("stream", [False, True])
def test_an_abstention_is_a_refusal(serve, upstream, stream):
    upstream.default = Reply("A wild guess.\nConfidence: 10%", tool_calls=[("weather", {})])
    served = serve(Router([upstream.agent("openai/a")], max_error=0.01))
    completion = final_of_stream(served, tools=[WEATHER]) if stream else served.create(tools=[WEATHER])
    message = completion.choices[0].message
    assert (message.content, message.tool_calls) == (None, None)
    assert "abstained" in message.refusal
    assert served.feedback(id=completion.id, correct=False).is_success


def test_replies_that_were_all_cut_off(serve, upstream):
    upstream.default = Reply("Once upon", cut_off=True)
    served = serve()
    completion = served.create(max_tokens=2)
    assert (completion.choices[0].message.content, completion.choices[0].finish_reason) == (
        "Once upon",
        "length",
    )
    assert completion.id.startswith("undecided-")


@pytest.mark.parametrize("stream", [False, True])
def test_no_answer_names_each_cause_and_is_not_repeated(serve, upstream, stream):
    upstream.default = lambda seen: Reply(f"{seen.model} dislikes {seen.key}", status=403)
    with pytest.raises(openai.InternalServerError) as raised:
        serve().create(stream=stream)
    assert (raised.value.status_code, raised.value.code) == (502, "no_answer")
    assert all(f"{name} dislikes ***" in raised.value.message for name in "abc")
    assert len(upstream.requests) == 3


def test_half_a_character_in_a_reply_is_delivered(serve):
    served = serve(Router([Agent(lambda messages: "Hi \ud83d there", name="a")]))
    assert served.create().choices[0].message.content.endswith("there")


def test_a_bug_is_a_500_that_tells_nothing(serve, monkeypatch, caplog):
    served = serve()
    monkeypatch.setattr(served.router, "feedback", lambda *args, **options: {}["secret"])
    assert "secret" not in error_of(served.feedback(id="x", correct=True), 500)["message"]
    assert "KeyError" in caplog.text


def test_metrics_count_and_take_no_label_from_a_request(serve, upstream):
    upstream.script("c", Reply(status=400))
    served = serve()
    served.feedback(id=served.chat().json()["id"], correct=True)
    served.chat(model="made-up")
    assert "/v1" in error_of(served.http.get("/made-up"), 404)["message"]
    error_of(served.http.get("/v1/models/made-up"), 404)
    error_of(served.http.get("/v1/chat/completions"), 405)
    assert served.metric("margin_requests_total", route="/v1/chat/completions", status="200") == 1
    assert served.metric("margin_requests_total", status="404") == 3
    assert served.metric("margin_decisions_total", scope="open", result="answered") == 1
    assert served.metric("margin_agent_asks_total", agent="c", result="failed") == 1
    assert served.metric("margin_agent_tokens_total", direction="input") == 20
    assert served.metric("margin_feedback_total", result="recorded") == 1
    assert "made-up" not in served.http.get("/metrics").text


def test_chosen_fields_are_compared_and_a_key_takes_feedback(serve, upstream):
    for name, city in zip("abc", ["Rome", "Oslo", "Oslo"], strict=True):
        upstream.script(name, json.dumps({"name": name, "address": {"city": city}}))
    served = serve()
    wanted = {"type": "json_schema", "json_schema": {"name": "p", "schema": Person.model_json_schema()}}
    margin = {"compare": ["address.city"], "key": "t1"}
    completion = served.create(response_format=wanted, extra_body={"margin": margin})
    assert json.loads(completion.choices[0].message.content)["address"] == {"city": "Oslo"}
    reply = served.feedback(key="t1", truth={"address": {"city": "Oslo"}})
    assert reply.json() == {"key": "t1", "object": "feedback", "recorded": True}
    assert grades(served, "t1") == {"a": 0, "b": 1, "c": 1}
    assert [served.chat(margin=margin).status_code, served.feedback(correct=True).status_code] == [400, 400]


def test_a_reply_that_was_cut_off_has_the_usual_fields_and_takes_no_feedback(serve, upstream):
    served = serve()
    whole = served.create()
    upstream.default = Reply("Once upon", cut_off=True)
    cut_off = served.create()
    assert (cut_off.margin.keys(), cut_off.margin["probability"]) == (whole.margin.keys(), None)
    refusal = served.feedback(id=cut_off.id, correct=True)
    assert (refusal.status_code, "cut off" in refusal.text) == (404, True)


@pytest.mark.parametrize("wanted", [{}, {"response_format": {"type": "json_object"}}])
def test_per_field_merges_and_takes_a_truth_for_some_fields(serve, upstream, wanted):
    right = {"x": 1, "y": 2, "z": 3}
    for name, key in zip("abc", right, strict=True):
        upstream.script(name, json.dumps(right | {key: 0}))
    served = serve()
    completion = served.create(**wanted, extra_body={"margin": {"per_field": True, "key": "t1"}})
    assert json.loads(completion.choices[0].message.content) == right
    assert completion.margin["fields"][0]["agents"] == ["b", "c"]
    served.feedback(key="t1", truth={"x": 1, "y": 2})
    assert grades(served, "t1") == {"a": 0.5, "b": 0.5, "c": 1}
    assert served.chat(margin={"per_field": True, "kind": "number"}).status_code == 400


def test_a_route_streams_as_the_model_writes_and_frees_its_place_when_the_client_leaves(serve, upstream):
    upstream.script("a", Reply("Oslo is the capital.", pause=600), "It is Oslo.\nConfidence: 80%")
    served = serve(Router([upstream.agent("openai/a")], strategy="route"), max_requests=1)
    with served.create(stream=True) as stream:
        assert next(text for chunk in stream if (text := chunk.choices[0].delta.content)) == "Oslo"
    wait_until(lambda: not upstream.active)
    final = final_of_stream(served)
    assert final.choices[0].message.content == "It is Oslo."
    assert served.router.feedback(final.id, correct=True) == 1


def test_a_stream_that_breaks_off_ends_in_an_error(serve, upstream):
    upstream.script("a", Reply("It is not Oslo.", words=2))
    with pytest.raises(openai.APIError, match="broke off"):
        list(serve(Router([upstream.agent("openai/a")], strategy="route")).create(stream=True))


def test_a_spent_budget_is_a_429_that_is_not_worth_repeating(serve, upstream):
    served = serve(Router([upstream.agent("openai/a", cost=1)], budget="0.5/day"))
    with pytest.raises(openai.RateLimitError, match="budget") as caught:
        served.create(stream=True)
    assert (caught.value.response.headers["x-should-retry"], upstream.requests) == ("false", [])


def test_a_request_can_set_a_deadline(serve, upstream):
    upstream.script("b", Reply("Hello.", delay=600))
    failures = serve().create(extra_body={"margin": {"deadline": 2}}).margin["failures"]
    assert [(one["agent"], one["cause"]) for one in failures] == [("b", "late")]


def test_the_user_of_a_request_can_be_forgotten(serve):
    served = serve()
    for user in ("ann", "ann", "bob", ""):
        served.create(user=user)
    served.create(extra_body={"safety_identifier": "ann"})
    assert served.router.forget(user="ann") == 3
    assert served.router.status().scopes[0].decisions == 2
