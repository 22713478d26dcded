import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("example", "reply", "protocols"),
    [
        ("ollama_ensemble", "12", {"ollama"}),
        ("cloud_and_local", "billing", {"openai", "anthropic", "ollama"}),
    ],
)
def test_the_example_runs(server, monkeypatch, capsys, example, reply, protocols):
    for name, value in server.environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(server, "default", f"Answer: {reply}\nConfidence: 90%")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{example}.py"))
    printed = capsys.readouterr().out
    assert reply in printed
    assert "has no vote" not in printed
    assert {seen.protocol for seen in server.requests} == protocols
