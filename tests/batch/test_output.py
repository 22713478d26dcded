"""A cell that differs from what we last wrote is the person's. It is kept, or the run stops and names it."""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from filelock import FileLock
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.comments import Comment

from margin_agents import Agent, InputError, MarginError, Router
from margin_agents._util.tables import spelled, write_rows
from margin_agents.batch.files import read_table, read_tasks
from margin_agents.batch.loop import run_tasks
from margin_agents.batch.outcomes import read_feedback
from margin_agents.batch.output import locked_output
from margin_agents.batch.predictions import Predictions
from margin_agents.feedback.teaching import teach

LABELS = ["bug", "billing", "other"]


class Desk:
    """Someone's input, output and pool. No model answers the last row."""

    def __init__(self, folder, ending="csv", answer="bug", ids=True, **options):
        self.source, self.out = Path(folder, "in.csv"), Path(folder, f"out.{ending}")
        self.answers, self.options = [answer], options or {"choices": LABELS}
        self.meanwhile, self.calls = lambda: None, 0
        self.change_store()
        rows = [{"id": f"00{n}", "text": f"ticket {n}", "label": "", "memo": "m" * (n % 2)} for n in range(4)]
        save(self.source, [dict(list(row.items())[not ids :]) for row in rows])

    def change_store(self):
        self.store = Path(tempfile.mkdtemp(dir=self.out.parent), "margin.db")

    def _agent(self, number, answer):
        def reply(messages):
            self.calls += 1
            self.meanwhile()
            return "" if "ticket 3" in str(messages) else f"Answer: {answer}\nConfidence: {60 + 9 * number}%"

        return Agent(reply, name=str(number))

    @property
    def router(self):
        return Router([self._agent(*agent) for agent in enumerate(self.answers)], store=self.store)

    def run(self, limit=None):
        router, file = self.router, read_tasks(self.source, **self.options)
        file = replace(file, tasks=file.tasks[:limit])
        predictions = Predictions(router, file)
        with locked_output(self.out, self.source, predictions, router._store) as output:
            list(predictions.gathered(run_tasks(router, file)))
            predictions.vote_anew()
            return output.write()

    def teach(self, **options):
        store = self.router._store
        return teach(store, read_feedback(self.out, store, None, None, options)[0], {})

    def row(self, number):
        return next(row for row in load(self.out) if row["text"] == f"ticket {number}")

    def type(self, number, path=None, **cells):
        rows = load(path or self.out)
        next(row for row in rows if row["text"] == f"ticket {number}").update(cells)
        save(path or self.out, rows)

    def grade(self, number):
        return self.router.decision(self.row(number)["decision"]).responses[0].grade


def load(path):
    return [{key: spelled(cell) for key, cell in row.source.items()} for row in read_table(path).rows]


def save(path, rows):
    write_rows(path, list(dict.fromkeys(header for row in rows for header in row)), rows)


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.run()
    return desk


EDITS = st.tuples(
    st.just("type"),
    st.integers(0, 3),
    st.sampled_from(["label", "prediction", "memo", "mine", "probability", "prediction_note"]),
    st.sampled_from(LABELS),
)
OTHER_STEPS = ["run", "run", "teach", "sort", "new model", "new store", "edit input", "sort input", "review"]


@pytest.mark.slow
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    st.lists(EDITS | st.tuples(st.sampled_from(OTHER_STEPS)), min_size=6, max_size=14),
    st.sampled_from(["csv", "jsonl", "xlsx"]),
    st.booleans(),
)
def test_no_sequence_of_edits_runs_and_feedback_loses_a_typed_cell(steps, ending, ids):
    with tempfile.TemporaryDirectory() as folder:
        desk, typed = Desk(folder, ending, ids=ids), {}
        desk.run()
        for number, (step, *edit) in enumerate([*steps, ("run",), ("new model",), ("run",)]):
            if step == "type":
                row, column, text = edit
                if desk.row(row).get(column) != text:
                    # Typing back what we wrote is no change.
                    text = text if (row, column) not in typed else f"{text} {number}"
                    desk.type(row, **{column: text})
                    typed[row, column] = text
            elif step == "run":
                assert desk.run() == len(typed)
            elif step == "teach":
                with contextlib.suppress(MarginError):
                    desk.teach(replace=True)
            elif step == "review":
                with contextlib.suppress(MarginError):
                    desk.router.feedback(desk.row(0)["decision"], truth="other", replace=True)
            elif step.startswith("sort"):
                path = desk.source if "input" in step else desk.out
                save(path, load(path)[::-1])
            elif step == "new model":
                desk.answers.append(LABELS[number % 3])
            elif step == "new store":
                desk.change_store()
            else:
                desk.type(1, desk.source, priority=str(number))
            assert {(row, column): desk.row(row)[column] for row, column in typed} == typed


