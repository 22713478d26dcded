"""The official client against the Responses route, and the sampling options of both routes."""

import json

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from margin_agents import Agent, Router
from tests.server.clients import error_of
from tests.support.loopback import Reply

ASK = {"model": "margin", "input": "Hello?"}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"type": "function", "name": "weather", "parameters": PARAMETERS, "strict": False}
IMAGE = "data:image/png;base64,AAAA"
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)


class City(pydantic.BaseModel):
    name: str


def post(served, **fields):
    return served.http.post("/v1/responses", json=ASK | fields)


def whole(served, **fields):
    return Response.model_validate(post(served, **fields).json())


def events_of(served, **fields):
    lines = post(served, stream=True, **fields).text.split("\n")
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def streamed(served, **fields):
    """Each event must fit OpenAI's types, and the deltas must add up to the last one's output."""
    events = list(map(EVENT.validate_python, events_of(served, **fields)))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    response = events[-1].response
    for index, item in enumerate(response.output):
        own = [event for event in events if getattr(event, "output_index", None) == index]
        assert (own[0].type, own[-1].item) == ("response.output_item.added", item)
        body = item.content[0].model_dump() if item.type == "message" else {"text": item.arguments}
        assert "".join(getattr(event, "delta", "") for event in own) == body.get("text", body.get("refusal"))
    return response


both_ways = pytest.mark.parametrize("create", [whole, streamed])


@both_ways
def test_a_response_is_a_decision_that_takes_feedback(serve, upstream, create):
    served = serve()
    options = {"max_output_tokens": 50, "store": True, "include": [], "margin": {"key": "k"}}
    response = create(served, instructions="Be brief.", **options)
    assert (response.output_text, response.status, response.usage.total_tokens) == ("Hello.", "completed", 45)
    assert response.margin["key"] == "k"
    seen = upstream.requests[0]
    assert (seen.messages[0]["content"].endswith("Be brief."), seen.body["max_tokens"]) == (True, 50)
    assert served.feedback(id=response.id, correct=True).json()["recorded"]


