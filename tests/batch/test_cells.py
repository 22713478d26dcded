"""Each cell is read as a person sees it, or the run stops and names it."""

import csv
import datetime

import openpyxl
import pytest

from margin_agents import Agent, Router, batch
from margin_agents.batch.files import read_tasks
from margin_agents.batch.outcomes import read_feedback
from margin_agents.errors import InputError
from margin_agents.router import store_of

LABELS = {"choices": ["cat", "dog"]}


@pytest.fixture
def column(tmp_path):
    """Read a CSV file with these truths, and give each task's accepted answers."""

    def read(cells, header="answer", **options):
        with (path := tmp_path / "quiz.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("question", header), *((f"Q{n}?", c) for n, c in enumerate(cells))])
        tasks = read_tasks(path, **options).tasks
        return [task.truth and " or ".join((task.truth, *task.also_right)) for task in tasks]

    return read


@pytest.fixture
def workbook(tmp_path):
    def read(rows, merged=(), formats=(), **options):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        for cell, number_format in dict(formats).items():
            book.active[cell].number_format = number_format
        book.save(tmp_path / "quiz.xlsx")
        return read_tasks(tmp_path / "quiz.xlsx", **options)

    return read


@pytest.mark.parametrize(
    ("cells", "options", "truths"),
    [
        (["cat", "#N/A", "\\N", "<NA>", "[NULL]"], {}, ["cat", None, None, None, None]),
        (["cat", "NULL", "nan", "-", "-1", "#NV"], LABELS, ["cat", None, None, None, None, None]),
        (["NA", "EU", "N/A"], {"choices": ["NA", "EU"]}, ["NA", "EU", None]),
        (["4", "NA", "-1"], {"kind": "number"}, ["4", None, "-1"]),
        (["None", "NaN"], {"kind": "text"}, ["None", "NaN"]),
        (["Na", "none", "#tag", "\\n"], {}, ["Na", "none", "#tag", "\\n"]),
        (["-1", "-1"], {}, [None, None]),
        (["-1.0", "-1.0"], {"kind": "number"}, [None, None]),
        (["-1", "-1"], {"choices": ["-1", "1"]}, ["-1", "-1"]),
        (["-1", "42", "7"], {}, ["-1", "42", "7"]),
        (["-1", "-2", "0"], {"header": "label"}, ["-1", "-2", "0"]),
        (
            ["['a b', 'c']", '["d"]', "['e' \"f's\"]", 'c("g", "h")', "[]", "i"],
            {"header": "answers"},
            ["a b or c", "d", "e or f's", "g or h", None, "i"],
        ),
        (["{'text': array(['a', 'b'], dtype=object), 'answer_start': array([1, 2])}"], {}, ["a or b"]),
        (["['cat']", "dog"], {"header": "label", **LABELS}, ["cat", "dog"]),
        (["[3, 4]"], {"kind": "number"}, ["3 or 4"]),
        (["['a', 'b']"], {"kind": "text"}, ["['a', 'b']"]),
        (["[0, 1]", "Lima"], {}, ["[0, 1]", "Lima"]),
        (["01002", "60614", ""], {}, ["01002", "60614", None]),
        (['="02139"', "'01002"], {}, ["02139", "01002"]),
        (["+4930123456"], {}, ["+4930123456"]),
        (["042", "360"], {"kind": "number"}, ["42", "360"]),
        (["1957", "2001", ""], {}, ["1957", "2001", None]),
    ],
)
def test_truths_are_read_as_they_are_meant(column, cells, options, truths):
    assert column(cells, **options) == truths


@pytest.mark.parametrize(
    ("cells", "header", "message"),
    [
        *((["cat", mark], "answer", "line 3: .* or a mark") for mark in ("NULL", "(blank)", "#WERT!", "?")),
        (["0", "-1", "2"], "label", "line 3: -1 under label could be an answer, or a mark"),
        (["0", "1", "0", "1", "-100"], "answer", "line 6: -100"),
        (["Lima", "['a', 'b']"], "answer", "line 3: .* looks like a list.*name the column answers"),
        (["[a, b]", "{c}"], "answer", "line 2: .* looks like a list"),
        (["a", "b; c"], "answers", "line 3: .* looks like a list.*write it like"),
        (["['a' 'b' ... 'z']"], "answers", "line 2: .* looks like a list"),
        (["12", "(3)"], "answer", "line 3: .* could be negative"),
        (["360", "042"], "answer", "line 3: 042 could be a number, or a code"),
        (["60614", "94110", ""], "answer", "line 2: 60614 could be a number, or a code"),
    ],
)
def test_a_truth_in_doubt_is_named(column, cells, header, message):
    with pytest.raises(InputError, match=message):
        column(cells, header)


def test_a_row_with_a_mark_is_predicted_and_keeps_it():
    router = Router([Agent(lambda messages: "Answer: 02139", name="a")])
    rows = [{"question": "A?", "answer": "01002"}, {"question": "B?", "answer": "#N/A"}]
    last = batch.run(router, rows)[1]
    assert (last["answer"], last["prediction"], router.status().scopes[0].outcomes) == ("#N/A", "02139", 1)


def test_a_withheld_number_is_no_option():
    rows = [{"question": "A?", "choices": choices, "label": -1} for choices in (["-1", "2"], ["x", "y"])]
    router = Router([Agent(lambda messages: "Answer: A", name="a")])
    assert [row["prediction"] for row in batch.run(router, rows)] == ["A", "A"]
    assert router.status().scopes[0].outcomes == 0


def test_a_null_is_not_asked_and_an_error_stops(workbook):
    rows = [["passage", "question"], ["\\N", "Who?"]]
    assert workbook(rows).tasks[0].prompt == "Who?"
    with pytest.raises(InputError, match="line 3: passage is the spreadsheet's error #N/A"):
        workbook([*rows, ["#N/A", "What?"]])


def test_merged_cells_count_in_each_of_their_rows(workbook):
    rows = [
        ["Our quiz"],
        ["passage", "question", "Options", None, "answer"],
        [None, None, "A", "B", None],
        ["Bo has a cat.", "Who?", "Bo", "Al", "A"],
        [None, "What?", "cat", "dog", None],
        [],
        [None, "Else?", "x", "y", None],
    ]
    file = workbook(rows, ["A1:E1", "A2:A3", "B2:B3", "C2:D2", "E2:E3", "A4:A6", "E4:E5"])
    assert [(task.prompt, task.truth) for task in file.tasks] == [
        ("Bo has a cat.\n\nWho?\nA. Bo\nB. Al", "A"),
        ("Bo has a cat.\n\nWhat?\nA. cat\nB. dog", "A"),
        ("Else?\nA. x\nB. y", None),
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("A2:B2", "A2:B2 cover the column 'answer'"), ("A2:A3", "one task on several rows")],
)
def test_merged_cells_that_are_no_task_are_named(workbook, cells, message):
    with pytest.raises(InputError, match=message):
        workbook([["question", "answer"], ["Who?", "Al"], ["What?", "Alan"]], [cells])


