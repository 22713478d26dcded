"""The generator of docs/results.md."""

import pytest

from benchmarks.paper import pools, variants
from benchmarks.paper.__main__ import main
from margin_agents.evaluation import experiments, write_trace
from margin_agents.evaluation.experiments import in_phases
from tests.support.traces import joined, made_up

FALLING = joined(
    made_up({"a": 0.9, "b": 0.9}, 60, group="easy"), made_up({"a": 0.3, "b": 0.2}, 150, group="hard")
)


def test_frozen_factors_stay_wrong_after_a_shift():
    errors = variants.transfer(*in_phases(FALLING, "easy", "hard"))
    assert errors["scratch"] < 20 < 50 < errors["frozen"]


def test_the_blend_helps_newcomers_that_are_like_the_founders(monkeypatch):
    monkeypatch.setattr(pools, "RUNS", 1)
    blended, alone = pools.cold_start(made_up({f"a{n}": 0.3 for n in range(11)}, 1000))[10]["brier"]
    assert blended < alone - 5


@pytest.mark.slow
def test_the_page_is_written_from_the_traces(tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "SHIFT_SHUFFLES", 1)
    write_trace(FALLING, tmp_path / "falling.csv")
    main([str(tmp_path), "--out", str(tmp_path)])
    claims = {
        line.split("|")[2].strip(): line
        for line in (tmp_path / "results.md").read_text().splitlines()
        if "|" in line
    }
    assert next(line for claim, line in claims.items() if claim.startswith("Under shift")).endswith(
        "| Holds |"
    )
    assert "Does not hold" in next(line for claim, line in claims.items() if "Proposition 4" in claim)
    assert "easy → hard" in (tmp_path / "images/results.svg").read_text()
