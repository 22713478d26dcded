import json
import re

import pytest

from margin_agents.batch.arithmetic import MAX_PER_LEVEL, arithmetic_tasks
from margin_agents.batch.files import read_tasks
from margin_agents.batch.task import Question
from margin_agents.errors import InputError

CODE_ROW = {"task_id": 1, "prompt": "Write double(n).", "test_list": ["assert double(2) == 4"]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "quiz.txt"
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        path.write_text(text, encoding="utf-8")
        return read_tasks(path, **options)

    return read


def test_ids_and_groups_default_to_the_files_name(read):
    file = read("My quiz\nProblem;Target;Subject;ID\nTwice 4?;8;;\n\nHalf of 5?;2,5;halves;h1\n")
    assert file.tasks == [
        Question("quiz/1", "quiz", "Twice 4?", "8"),
        Question("h1", "halves", "Half of 5?", "2.5"),
    ]


@pytest.mark.parametrize(
    ("answers", "kind", "truths"),
    [
        (["3 boxes of 700 are <<3*700=2100>>2100.\n#### 2,100", 0], "number", ["2100", "0"]),
        (["$1,200.50", "-3/4"], "number", ["1200.5", "-0.75"]),
        (["B", "(D)"], "choice", ["B", "D"]),
        ([r"So it is $\boxed{\frac{x}{2}}$.", "7"], "math", [r"\frac{x}{2}", "7"]),
        ([{"b": 1, "a": 2}], "json", ['{"a": 2, "b": 1}']),
        (["Accra", "1957"], "text", ["Accra", "1957"]),
        (["007"], "text", ["007"]),
        (["3.11.7"], "text", ["3.11.7"]),
        (["1/2/2024"], "text", ["1/2/2024"]),
        ([True, False], "text", ["True", "False"]),
    ],
)
def test_the_answers_tell_the_kind(read, answers, kind, truths):
    file = read([{"question": "Well?", "answer": answer} for answer in answers])
    assert (file.kind.name, [task.truth for task in file.tasks]) == (kind, truths)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("question,answer\n", {}, "holds no tasks"),
        ("question,answer\nOne?,1\nTwo?,\n", {}, "line 3: no answer"),
        ("question,answer\nOne?,1\nTwo?,many\n", {"kind": "number"}, "line 3: 'many' is not one number"),
        ("question,answer\nOne?,maybe\n", {"choices": ["yes", "no"]}, "line 2: 'maybe' is not one of"),
        ("question;answer\nOne?;1,250\n", {}, "line 2: 1,250 could have thousands or decimals"),
        ("id,question,answer\na,One?,1\na,Two?,2\n", {}, "line 3: the id 'a' is also on line 2"),
        ("question,answer\nOne?,1\n", {"kind": "open"}, "can't be graded"),
        ([{"question": " ", "answer": 1}], {}, "line 1: the question must be text"),
        ([{"question": "One?", "answer": ["1", "one"]}], {}, "line 1: the answer is a list"),
        ([CODE_ROW, {"question": "One?", "answer": 1}], {}, "line 2: this is no code task"),
        ([CODE_ROW], {"kind": "text"}, "holds code tasks"),
    ],
)
def test_a_bad_file_is_explained(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_one_word_among_numbers_is_pointed_out(read):
    content = "question,answer\nOne?,1\nTwo?,#N/A\nThree?,3\n"
    assert "line 3" in read(content).warning
    assert not read(content, kind="text").warning


def test_made_tasks_are_distinct_and_their_answers_are_right():
    tasks = list(arithmetic_tasks(MAX_PER_LEVEL))
    assert len({task.prompt for task in tasks}) == 3 * MAX_PER_LEVEL
    for task in tasks:
        a, b, *c = map(int, re.findall(r"\d+", task.prompt))
        expected = a * b - sum(c) if "*" in task.prompt else a + b if "+" in task.prompt else a - b
        assert int(task.truth) == expected
