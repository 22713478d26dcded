import base64
import json

import ollama
import pytest

from margin_agents import Agent, Router, StoreError
from margin_agents.pool.backends.litellm import load_litellm
from margin_agents.router import store_of
from tests.support.classifiers import PIXEL, QUESTIONS, TICKET, Scripted, chatting
from tests.support.loopback import Reply

TYPED = {name: question.model_dump(exclude_none=True) for name, question in QUESTIONS.items()}
LISTED = [
    {"type": "predicate", "name": "urgent", "instructions": "Is it urgent?"},
    {
        "type": "choice",
        "name": "paid",
        "instructions": "Paid?",
        "choices": [{"value": True}, {"value": "partly"}],
    },
    {
        "type": "score",
        "instructions": "Stars?",
        "levels": [{"label": "1", "description": "Bad"}, {"label": "2"}],
    },
]
BODIES = {
    "/v1/systemone": {"model": "margin", "state": "Hello!", "questions": TYPED},
    "/v1/decisions": {"model": "margin", "input": "Hello!", "questions": LISTED},
}
routes = pytest.mark.parametrize("route", BODIES)


@pytest.fixture
def model():
    return Scripted(first=0.9)


@pytest.fixture
def served(serve, model):
    return serve(Router([model]), scopes=["desk"])


def test_ollamas_client_gives_feedback_by_a_header(served, model):
    with ollama.Client(served.url, headers={"X-Margin-Key": "ticket-7"}, trust_env=False) as client:
        reply = client.systemone(
            "margin", {"text": "Hi"}, TYPED, keep_alive="5m", images=[base64.b64decode(PIXEL)]
        )
    urgent, team, anger = reply.answers.values()
    assert urgent.noul > 0.5 and team.choice == "billing" and anger.score < 1
    assert (anger.legend["2"], reply.usage.input_tokens) == ("Furious", 100)
    [(state, _)] = model.seen
    assert f"data:image/png;base64,{PIXEL}" in str(state.content)
    for recorded in (True, False):
        assert served.feedback(key="ticket-7", truth={"team": "sales"}).json()["recorded"] == recorded


def test_openais_client_gives_feedback_by_the_requests_id(served, model):
    call = {"type": "function_call", "call_id": "1", "name": "pay", "arguments": "{}"}
    items = [{"role": "user", "content": [{"type": "input_json", "data": {"sum": 7}}]}, call]
    reply = served.openai.decisions.create(
        model="margin/desk", input=items, questions=LISTED, safety_identifier="ann"
    )
    type(reply).model_validate(reply.model_dump())
    urgent, paid, stars = reply.answers
    assert urgent.probability > 0.5 and paid.choice is True and stars.name is None
    assert [(own.value, own.label) for own in stars.probabilities] == [(0, "1"), (1, "2")]
    [(state, questions)] = model.seen
    assert state == [{"role": "user", "content": {"sum": 7}}, call]
    assert questions["2"].criteria == ["1: Bad", "2"]
    assert served.feedback(id=reply._request_id, truth={"paid": True, "2": 1}).json()["recorded"]
    grades = {
        own.scope.split(".")[0]: own.responses[0].grade for own in served.router.decisions(reply._request_id)
    }
    assert grades == {"desk/urgent": None, "desk/paid": 1, "desk/": 0}
    assert served.metric("margin_decisions_total", result="answered") == 3
    assert served.router.forget(user="ann") == 3


@pytest.mark.parametrize("provider", ["typesafe", "ollama", "openai"])
def test_litellms_clients(served, provider):
    litellm = load_litellm()
    options = {"model": f"{provider}/margin", "api_base": f"{served.url}/v1", "api_key": "unused"}
    reply = litellm.systemone(state="Hi", questions=TYPED, extra_headers={"X-Margin-Key": "k"}, **options)
    assert reply.answers["team"].choice == "billing"
    assert served.feedback(key="k", truth={"urgent": False}).json()["recorded"]
    assert litellm.decisions(input="Hi", questions=LISTED, **options).answers[1].choice is True


@pytest.mark.filterwarnings("ignore:.*beta")
def test_langchains_openai_classifier(served):
    decisions = pytest.importorskip("langchain_openai.decisions")
    response = decisions.OpenAIClassifier(model="margin", base_url=f"{served.url}/v1", api_key="x").invoke(
        TICKET
    )
    assert response.choices["team"].choice == "billing" and response.scores["anger"].score < 1
    assert served.feedback(id=response.request_id, truth={"urgent": True, "anger": 2}).json()["recorded"]


@routes
def test_usage_is_sent_though_no_agent_reports_any(serve, route):
    body = serve(Router([chatting()])).http.post(route, json=BODIES[route]).json()
    assert body["usage"]["input_tokens"] == 0


