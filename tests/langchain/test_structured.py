import json
from uuid import UUID, uuid4

import pytest
from langchain_core.exceptions import ModelInvalidRequestError, OutputParserException
from pydantic import BaseModel, Field, field_validator

from margin_agents import InputError, NoAnswerError, Router
from margin_agents.langchain import ChatMargin
from tests.langchain.agents import decision_in, keyed, saying
from tests.support.loopback import Reply

METHODS = ["json_schema", "function_calling", "json_mode"]
PLAIN = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


class Place(BaseModel):
    city: str
    floor: int = 0

    @field_validator("city")
    @classmethod
    def on_earth(cls, city):
        if city == "Atlantis":
            raise ValueError("no such city")
        return city.title()


def giving(value, confidence=0.6):
    def reply(seen):
        if seen.tool_names:
            return Reply(tool_calls=[(seen.tool_names[0], value)])
        return json.dumps({"answer": value, "confidence": confidence})

    return reply


@pytest.mark.parametrize("method", METHODS)
def test_members_vote_on_the_validated_value_and_a_truth_by_key_grades_them(server, tmp_path, method):
    server.script("a", giving({"city": "Rome"}))
    server.script("b", giving({"city": "OSLO"}))
    server.script("c", giving({"floor": 0, "city": "Oslo"}))
    server.script("d", giving({"city": "Atlantis"}, 1))
    llm = ChatMargin(["openai/a", "openai/b", "ollama_chat/c", "openai/d"], store=tmp_path / "store.db")
    assert llm.with_structured_output(Place, method=method).invoke("Where?", keyed("k")) == Place(city="Oslo")

    assert Router(store=tmp_path / "store.db").feedback(key="k", truth=Place(city="Oslo")) == 1
    (decision,) = llm.router.decisions("k")
    assert [response.grade for response in decision.responses] == [0, 1, 1]
    assert [failure.agent for failure in decision.failures] == ["openai/d"]


def test_a_default_that_differs_each_time_does_not_split_the_vote():
    class Stamped(Place):
        stamp: UUID = Field(default_factory=uuid4)

    llm = ChatMargin([saying(name, '{"city": "Oslo"}') for name in "ab"])
    raw = llm.with_structured_output(Stamped, include_raw=True).invoke("Where?")["raw"]
    first, second = decision_in(raw)["responses"]
    assert first["answer"] == second["answer"]


def test_a_field_of_the_callers_named_confidence_or_answer_is_kept():
    class Guess(BaseModel):
        answer: str
        confidence: float

    own = {"answer": "Oslo", "confidence": 0.3}
    for reply in (own, {"answer": own, "confidence": 0.9}):
        for method in ("json_schema", "json_mode"):
            structured = ChatMargin([saying("a", json.dumps(reply))]).with_structured_output(
                Guess, method=method
            )
            assert structured.invoke("Where?") == Guess(**own)


def test_each_method_asks_in_its_own_way(server):
    server.default = giving({"city": "Oslo"})
    for method in METHODS:
        ChatMargin(["ollama_chat/a"]).with_structured_output(Place, method=method).invoke("Where?")
    ChatMargin(["ollama_chat/a"]).with_structured_output(method="json_mode").invoke("Where?")
    by_schema, by_call, by_mode, without_schema = server.requests
    assert "city" in by_schema.body["format"]["properties"]["answer"]["properties"]
    assert (by_call.tool_names, by_call.body.get("format")) == (["Place"], None)
    assert (by_mode.body["format"], without_schema.body["format"]) == (by_schema.body["format"], "json")


@pytest.mark.parametrize("refusal", [Reply("a does not support tools", status=400), "I would say Oslo."])
def test_function_calling_asks_again_for_json_if_no_member_makes_the_call(server, refusal):
    server.script("a", refusal, giving({"city": "Oslo"}))
    structured = ChatMargin(["ollama_chat/a"]).with_structured_output(Place, method="function_calling")
    assert structured.invoke("Where?") == Place(city="Oslo")


def test_a_refusal_of_the_second_request_is_langchains_error_too(server):
    server.script("a", "I would say Oslo.", Reply("Unsupported parameter", status=400))
    with pytest.raises(ModelInvalidRequestError):
        ChatMargin(["ollama_chat/a"]).with_structured_output(Place, method="function_calling").invoke(
            "Where?"
        )


