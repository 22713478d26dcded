"""A file that is run again teaches each row once, and undoes nobody's correction."""

import random

import pytest

from margin_agents import Agent, Router, batch
from tests.support.simulation import counts

pytestmark = pytest.mark.slow

LABELS = ["billing", "bug", "refund"]


@pytest.fixture(params=["with ids", "without ids"])
def rows(request):
    """Nothing in a text tells its label, so only a leak could teach it."""
    rng = random.Random(0)
    made = [
        {
            "text": "".join(rng.choices("abcdefghijklmnop", k=30)),
            "label": rng.choice(LABELS) if n < 24 else "",
        }
        for n in range(27)
    ]
    return [{"id": f"r{n}"} | row for n, row in enumerate(made)] if request.param == "with ids" else made


class Runs:
    def __init__(self, store):
        self.store, self.asked = store, []

    def __call__(self, rows, names, **options):
        def agent(name):
            return Agent(lambda messages: self.asked.append(name) or "Answer: bug", name=name)

        self.asked, self.router = (
            [],
            Router([*map(agent, names)], store=self.store, store_text=True, concurrency=1),
        )
        return batch.run(self.router, rows, **{"choices": LABELS} | options)

    def figures(self):
        [scope] = self.router.status().scopes
        return scope.decisions, scope.activity.decisions, scope.outcomes, scope.awaiting_review

    def truth(self, row):
        return self.router._store.find("id", row["decision"])[0].grades.truth


@pytest.fixture
def run(tmp_path):
    return Runs(tmp_path / "s.db")


def test_each_row_counts_once_however_the_pool_changes(run, rows):
    for names, paid in [("ab", "ab"), ("abc", "c"), ("ab", ""), ("ab", "")]:
        done = run(rows, names)
        assert sorted(run.asked) == sorted(paid * 27)
        assert (run.figures(), counts(run.router, "choice")["a"]) == ((27, 27, 24, 3), 24)
    assert {decision.id for decision in run.router.review(10)} == {row["decision"] for row in done[24:]}


@pytest.mark.parametrize("change", [{}, {"instructions": "Be careful."}, {"choices": [*LABELS, "other"]}])
def test_a_second_pass_scores_as_a_first_one_would(run, rows, change):
    run(rows, "ab")
    second, first = run(rows, "abc", **change), Runs(":memory:")(rows, "abc", **change)
    assert [row["probability"] for row in second[:8]] == [row["probability"] for row in first[:8]]
    assert run.figures() == (27, 27, 24, 3)


def test_another_pool_keeps_the_trust_of_the_first_and_sees_no_rows_own_truth(run, rows):
    run(rows, "a")
    done = run(rows, "b", instructions="Be careful.")
    assert counts(run.router, "choice") == {"a": 24, "b": 24}
    assert sum(row["prediction"] == row["label"] for row in done) < 16


def test_a_key_means_the_latest_decision_and_an_older_id_still_teaches(run, rows):
    old, new = run(rows, "a"), run(rows, "ab")
    assert run.router.feedback(key=run.router.decision(new[-1]["decision"]).key, correct=False) == 1
    assert run.router.feedback(old[-2]["decision"], truth="refund") == 1
    again = run(rows, "ab")
    assert (again[-2]["prediction"], again[-2]["probability"]) == ("refund", 1)
    assert run.figures() == (27, 27, 26, 1)


def test_a_reviewed_row_is_not_asked_again(run, rows):
    reviewed = run(rows, "a")[-1]
    run.router.feedback(reviewed["decision"], truth="refund")
    assert run(rows, "ab")[-1]["prediction"] == "refund"
    assert (len(run.asked), run.figures()) == (26, (27, 27, 25, 2))


@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_correction_stands_until_the_file_says_something_new(run, rows, names):
    rows[0]["label"] = "billing"
    first = run(rows, "a")[0]
    run.router.feedback(first["decision"], truth="refund", replace=True)
    done = run(rows, names)
    assert (done[0]["prediction"], run.truth(done[0])) == ("refund", "refund")
    for label in ("bug", "billing"):
        rows[0]["label"] = label
        assert run.truth(run(rows, names)[0]) == label
    assert run.figures() == (27, 27, 24, 3)