def test_a_question_that_nobody_answers_is_refused_and_an_outage_is_an_error(serve, upstream):
    served = serve(Router([upstream.agent("typesafe/jev-latest", retries=0)]))
    upstream.script("jev-latest", Reply(answers={"urgent": None}))
    typed, listed = (served.http.post(route, json=body).json() for route, body in BODIES.items())
    assert list(typed["answers"]) == ["team", "anger"] and "refused" in typed["margin"]["urgent"]["error"]
    assert [own["type"] for own in listed["answers"]] == ["refusal", "choice", "score"]
    alone = served.openai.decisions.create(model="margin", input="Hi", questions=LISTED[:1])
    assert alone.answers[0].type == "refusal"
    upstream.script("jev-latest", Reply(status=503))
    assert served.http.post("/v1/systemone", json=BODIES["/v1/systemone"]).status_code == 502


def test_an_abstention_is_a_refusal_that_takes_feedback(serve):
    served = serve(Router([Scripted(first=0.5)], max_error=0.01))
    reply = served.openai.decisions.create(model="margin", input="Hi", questions=LISTED)
    assert {own.type for own in reply.answers} == {"refusal"}
    assert served.feedback(id=reply._request_id, truth={"urgent": True}).json()["recorded"]


def test_answers_that_cannot_be_recorded_come_with_the_error(served, monkeypatch):
    def record(records):
        raise StoreError("The disk is full.")

    monkeypatch.setattr(store_of(served.router), "record", record)
    reply = served.http.post("/v1/systemone", json=BODIES["/v1/systemone"])
    assert reply.status_code == 424
    assert reply.json()["error"]["reply"]["answers"]["team"]["choice"] == "billing"


@routes
def test_the_guards_of_the_other_routes_hold(serve, model, route):
    served, body = serve(Router([model]), api_key="secret", max_body=2000), BODIES[route]
    for status, request in [
        (401, {"json": body, "headers": {"Authorization": "Bearer wrong"}}),
        (403, {"json": body, "headers": {"Origin": "http://localhost"}}),
        (415, {"content": json.dumps(body)}),
        (413, {"json": body | {"user": "x" * 2000}}),
        (404, {"json": body | {"model": "margin/mine"}}),
        (400, {"json": body | {"api_key": "mine"}}),
        (400, {"json": body | {"margin": {"deadline": -1.0}}}),
        (400, {"json": body, "headers": {"X-Margin-Key": "k" * 501}}),
    ]:
        assert served.http.post(route, **request).status_code == status
    assert not model.seen


def test_bad_requests_say_what_is_wrong(served, model, upstream):
    link = f"{upstream.url}/cat.png"
    picture = [{"role": "user", "content": [{"type": "input_image", "image_url": link}]}]
    twins = LISTED[1] | {"choices": [{"value": True}, {"value": "true"}]}
    for route, fields, advice in [
        ("systemone", {"images": [link]}, "fetches nothing"),
        ("systemone", {"questions": {}}, "1 to 128"),
        ("systemone", {"questions": {str(n): TYPED["urgent"] for n in range(129)}}, "1 to 128"),
        ("systemone", {"questions": {"a": {"type": "box", "instructions": "Cat"}}}, "box"),
        ("systemone", {"questions": {"a": TYPED["urgent"] | {"criteria": {"yes": "Now"}}}}, "true and false"),
        ("systemone", {"questions": {"a": TYPED["team"] | {"criteria": ["a", "b"]}}}, "options"),
        (
            "systemone",
            {"state": "x" * 300_000, "questions": {str(n): TYPED["urgent"] for n in range(128)}},
            "Shorten",
        ),
        ("decisions", {"input": picture}, "fetches nothing"),
        ("decisions", {"input": []}, "empty"),
        ("decisions", {"questions": LISTED[:1] * 2}, "same name"),
        ("decisions", {"questions": [twins]}, "read the same"),
        ("decisions", {"questions": [{"type": "score", "instructions": "?"}]}, "levels"),
    ]:
        reply = served.http.post(f"/v1/{route}", json=BODIES[f"/v1/{route}"] | fields)
        assert (reply.status_code, advice in reply.json()["error"]["message"]) == (400, True), advice
    assert not model.seen and not upstream.paths


def test_feedback_on_a_request_is_a_truth_by_question_and_a_chats_record_is_not(serve):
    served = serve(Router([Scripted(), Agent(lambda messages: '{"urgent": true}', name="chat")]))
    reply = served.http.post("/v1/systemone", json=BODIES["/v1/systemone"]).json()
    assert (
        "names of some questions" in served.feedback(id=reply["id"], correct=True).json()["error"]["message"]
    )
    assert served.feedback(id=reply["id"], truth={"other": True}).status_code == 404
    assert served.feedback(id=reply["margin"]["team"]["id"], correct=True).json()["recorded"]
    served.chat(response_format={"type": "json_object"}, margin={"key": "record"})
    assert served.feedback(key="record", truth={"urgent": True}).json()["recorded"]
