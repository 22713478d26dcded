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


def test_a_review_holds_under_other_labels_if_its_own_is_among_them(run, rows):
    reviewed = run(rows, "a")[-1]
    run.router.feedback(reviewed["decision"], truth="refund")
    done = run(rows, "a", choices=[*LABELS, "other"])
    assert (done[-1]["prediction"], done[-1]["probability"], run.figures()) == ("refund", 1, (27, 27, 25, 2))
    assert run(rows[24:], "a", choices=["billing", "bug"])[-1]["probability"] < 1


def test_an_answer_that_was_turned_down_is_not_predicted_again(run, rows):
    first = run(rows[24:], "a")[-1]
    run.router.feedback(first["decision"], correct=False)
    for _ in range(2):
        again = run(rows[24:], "abcd")[-1]
        assert (again["prediction"], again["prediction_note"]) == (None, "reviewed: it is not bug")


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize("labels", [[], ["bug", "refund"]], ids=["as it was", "after mending"])
def test_an_emptied_truth_is_taken_back(run, rows, names, labels):
    for label in [rows[0]["label"], *labels]:
        rows[0]["label"] = label
        run(rows, "a")
    rows[0]["label"] = ""
    assert run(rows, names)[0]["probability"] < 1
    assert ("a" in run.asked, run.figures()) == (False, (27, 27, 23, 4))


def test_a_copy_without_the_labels_takes_nothing_back(run, rows):
    run(rows, "a")
    done = run([row | {"label": ""} for row in rows], "a")
    assert (done[0]["prediction"], run.figures()) == (rows[0]["label"], (27, 27, 24, 3))


def test_a_row_in_other_words_counts_once_and_does_not_see_its_own_truth(run, rows):
    run(rows, "ab")
    for question in ("Ticket: {text}", "{text}"):
        second, first = run(rows, "ab", question=question), Runs(":memory:")(rows, "ab", question=question)
        assert [row["probability"] for row in second[:8]] == [row["probability"] for row in first[:8]]
        assert run.figures() == (27, 27, 24, 3)


def test_an_answer_that_is_used_again_is_no_call(run, rows):
    for names in ("a", "ab", "abc"):
        run(rows, names)
    [scope] = run.router.status().scopes
    assert {agent.agent: agent.asked for agent in scope.activity.agents} == dict.fromkeys("abc", 27)
