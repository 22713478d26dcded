import json

import pytest
from pydantic import BaseModel, ConfigDict

from margin_agents._util.threads import run_sync
from margin_agents.answers import make_kind
from margin_agents.pool.backends.schemas import can_be_strict, inlined
from tests.support.loopback import Reply
from tests.support.pools import Pool

LABELS = make_kind(choices=["cat", "dog"])


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Pet(Closed):
    name: str | None


class Home(Closed):
    pets: list[Pet]


class Shelter(Home):
    rooms: dict[str, int]


class Family(Closed):
    young: list["Family"]


class Stray(Closed):
    name: str = "?"


def strictness(seen):
    sent = seen.body.get("response_format")
    return sent and sent["json_schema"].get("strict", False)


@pytest.mark.parametrize(
    "model", ["openrouter/a/m", "azure/ours", "litellm_proxy/team", "openai/gpt-4o-mini"]
)
def test_labels_are_a_strict_schema_whether_or_not_the_model_is_listed(server, ask, model):
    server.default = "Answer: cat"
    ask(server.agent(model), LABELS)
    assert list(map(strictness, server.requests)) == [True]


@pytest.mark.parametrize(
    ("takes", "status", "sent"),
    [([False, None], 400, [True, False, False]), ([None], 501, [True, False, None, None])],
)
def test_a_refused_form_is_not_sent_again(server, question, takes, status, sent):
    refusal = Reply("No such response_format here.", status=status)
    server.default = lambda seen: "Answer: cat" if strictness(seen) in takes else refusal
    pool = Pool([server.agent("openrouter/a/m")])
    assert [run_sync(pool.ask(question(LABELS)))[0].answer for _ in range(2)] == ["cat", "cat"]
    assert list(map(strictness, server.requests)) == sent


@pytest.mark.parametrize(("model", "is_strict"), [(Home, True), (Shelter, False), (Stray, False)])
def test_only_a_closed_schema_is_strict(model, is_strict):
    assert can_be_strict(model.model_json_schema()) == is_strict


@pytest.mark.parametrize(("model", "is_sent"), [(Shelter, True), (Family, False)])
def test_claude_is_sent_no_reference(server, ask, model, is_sent):
    ask(server.agent("anthropic/claude-haiku-4-5"), make_kind(schema=model))
    body = server.requests[0].body
    sent = json.dumps({name: part for name, part in body.items() if name not in ("messages", "system")})
    assert ("$ref" in sent, '"properties"' in sent) == (False, is_sent)


def test_references_that_multiply_are_not_followed_far():
    parts = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    assert inlined({"$ref": "#/$defs/d0", "$defs": parts | {"d40": {}}}) is None
