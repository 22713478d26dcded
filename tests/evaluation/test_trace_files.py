import csv
import json

import pytest

from margin_agents.errors import InputError
from margin_agents.evaluation import read_trace, write_trace
from margin_agents.evaluation.trace import Entry, Trace

HEADER = "task,agent,confidence,correct\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "trace"
        path.write_text(content if isinstance(content, str) else "\n".join(map(json.dumps, content)), "utf-8")
        return read_trace(path)

    return read


def with_confidences(*cells):
    return HEADER + "".join(f'{task},a,"{cell}",1\n' for task, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0.85", "1", "0", ".5"], [0.85, 1, 0, 0.5]),
        (["85", "100", "0", "1", "99.5"], [0.85, 1, 0, 0.01, 0.995]),
        (["85%", "0.5 %", "0.85"], [0.85, 0.005, 0.85]),
        (["85", "0.5%", ""], [0.85, 0.005, 0.5]),
        (["0,85", "8.5E-01", "N/A"], [0.85, 0.85, 0.5]),
    ],
)
def test_confidences(read, cells, expected):
    assert read(with_confidences(*cells)).confidence.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            with_confidences("0.9", "85"),
            "line 3: the confidence 85 looks like a percentage, but 0.9 on line 2",
        ),
        (HEADER + "1,a,1,1\n1,b,85,1\n", "line 3: .* but 1 on line 2"),
        (with_confidences("7", "9"), "line 3: .*rating"),
        (with_confidences("0.9", "150"), "line 3: .*above 100%"),
        (with_confidences("-0.1"), "line 2: confidence is '-0.1'"),
        (with_confidences("high"), "line 2: confidence is 'high'"),
        (with_confidences("1e999"), "line 2: confidence is"),
        (with_confidences(""), "states no confidence"),
        (HEADER + "1,a,0.5,maybe\n", "line 2: correct is 'maybe'"),
        (HEADER + "1,a,0.5,2\n", "line 2: correct is '2'"),
        (HEADER + "1,a,0.5,\n", "line 2: nothing says whether"),
        (HEADER + "1,,0.5,1\n", "line 2: no agent"),
        (HEADER + "1,a,0.5,1\n1,a,0.6,0\n", "line 3: a second answer"),
        (HEADER + "1,GPT,0.5,1\n2,gpt,0.6,0\n", "'GPT' and the agent 'gpt'"),
        (HEADER, "no rows"),
        ("task,agent,correct\n1,a,1\n", "confidence"),
        ("task,agent,confidence,correct,group\n1,a,1,1,law\n1,b,1,1,\n", "only some rows"),
        ('task,agent,confidence,correct,cost\n1,a,1,1,"1,250"\n', "line 2: the comma"),
        ([{"task": 1, "agent": "a", "confidence": True, "correct": True}], "line 1: confidence is True"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_outcomes(read):
    cells = ["TRUE", "1", "yes", "1.0", "False", "0", "No", "0.25", "50%", "unknown"]
    trace = read(HEADER + "".join(f"{task},a,0.5,{cell}\n" for task, cell in enumerate(cells)))
    assert [entry.correct for entry in trace.rows] == [1, 1, 1, 1, 0, 0, 0, 0.25, 0.5, None]


def test_a_spreadsheet_from_another_country(read):
    trace = read(
        "\ufeffMy evaluation;;;\r\n\r\nTask ID;Model;Confidence (%);Correct;Cost\r\n"
        "q1;b;72,5;YES;0,002\r\n;;;\r\nq1;a;90;no;\r\n"
    )
    assert trace.rows == [Entry("q1", "a", 0.9, 0), Entry("q1", "b", 0.725, 1, cost=0.002)]


def test_null_answers_agree_with_nothing_and_numbers_with_their_text(read):
    answers = [None, None, float("nan"), 42, "42", 42.0, 0, "0"]
    rows = [
        {"task": 1, "agent": f"a{n}", "answer": one, "confidence": 1, "correct": 0}
        for n, one in enumerate(answers)
    ]
    assert [vote.group for vote in read(rows).votes[0]] == [0, 1, 2, 3, 3, 3, 4, 4]


def test_rows_come_in_any_order_and_task_names_may_restart_in_each_group(read):
    trace = read("task,agent,confidence,correct,group\n1,a,1,1,x\n1,a,1,0,y\n1,b,1,1,x\n")
    assert [[(one.group, one.agent) for one in task] for task in trace.tasks] == [
        [("x", "a"), ("x", "b")],
        [("y", "a")],
    ]


AWKWARD = Trace(
    "awkward",
    [
        [
            Entry("=1+1", "'=quoted", 0.5, None, "-3", "@group", "unstated"),
            Entry("=1+1", '=HYPERLINK("x")', 0.25, 0.5, 'a,\n"é"', "@group", "consistency", "v1", 1e-05),
        ]
    ],
)


@pytest.mark.parametrize("name", ["t.jsonl", "t.jsonl.gz", "t.csv", "t.CSV.gz"])
def test_what_is_written_reads_back(tmp_path, name):
    write_trace(AWKWARD, tmp_path / name)
    assert read_trace(tmp_path / name).rows == AWKWARD.rows


def test_no_cell_is_a_formula(tmp_path):
    write_trace(AWKWARD, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=1+1" in cells
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-3"}  # a number is no formula


def test_a_column_of_truths_is_not_taken_for_the_agents_answers(tmp_path):
    def read(header, *cells):
        rows = [f"{task},{agent},0.9,{one}" for task in "12" for agent, one in zip("ab", cells, strict=True)]
        (path := tmp_path / "trace.csv").write_text("\n".join([f"task,agent,confidence,{header}", *rows]))
        return [entry.answer for entry in read_trace(path).tasks[0]]

    assert read("correct,answer,prediction", "1,x,x", "0,x,y") == ["x", "y"]
    with pytest.raises(InputError, match="looks like the truth"):
        read("correct,answer", "1,x", "0,x")
    with pytest.raises(InputError, match="answer and prediction"):
        read("correct,answer,prediction", "1,x,p", "0,y,q")
    with pytest.raises(InputError, match="outcome, grade"):
        read("outcome,grade", "1,0", "0,1")


@pytest.mark.parametrize("name", ["trace.csv", "trace.jsonl", "trace.xlsx"])
def test_the_answer_null_survives_a_file(tmp_path, name):
    answers = ["null", "'null", None]
    write_trace(
        Trace("t", [[Entry("t", str(n), 0.5, 1, one) for n, one in enumerate(answers)]]), tmp_path / name
    )
    assert [entry.answer for entry in read_trace(tmp_path / name).rows] == answers