def test_function_calling_does_not_ask_again_after_an_outage(server):
    server.default = Reply(status=503)
    with pytest.raises(NoAnswerError):
        ChatMargin(["openai/a"], max_retries=0).with_structured_output(
            Place, method="function_calling"
        ).invoke("?")
    assert len(server.requests) == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_text_reply_raises(method):
    with pytest.raises(NoAnswerError, match="no readable json answer"):
        ChatMargin([saying("a", "In Oslo.")]).with_structured_output(Place, method=method).invoke("Where?")


def test_a_value_that_was_cut_off_is_never_parsed():
    llm = ChatMargin([saying("a", {"content": '{"answer": {"city": "Oslo"}', "finish_reason": "length"})])
    with pytest.raises(OutputParserException, match="Raise max_tokens"):
        llm.with_structured_output(Place).invoke("Where?")
    result = llm.with_structured_output(Place, include_raw=True).invoke("Where?")
    assert (result["parsed"], type(result["parsing_error"])) == (None, OutputParserException)


async def test_a_stream_gives_one_whole_value_and_the_raw_message_keeps_the_id():
    llm = ChatMargin([saying("a", '{"city": "Oslo", "floor": 3}')])
    (result,) = [item async for item in llm.with_structured_output(Place, include_raw=True).astream("Where?")]
    assert (result["parsed"], result["parsing_error"]) == (Place(city="Oslo", floor=3), None)
    assert llm.feedback(decision_in(result["raw"])["id"], truth={"city": "Rome"}) == 1


def test_compare_votes_on_some_fields():
    replies = ['{"city": "Rome"}', '{"city": "Oslo", "floor": 1}', '{"city": "Oslo", "floor": 2}']
    llm = ChatMargin([saying(name, reply) for name, reply in zip("abc", replies, strict=True)])
    assert llm.with_structured_output(Place, compare=["city"]).invoke("Where?", keyed("k")).city == "Oslo"
    llm.feedback(key="k", truth={"city": "Oslo"})
    assert [response.grade for response in llm.router.decisions("k")[0].responses] == [0, 1, 1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "schema",
    [
        PLAIN,
        {"name": "Person", "schema": PLAIN},
        {"name": "Person", "parameters": PLAIN},
        {"type": "function", "function": {"name": "Person", "parameters": PLAIN}},
        {"type": "json_schema", "json_schema": {"name": "Person", "schema": PLAIN}},
    ],
)
def test_a_schema_can_be_any_of_openais_dicts(server, schema, method):
    server.script("a", giving({"name": 7}, 1))
    server.script("b", giving({"name": "Ada"}, 0.1))
    llm = ChatMargin(["openai/a", "openai/b"])
    assert llm.with_structured_output(schema, method=method).invoke("Who?") == {"name": "Ada"}


def test_json_mode_needs_no_schema_and_response_format_takes_a_class():
    llm = ChatMargin([saying("a", '{"answer": {"city": "Oslo"}, "confidence": 0.9}')])
    assert llm.with_structured_output(method="json_mode").invoke("Where?") == {"city": "Oslo"}
    assert llm.invoke("Where?", response_format=Place).text == '{"city": "Oslo"}'


@pytest.mark.parametrize(
    ("schema", "options", "advice"),
    [
        (Place, {"method": "grammar"}, "method must be"),
        (None, {}, "Give a schema"),
        ("Place", {}, "A schema is"),
        (Place, {"compare": ["town"]}, "the schema has: city"),
    ],
)
def test_bad_arguments_are_refused_at_once(schema, options, advice):
    with pytest.raises(InputError, match=advice):
        ChatMargin().with_structured_output(schema, **options)


@pytest.mark.parametrize(("schema", "method"), [*((Place, one) for one in METHODS), (None, "json_mode")])
def test_per_field_returns_a_value_that_no_agent_gave(server, schema, method):
    for name, city, floor in zip("abcd", ["Rome", "Bern", "Oslo", "Oslo"], [2, 2, 3, 4], strict=True):
        server.script(name, giving({"city": city, "floor": floor}))
    llm = ChatMargin([f"openai/{name}" for name in "abcd"])
    result = llm.with_structured_output(schema, method=method, per_field=True, include_raw=True).invoke(
        "Where?"
    )
    assert dict(result["parsed"]) == {"city": "Oslo", "floor": 2}
    assert [field["path"] for field in decision_in(result["raw"])["fields"]] == [["city"], ["floor"]]