def test_what_is_typed_during_a_run_is_kept(desk):
    desk.meanwhile = lambda: desk.type(1, label="billing")
    assert (desk.run(), desk.row(1)["label"]) == (1, "billing")


def test_a_file_that_is_saved_while_we_write_is_left_alone(desk, monkeypatch):
    def late(*arguments):
        desk.type(1, label="billing")
        write_rows(*arguments)

    monkeypatch.setattr("margin_agents.batch.output.write_rows", late)
    with pytest.raises(InputError, match="saved just now"):
        desk.run()
    assert desk.row(1)["label"] == "billing"


def test_a_typed_prediction_never_stands_beside_our_probability(desk):
    desk.type(0, prediction="billing")
    desk.run()
    assert (desk.row(0)["probability"], desk.row(0)["prediction_note"]) == ("", "kept: the pool says bug")
    assert desk.teach() == 1
    desk.run()
    assert (desk.row(0)["probability"], desk.row(0)["prediction_note"]) == ("1", "")


def test_emptying_a_typed_prediction_hands_it_back_and_emptying_ours_lasts(desk):
    desk.type(0, prediction="billing")
    desk.run()
    desk.type(0, prediction="")
    desk.type(1, prediction="", memo="")
    desk.run()
    desk.run()
    assert [desk.row(0)["prediction"], desk.row(1)["prediction"], desk.row(1)["memo"]] == ["bug", "", ""]


def test_a_review_outlasts_a_new_model_and_a_new_store_but_not_a_new_question(desk):
    desk.router.feedback(desk.row(0)["decision"], truth="other")
    desk.answers.append("billing")
    for _ in range(3):
        desk.run()
        assert (desk.row(0)["prediction"], desk.row(0)["probability"]) == ("other", "1")
        desk.change_store()
    desk.type(0, desk.source, text="ticket 9")
    desk.run()
    assert desk.row(9)["prediction"] == "billing"


def test_the_inputs_changes_arrive_where_nobody_typed(desk):
    desk.type(1, desk.source, memo="new")
    save(desk.source, load(desk.source)[1:])
    assert (desk.run(), [row["memo"] for row in load(desk.out)]) == (0, ["new", "", "m"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda desk: desk.type(1, desk.source, memo="theirs"),
            "line 3: memo is 'mine' here, and 'theirs' in",
        ),
        (lambda desk: save(desk.source, load(desk.source)[2:]), "line 3: .* 'mine' under memo would be lost"),
        (lambda desk: desk.type(2, prediction_checksum="hm"), "line 4: 'hm' under prediction_checksum"),
        (
            lambda desk: desk.out.write_bytes(b"Checked in May\n" + desk.out.read_bytes()[3:]),
            "line 1: .* lost",
        ),
    ],
)
def test_what_cannot_be_kept_stops_the_run_before_any_call(desk, change, message):
    desk.type(1, memo="mine")
    change(desk)
    before, calls = desk.out.read_bytes(), desk.calls
    with pytest.raises(InputError, match=message):
        desk.run()
    assert (desk.out.read_bytes(), desk.calls) == (before, calls)


@pytest.mark.parametrize(
    "change",
    [
        lambda book: book.create_sheet("Mine").append(["totals"]),
        lambda book: setattr(book.active["B2"], "comment", Comment("Ask Billing", "me")),
        lambda book: setattr(book.active["D2"], "value", "=1+1"),
    ],
)
def test_what_a_workbook_holds_beside_its_cells_stops_the_run(tmp_path, change):
    desk = Desk(tmp_path, "xlsx")
    desk.run()
    change(book := openpyxl.load_workbook(desk.out))
    book.save(desk.out)
    with pytest.raises(InputError, match="would be lost"):
        desk.run()


