import json

from click.testing import CliRunner

from margin_agents.cli import main
from tests.support.loopback import Reply


def doctor(*arguments):
    result = CliRunner().invoke(main, ["doctor", "--json", *arguments], catch_exceptions=False)
    return result.exit_code, {finding["check"]: finding for finding in json.loads(result.stdout)}


def test_a_sound_set_up_passes_without_a_call(server):
    server.install("m", loaded=True)
    status, findings = doctor()
    assert status == 0
    assert findings.keys() == {"ollama_chat/m", "Ollama", "store", "sandbox"}
    assert "loaded" in findings["Ollama"]["detail"]
    assert not server.requests


def test_each_problem_says_how_to_mend_it(server, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    server.install("m")
    damaged = tmp_path / "damaged.db"
    damaged.write_text("not a database" * 100)
    status, findings = doctor(
        "-m", "ollama/m", "-m", "ollama/absent", "-m", "openai/m", "--store", str(damaged)
    )
    assert status == 1
    assert findings["ollama_chat/m"]["state"] == "ok"
    assert "ollama pull absent" in findings["ollama_chat/absent"]["detail"]
    assert "OPENAI_API_KEY" in findings["openai/m"]["detail"]
    assert findings["store"]["state"] == "problem"


def test_it_recommends_logprobs_where_they_work(server):
    server.script("with", Reply("Hello.", logprobs={}))
    _, findings = doctor("-m", "ollama/with", "-m", "ollama/without")
    advised = {name for name, one in findings.items() if "--confidence logprob" in one["detail"]}
    assert advised == {"ollama_chat/with"}