@both_ways
def test_a_tool_loop(serve, upstream, create):
    calls = [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
    upstream.default = lambda seen: "Snow." if len(seen.messages) > 2 else Reply("Looking.", tool_calls=calls)
    served, items = serve(), [{"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]}]
    first = create(served, input=items, tools=[WEATHER], tool_choice={"type": "function", "name": "weather"})
    _, *made = first.output
    assert [(call.name, json.loads(call.arguments)) for call in made] == calls
    items += [
        {"type": "reasoning", "id": "rs_1", "summary": []},
        *(item.model_dump() for item in first.output),
    ]
    items += [{"type": "function_call_output", "call_id": call.call_id, "output": "cold"} for call in made]
    assert create(served, input=items, tools=[WEATHER]).output_text == "Snow."
    _, asked, called, *outputs = upstream.requests[-1].messages
    assert (asked["content"], called["content"]) == ("Weather?", "Looking.")
    assert [call["id"] for call in called["tool_calls"]] == [output["tool_call_id"] for output in outputs]


def test_the_client_parses_structured_output_whole_and_streamed(serve, upstream):
    upstream.default = '{"answer": {"name": "Oslo"}, "confidence": 0.9}'
    client = serve().openai
    assert client.responses.parse(**ASK, text_format=City).output_parsed == City(name="Oslo")
    with client.responses.stream(**ASK, text_format=City) as stream:
        assert stream.get_final_response().output_parsed == City(name="Oslo")


def test_an_image_reaches_the_models(serve, upstream):
    image = {"type": "input_image", "image_url": IMAGE, "file_id": None}
    whole(serve(), input=[{"role": "user", "content": [{"type": "input_text", "text": "What?"}, image]}])
    assert upstream.requests[0].messages[-1]["content"][1] == {
        "type": "image_url",
        "image_url": {"url": IMAGE},
    }


@both_ways
def test_an_abstention_is_a_refusal_and_a_cut_off_reply_is_incomplete(serve, create):
    doubtful = create(serve(Router([Agent(lambda _: "Maybe.", name="a")], max_error=0.01)))
    assert (doubtful.output_text, doubtful.output[0].content[0].type) == ("", "refusal")
    cut = create(serve(Router([Agent(lambda _: {"content": "Once", "finish_reason": "length"}, name="a")])))
    assert (cut.output_text, cut.status) == ("Once", "incomplete")
    assert (cut.incomplete_details.reason, cut.usage) == ("max_output_tokens", None)


def test_a_route_streams_its_text_before_its_calls(serve, upstream):
    upstream.default = Reply("Let me look that up for you.", tool_calls=[("weather", {"city": "Oslo"})])
    served = serve(Router([upstream.agent("openai/a")], strategy="route"))
    response = streamed(served, tools=[WEATHER])
    assert (response.output_text, response.output[1].name) == ("Let me look that up for you.", "weather")
    assert upstream.requests[0].body["stream"]


def test_the_client_raises_where_a_stream_breaks_off(serve, upstream):
    upstream.default = Reply("A long story that never ends well. " * 5, finish="error")
    served = serve(Router([upstream.agent("openai/a")], strategy="route"))
    assert events_of(served)[-1]["code"] == "no_answer"
    with pytest.raises(openai.APIError, match="broke"):
        list(served.openai.responses.create(**ASK, stream=True))


def with_part(**part):
    return {"input": [{"role": "user", "content": [part]}]}


def test_what_needs_state_a_hosted_tool_or_a_download_is_refused(serve, upstream):
    served = serve()
    for fields, param, advice in [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "whole conversation"),
        ({"conversation": {"id": "c"}}, "conversation", "whole conversation"),
        ({"prompt": {"id": "p"}}, "prompt", "instructions"),
        ({"background": True}, "background", "keeps no responses"),
        ({"input": [{"type": "item_reference", "id": "m"}]}, "input.0", "store to false"),
        ({"input": [{"id": "m"}]}, "input.0", "store to false"),
        (
            {"input": [{"type": "function_call_output", "call_id": "c", "output": ""}]},
            "input.0",
            "no such call",
        ),
        ({"tools": [{"type": "web_search"}]}, "tools.0.type", "runs no 'web_search' tool"),
        ({"tools": [WEATHER], "tool_choice": {"type": "file_search"}}, "tool_choice.type", "runs no"),
        (
            {"tools": [WEATHER | {"parameters": {"$ref": "other.json"}}]},
            "tools.0.parameters",
            "its own schema",
        ),
        (with_part(type="input_image", image_url=f"{upstream.url}/a.png"), "input.0", "fetches nothing"),
        (with_part(type="input_file", file_url=f"{upstream.url}/a.pdf"), "input.0", "base64"),
        (with_part(type="input_file", file_id="file-1"), "input.0", "keeps and fetches no files"),
        ({"api_base": upstream.url}, "api_base", "no such field"),
        ({"messages": []}, "messages", "no such field"),
        ({"input": 3}, "input", "string"),
    ]:
        error = error_of(post(served, **fields), 400)
        assert error["param"].startswith(param), error
        assert advice in error["message"], error
    assert "none can be fetched" in error_of(served.http.get("/v1/responses/resp_1"), 404)["message"]
    assert upstream.requests == []


@pytest.mark.parametrize("send", [post, lambda served, **fields: served.chat(**fields)])
def test_sampling_options_reach_the_models_that_know_them(serve, upstream, send):
    def strict(seen):
        unknown = sorted(seen.body.keys() & {"min_p", "repeat_penalty", "repetition_penalty"})
        return Reply(f"Unknown parameter: {unknown[-1]!r}", status=400) if unknown else "Hello."

    upstream.script("hosted", strict)
    models = ["ollama_chat/local", "hosted_vllm/served", "openai/own", "openai/hosted"]
    served = serve(Router(list(map(upstream.agent, models))))
    options = {"min_p": 0.05, "repeat_penalty": 1.1, "presence_penalty": 0.5, "top_k": 0}
    assert (
        send(served, **options, reasoning={"effort": "low", "summary": None}).json()["margin"]["failures"]
        == []
    )
    local, vllm, own, hosted = (upstream.seen(model.partition("/")[2])[-1].body for model in models)
    assert local["options"] == {"min_p": 0.05, "repeat_penalty": 1.1, "presence_penalty": 0.5}
    assert (local["think"], vllm["reasoning_effort"], own["reasoning_effort"]) == (True, "low", "low")
    assert (vllm["min_p"], vllm["repetition_penalty"], own["repeat_penalty"]) == (0.05, 1.1, 1.1)
    assert hosted["presence_penalty"] == 0.5
    assert "min_p" in error_of(send(served, min_p=2), 400)["message"]


@pytest.mark.parametrize(
    ("reasoning", "effort"),
    [
        ({"enabled": False}, "none"),
        (True, "medium"),
        ({"max_tokens": 99}, "medium"),
        ({"summary": "auto"}, "-"),
    ],
)
def test_each_spelling_of_reasoning_is_an_effort(serve, reasoning, effort):
    served = serve(Router([Agent(lambda _, reasoning_effort="-": reasoning_effort, name="a")]))
    assert whole(served, reasoning=reasoning).output_text == effort
