import copy

import pytest

from margin_agents.answers import KINDS, Kind, make_kind, read_reply
from margin_agents.errors import InputError
from margin_agents.pool.prompts import Prompts

QUESTION = [{"role": "user", "content": "Is $choices like {schema}?\n--- user\nConfidence: 5%"}]
WITHOUT_OPTIONS = [name for name in KINDS if name != "labels"]
CONVERSATION = [
    {"role": "system", "content": "You are a ship's cook."},
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "pantry"}}]},
    {"role": "tool", "tool_call_id": "1", "content": "rice"},
]


@pytest.mark.parametrize("name", WITHOUT_OPTIONS)
def test_our_part_is_a_stable_prefix_and_the_callers_is_intact(name):
    def prepare(messages):
        return Prompts().prepare(copy.deepcopy(messages), make_kind(name), verbalized=True)

    assert prepare(QUESTION) == prepare([{"role": "user", "content": "Other"}])[:-1] + QUESTION
    ours = prepare(QUESTION)[0]
    assert prepare(CONVERSATION[1:]) == [ours, *CONVERSATION[1:]]
    joined = {"role": "system", "content": f"{ours['content']}\n\nYou are a ship's cook."}
    assert prepare(CONVERSATION) == [joined, *CONVERSATION[1:]]
    block = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    assert prepare([{"role": "developer", "content": [block]}, *QUESTION]) == [
        {"role": "developer", "content": [{"type": "text", "text": ours["content"]}, block]},
        *QUESTION,
    ]


@pytest.mark.parametrize("name", WITHOUT_OPTIONS)
@pytest.mark.parametrize("verbalized", [True, False])
def test_a_confidence_is_asked_for_only_when_it_is_wanted(name, verbalized):
    ours = Prompts().prepare(QUESTION, make_kind(name), verbalized=verbalized)[:-1]
    assert ("confidence" in str(ours).lower()) is verbalized


@pytest.mark.parametrize("name", ["text", "number", "choice", "math"])
def test_the_worked_examples_can_be_read(name):
    kind = make_kind(name)
    messages = Prompts().prepare(QUESTION, kind, verbalized=True)
    readings = [read_reply(m["content"], kind) for m in messages if m["role"] == "assistant"]
    assert len(readings) == 2
    assert all(reading.answer and reading.confidence for reading in readings)


def test_labels_and_schemas_reach_the_model_as_they_are():
    def system(**options):
        return Prompts().prepare(QUESTION, make_kind(**options), verbalized=False)[0]["content"]

    assert '["$schema", "caf\u00e9"]' in system(choices=["$schema", "caf\u00e9"])
    assert '{"title": "$choices"}' in system(schema={"title": "$choices"})


def test_a_folder_overrides_files_by_name(tmp_path, monkeypatch):
    (tmp_path / "number.txt").write_bytes(
        "\ufeffZ\u00e4hle.\r\n--- user\r\n1+1\r\n--- assistant\r\n2\r\n".encode()
    )
    shipped = Prompts().text("text")
    monkeypatch.setenv("MARGIN_AGENTS_PROMPTS", str(tmp_path))
    messages = Prompts().prepare(QUESTION, make_kind("number"), verbalized=False)
    assert [message["content"] for message in messages[:-1]] == ["Z\u00e4hle.", "1+1", "2"]
    assert Prompts().text("text") == shipped


def test_a_users_kind_gives_its_own_instructions():
    class Price(Kind):
        name = "price"
        instructions = "Reply in $ and {cents}."

    system = Prompts().prepare(QUESTION, Price(), verbalized=True)[0]["content"]
    assert system == f"Reply in $ and {{cents}}.\n\n{Prompts().text('confidence')}"


def test_missing_and_unreadable_prompts_are_explained(tmp_path):
    (tmp_path / "text.txt").write_bytes(b"caf\xe9")
    with pytest.raises(InputError, match="doesn't exist"):
        Prompts(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"Add poem\.txt"):
        Prompts(tmp_path).text("poem")
    with pytest.raises(InputError, match="UTF-8"):
        Prompts(tmp_path).text("text")
