"""Judges by flag and by config, in the commands and behind the server."""

import pytest

from margin_agents.langchain import ChatMargin
from tests.cli.test_commands import POOL, as_json, run
from tests.cli.test_doctor import doctor
from tests.server.clients import forked_command


@pytest.fixture
def server(server):
    server.script("a", "Answer: Rome\nConfidence: 80%")
    server.script("b", "Answer: Oslo\nConfidence: 70%")
    server.script("j", lambda seen: f"Answer: {'yes' if 'Oslo' in seen.messages[-1]['content'] else 'no'}")
    return server


def test_a_flag_or_the_config_names_them(server, tmp_path):
    (config := tmp_path / "pool.toml").write_text('[[judges]]\nmodel = "openai/j"\nmax_tokens = 9\n')
    for named in (["--judges", "openai/j"], ["--config", config]):
        decision = as_json("ask", "Where?", *POOL, *named)
        assert (decision["answer"], decision["judgements"][0]["judge"]) == ("Oslo", "openai/j")
    assert "openai/j (judge)" in run("status").stdout
    run("store", "reset", "openai/j")
    assert "openai/j (judge)" not in run("status").stdout
    assert doctor("--config", str(config), *POOL)[1]["openai/j (judge)"]["state"] == "ok"


def test_the_server_asks_them(server, tmp_path):
    arguments = [*POOL, "--judges", "openai/j", "--store", tmp_path / "m.db"]
    with forked_command(arguments, server.environment()) as served:
        reply = served.openai.chat.completions.create(
            model="margin", messages=[{"role": "user", "content": "?"}]
        )
    assert "Oslo" in reply.choices[0].message.content and len(server.seen("j")) == 2


def test_a_chat_models_key_is_its_judges_too(server):
    llm = ChatMargin(["openai/a", "openai/b"], judges=["openai/j"], api_key="for-the-pool")
    assert "Oslo" in llm.invoke("Where?").text
    assert {seen.key for seen in server.seen("j")} == {"for-the-pool"}


def test_forgetting_has_no_scope_and_takes_no_blank_user():
    assert "--scope" not in run("store", "forget", "--help").stdout
    assert "can't be blank" in run("ask", "?", *POOL, "--user", "", status=2).stderr
