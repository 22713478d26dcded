import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from margin_agents.cli import COMMANDS, main
from tests.support.loopback import Reply

POOL = ["-m", "openai/a", "-m", "openai/b"]


@pytest.fixture
def server(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    server.script("a", "Answer: Oslo\nConfidence: 90%")
    server.script("b", "Answer: Rome\nConfidence: 60%")
    return server


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert name in run("--help").stdout
    assert "Usage:" in run(name, "--help").stdout


def test_ask_prints_the_answer_alone_and_a_feedback_line_that_works(server):
    result = run("ask", "Capital of Norway?", *POOL, "--store", "my store.db")
    assert result.stdout == "Oslo\n"
    assert all(shown in result.stderr for shown in ("openai/b", "Rome", "60%", "calibrated", "cost"))
    line = result.stderr.split("To teach: margin-agents ")[1].split("(or")[0]
    assert run(*shlex.split(line)).stdout == "Recorded.\n"
    assert "Already" in run(*shlex.split(line)).stdout
    assert "openai/a" in run("status", "--store", "my store.db").stdout


def test_feedback_in_each_form_on_the_default_store(server):
    decision = as_json("ask", "-", *POOL, "--choices", "Oslo, Rome", "--key", "t1", input="Which?")
    assert "Which?" in server.seen("a")[0].prompt
    assert as_json("feedback", "--key", "t1", "--wrong") == {"recorded": 1}
    assert "--replace" in run("feedback", decision["id"], "--truth", "Oslo", status=2).stderr
    run("feedback", decision["id"], "--outcome", "openai/a=0.5", "--outcome", "openai/b=1", "--replace")
    assert [agent["accuracy"] for agent in as_json("status")["scopes"][0]["agents"]] == [0.5, 1]


def test_an_abstention_is_no_answer_on_stdout(server):
    result = run("ask", "?", *POOL, "--max-error", 0.05, status=3)
    assert (result.stdout, "Abstained" in result.stderr) == ("", True)
    assert as_json("ask", "?", *POOL, "--max-error", 0.05, status=3)["abstained"]


def test_no_answer_exits_with_1(server):
    server.script("a", Reply(status=401))
    assert "openai/a" in run("ask", "?", "-m", "openai/a", status=1).stderr


def test_a_reply_cannot_steer_the_terminal(server):
    server.script("a", "[bold]Hi[/bold] \x1b]0;title\x07 there")
    result = run("ask", "?", "-m", "openai/a", "--kind", "open", color=True)
    assert "\x1b" not in result.output
    assert "[bold]Hi[/bold]" in result.stderr


def test_a_config_is_read_only_when_named(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-mine")
    (tmp_path / "margin.toml").write_text(
        '\ufeffscope = "mine"\nstore = "team.db"\n'
        '[[agents]]\nmodel = "openai/b"\nname = "second"\napi_key_env = "MY_KEY"\n'
    )
    assert as_json("ask", "?", "-m", "openai/a")["scope"] == "text"
    decision = as_json("ask", "?", "--config", "margin.toml")
    assert (decision["agent"], decision["scope"], server.seen("b")[0].key) == ("second", "mine", "sk-mine")
    monkeypatch.delenv("MY_KEY")
    assert "export MY_KEY" in run("ask", "?", "--config", "margin.toml", status=2).stderr
    run("feedback", decision["id"], "--right", "--config", "margin.toml")
    assert as_json("status", "--store", "team.db")["scopes"][0]["outcomes"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents = [", "not TOML"),
        ('stratgy = "all"', "Did you mean 'strategy'"),
        ('max_error = "low"', "must be a number"),
        ('agents = ["openai/a"]\nvote = "loud"', "'learned' or 'margin'"),
        ('[[agents]]\nname = "a"', "model ="),
        ('[[agents]]\nmodel = "openai/a"\nsampls = 3', "samples"),
        ('[[agents]]\nmodel = "openai/a"\napi_key = "sk-1"', "api_key_env"),
        ('[[agents]]\nmodel = "openai/a"\napi_key_env = "sk-1"', "missing. api_key_env must name a"),
        ('store = "~no-such-user/x.db"', "start with ~/"),
        ('[[agents]]\nmodel = "openai/a"\nstrategy = "all"', "Move it above"),
    ],
)
def test_a_broken_config_gets_one_clear_message(server, tmp_path, text, message):
    (tmp_path / "broken.toml").write_text(text)
    assert message in run("ask", "?", "--config", "broken.toml", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", " ", *POOL], "empty"),
        (["ask", "?", "--api-base", "http://127.0.0.1:1"], "-m"),
        (["feedback", "nothing", "--right"], "no decision"),
        (["feedback", "nothing", "--right", "--wrong"], "exactly one"),
        (["feedback", "nothing", "--outcome", "a"], "AGENT=GRADE"),
        (["status", "--store", "."], "can't be used"),
        (["replay", Path(__file__).parents[1] / "data/format1.db"], "name it with --store"),
        (["store", "rebuild", "--store", "typo.db"], "no store"),
    ],
)
def test_bad_usage_exits_with_2(server, arguments, message):
    assert message in run(*arguments, status=2).stderr


def test_upkeep(server, postgres):
    run("feedback", as_json("ask", "?", *POOL, "--store", "a.db")["id"], "--right", "--store", "a.db")
    learned, url = as_json("status", "--store", "a.db")["scopes"][0]["agents"], postgres.new_database()
    assert as_json("store", "copy", "a.db", url) == {"decisions": 1}
    assert as_json("store", "prune", "--older-than", 1, "--store", url) == {"text": 0}
    assert as_json("store", "prune", "--older-than", 0, "--store", url) == {"text": 1}
    run("store", "reset", "openai/b", "--store", url)
    run("store", "reset", "openai/b", "--store", url, status=2)
    assert as_json("store", "rebuild", "--store", url) == {"text": 1}
    [kept] = as_json("status", "--store", url)["scopes"][0]["agents"]
    pruned = {"answers": 0, "estimated_accuracy": None, "interval": None, "agreement": None}
    assert kept == learned[0] | pruned | {"weight": pytest.approx(learned[0]["weight"], abs=0.05)}


def test_feedback_keeps_to_a_scope_that_is_named(server):
    for scope in ("one", "two"):
        run("ask", "?", *POOL, "--key", "k", "--scope", scope)
    assert as_json("feedback", "--key", "k", "--scope", "one", "--wrong") == {"recorded": 1}
    assert [scope["outcomes"] for scope in as_json("status")["scopes"]] == [1, 0]
    assert "in the scope 'six'" in run("feedback", "--key", "k", "--scope", "six", "--wrong", status=2).stderr


def test_a_slip_in_the_stores_path_makes_no_file(server, tmp_path):
    assert "no store at typo.db" in run("status", "--store", "typo.db").stderr
    assert "no store at typo.db" in run("feedback", "x", "--right", "--store", "typo.db", status=2).stderr
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--store", ":memory:"], "takes no feedback"), (["--audit", 1e-12], "teaches nothing")],
)
def test_ask_offers_no_feedback_that_would_teach_nothing(server, options, message):
    shown = run("ask", "?", *POOL, *options).stderr
    assert (message in shown, "To teach" in shown) == (True, False)