@pytest.mark.parametrize(
    ("value", "number_format", "truths"),
    [
        (0.4, "0.0%_);(0.0%)", ["40"]),
        (40, "0\\%", ["40"]),
        (1 / 3, "0.0%", ["33.3333333333", "33.3"]),
        (-1200, "#,##0_);(#,##0)", ["-1200"]),
        (-5, "0;[Red]0", ["-5"]),
        (2139, "00000", ["02139"]),
        (datetime.date(2026, 3, 1), "mmmm yyyy", ["2026-03-01", "March 2026"]),
    ],
)
def test_what_a_cell_stores_and_what_it_shows_are_both_right(workbook, value, number_format, truths):
    [task] = workbook([["question", "answer"], ["Well?", value]], formats={"B2": number_format}).tasks
    assert [task.truth, *task.also_right] == truths


def test_models_see_a_format_and_the_output_keeps_the_number(workbook):
    file = workbook([["price"], [1200.5]], formats={"A2": '"$"#,##0.00'}, question="Is {price} dear?")
    assert (file.tasks[0].prompt, file.rows[0].source) == ("Is $1,200.50 dear?", {"price": 1200.5})


@pytest.mark.parametrize(
    ("cell", "options", "truth"),
    [
        ("#N/A", {}, None),
        ("NULL", LABELS, None),
        ("-1", LABELS, None),
        ("['dog', 'cat']", {}, "cat"),
        ("NULL", {}, InputError),
        ("dog; cat", {}, InputError),
    ],
)
def test_feedback_reads_cells_by_the_same_rules(tmp_path, cell, options, truth):
    router = Router([Agent(lambda messages: "Answer: cat", name="a")])
    first, second = (router.ask("Which?", **options).id for _ in range(2))
    (path := tmp_path / "checked.csv").write_text(f'decision,answers\n{first},dog\n{second},"{cell}"\n')
    if truth is InputError:
        with pytest.raises(InputError, match="line 3"):
            read_feedback(path, store_of(router), None, None, {})
    else:
        requests, _ = read_feedback(path, store_of(router), None, None, {})
        assert [lesson.feedback.truth for lesson in requests] == ["dog", truth][: 1 + bool(truth)]