def test_notes_stay_with_their_rows_among_equal_questions(tmp_path):
    desk = Desk(tmp_path)
    save(desk.source, [{"text": "ticket 0", "customer": name} for name in "ab"])
    desk.run()
    desk.type(0, mine="about a")
    save(desk.source, load(desk.source)[::-1])
    desk.run()
    assert [(row["customer"], row["mine"]) for row in load(desk.out)] == [("b", ""), ("a", "about a")]


def test_a_second_run_at_once_is_refused_and_no_lock_is_left(desk):
    assert not list(desk.out.parent.glob(".*"))
    with FileLock(desk.out.with_name(".out.csv.lock")), pytest.raises(InputError, match="Another run"):
        desk.run()


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize(("answer", "respelt"), [("00731", "731"), ("2026-03-01", "3/1/2026")])
def test_a_spreadsheets_respelling_is_no_correction(tmp_path, answer, respelt, has_checksum):
    desk = Desk(tmp_path, answer=answer, kind="text")
    desk.run()
    rows = load(desk.out)
    for row in rows[:3]:
        row.update(id=str(int(row["id"])), prediction=respelt, probability=f"{float(row['probability']):.0%}")
        row["prediction_checksum"] *= has_checksum
    rows[1]["prediction"], rows[2]["label"] = "12045", respelt
    save(desk.out, [{header.title(): cell for header, cell in row.items()} for row in rows])
    assert desk.teach() == 2
    desk.run()
    assert (desk.row(1)["prediction"], desk.row(2)["label"]) == ("12045", respelt)
    assert [desk.grade(number) for number in range(3)] == [None, 0, 1]
    assert (desk.row(0)["id"], desk.row(0)["prediction"]) == ("000", answer)


@pytest.mark.parametrize("probability", ["1", "0.5", ""])
def test_a_correction_is_learned_whatever_became_of_its_probability(desk, probability):
    desk.type(0, prediction="billing", probability=probability)
    assert (desk.teach(), desk.grade(0)) == (1, 0)


def test_a_label_and_a_corrected_prediction_must_agree(desk):
    desk.type(0, prediction="billing", label="other")
    with pytest.raises(InputError, match="line 2: label and the corrected prediction differ"):
        desk.teach()
    desk.type(0, label="Billing")
    assert desk.teach() == 1


def test_an_output_without_checksums_is_compared_with_the_store(desk):
    desk.type(0, prediction="billing", memo="mine")
    save(desk.out, [dict(list(row.items())[:-1]) for row in load(desk.out)])
    store = desk.store
    desk.change_store()
    with pytest.raises(InputError, match="the store lacks its decision"):
        desk.run()
    desk.store = store
    assert (desk.run(), desk.row(0)["prediction"], desk.row(0)["memo"]) == (2, "billing", "mine")


def test_rows_beyond_a_limit_keep_their_predictions(tmp_path):
    desk = Desk(tmp_path)
    desk.type(1, desk.source, label="billing")
    desk.run()
    before = [desk.row(1), desk.row(2)]
    desk.run(limit=1)
    assert [desk.row(1), desk.row(2)] == before
    assert (desk.row(1)["prediction"], desk.row(3)["prediction_note"]) == ("bug", "not asked")


def test_repeats_among_the_labelled_rows_are_named(tmp_path):
    save(tmp_path / "in.csv", [{"text": text, "label": "bug"} for text in "abaa"])
    assert read_tasks(tmp_path / "in.csv", choices=LABELS).notes[-1].endswith("the pool's score: 2.")


def test_an_earlier_review_is_not_passed_off_as_the_pools_answer(desk):
    desk.type(0, prediction="billing")
    desk.teach()
    desk.type(0, prediction="other")
    desk.run()
    assert desk.row(0)["prediction_note"] == "kept: the pool was told billing"