def test_with_no_model_at_all_every_way_to_get_one_is_named(server, monkeypatch):
    monkeypatch.setattr("margin_agents.cli.options.is_installed", lambda: False)
    message = run("ask", "?", status=2).stderr
    assert all(way in message for way in ("-m", "start Ollama", "'embedded' extra"))
    findings = {finding["check"]: finding["state"] for finding in as_json("doctor", status=1)}
    assert (findings["pool"], findings["store"]) == ("problem", "ok")


def test_per_field_shows_what_to_check_and_status_who_is_good_at_what(server):
    server.script("a", '{"city": "Oslo", "floor": 2}')
    server.script("b", '{"city": "Oslo", "floor": 3}')
    result = run("ask", "Where?", *POOL, "--per-field", "--max-error", 0.3, "--key", "k", status=3)
    assert [line.split()[0] for line in result.stderr.splitlines() if line.strip().endswith("check")] == [
        "floor"
    ]
    run("feedback", "--key", "k", "--truth", '{"floor": 3}')
    assert ["floor", "1", "0%", "100%"] in [line.split() for line in run("status").stdout.splitlines()]


@pytest.mark.parametrize("depth", [400, 100_000])
def test_a_deeply_nested_schema_gets_advice(server, depth):
    Path("deep.json").write_text('{"items": ' * depth + "{}" + "}" * depth)
    assert "nested too deeply" in run("ask", "?", *POOL, "--schema", "deep.json", status=2).stderr


def test_store_forget_erases_by_user_key_or_id(server):
    as_json("ask", "Which?", *POOL, "--user", "ann")
    as_json("ask", "Which?", *POOL, "--key", "t1")
    last = as_json("ask", "Which?", *POOL)
    assert "exactly one" in run("store", "forget", status=2).stderr
    assert "--scope" in run("store", "forget", "--user", "ann", "--scope", "text", status=2).stderr
    assert run("store", "forget", "--user", "ann").stdout == "Erased. Decisions: 1\n"
    assert run("store", "forget", "--user", "ann").stdout.startswith("No decision matches.")
    assert (
        as_json("store", "forget", "--key", "t1")
        == as_json("store", "forget", last["id"])
        == {"decisions": 1}
    )
    assert as_json("status")["scopes"][0]["decisions"] == 0
