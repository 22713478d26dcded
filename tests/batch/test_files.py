import json

import pytest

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
        Question("h1", "halves", "Half of 5?", "2.5", is_key=True),
    ]


@pytest.mark.parametrize(
    ("answers", "kind", "truths"),
    [
        (["3 boxes of 700 are <<3*700=2100>>2100.\n#### 2,100", 0], "number", ["2100", "0"]),
        (["$1,200.50", "-3/4"], "number", ["1200.5", "-0.75"]),
        (["₹1,23,456", "1 1/2", "(€1.50)", "40 %"], "number", ["123456", "1.5", "-1.5", "40"]),
        (["4k", "8k"], "text", ["4k", "8k"]),
        (["01/02", "1/2"], "text", ["01/02", "1/2"]),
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
        ("question,answer\nOne?,1\nTwo?,many\n", {"kind": "number"}, "line 3: 'many' is not one number"),
        ("question,answer\nOne?,maybe\n", {"choices": ["yes", "no"]}, "line 2: 'maybe' is not one of"),
        ("question;answer\nOne?;1,250\n", {}, "line 2: 1,250 could have thousands or decimals"),
        ("id,question,answer\na,One?,1\na,Two?,2\n", {}, "line 3: the id 'a' is also on line 2"),
        ("question,answer\nOne?,1\n", {"kind": "open"}, "can't be graded"),
        ([{"question": " ", "answer": 1}, {"question": "Two?"}], {}, "line 1: the question must be text"),
        ([{"question": "One?", "label": ["1", "one"]}], {}, "line 1: the answer is a list"),
        ("question,answer,target\nOne?,2,1\n", {}, "'answer' and 'target' could be the truth.*--answer"),
        (
            "story_so_far,question\nAnn had two hens and then she got three more.,How many?\n",
            {},
            "{story_so_far}",
        ),
        ("instruction,input,output\nTranslate,Hund,dog\n", {}, r"'\{instruction\}\\n\\n\{input\}'"),
        ("subject,text\nLate,It has not come\nBroken,It is in pieces\n", {}, "'subject' beside 'text'"),
        ("question,sum,answer\nSolve,2+3,5\nSolve,4+4,8\n", {}, "same question.*{sum}"),
        ('text\tlabel\n"good\t1\nbad\t0\n12"\t1\n', {}, "line 2: broken quoting"),
        (
            "text,total\nA bill,5\n",
            {"schema": {"properties": {"total": {}}}},
            "'total' .* field of the schema",
        ),
        ("betreff,inhalt\nHallo,Wo ist es?\n", {}, "It has: betreff, inhalt.*--question"),
        ("text,team\nLate,post\n", {"choices": ["post", "sales"]}, "--answer team"),
        ("text,label\nLate,post\n", {"question": "{txt}"}, "names 'txt', but .* only: text, label"),
        ("text,label\nLate,post\n", {"question": "{text} {label}"}, "shows the models the truth"),
        ("question,A,B,answer\nOne?,2,1,1\n", {}, "text or its number"),
        ("question,A,B,answer\nOne?,x,y,C\n", {}, "line 2: 'C' is none of the options"),
        ("question,options,answer\nOne?,x or y,A\n", {}, "line 2: options must be a list"),
        ('question,answer\nA?,"1,5"\nB?,2.5\nC?,"1,500"\n', {}, "line 4: .* decimal mark"),
        ("question,answer\nOne?,#REF!\n", {}, "line 2: the truth is the spreadsheet's error"),
        ([CODE_ROW, {"question": "One?", "answer": 1}], {}, "line 2: this is no code task"),
        ([CODE_ROW], {"kind": "text"}, "holds code tasks"),
    ],
)
def test_a_bad_file_is_explained(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_one_word_among_numbers_is_pointed_out(read):
    content = "question,answer\nOne?,1\nTwo?,many\nThree?,3\n"
    assert "line 3" in str(read(content).notes)
    assert "line 3" not in str(read(content, kind="text").notes)


@pytest.mark.parametrize(
    "row",
    [
        {"choices": ["red", "blue"], "answer": 1},
        {"options": ["(A) red", "(B) blue"], "label": "b", "answer": None},
        {"options": "['red', 'blue']", "answer": "Blue", "answer_index": 1},
        {"options": {"A": "red", "B": "blue"}, "answer": "(B)"},
        {"choices": {"text": ["red", "blue"], "label": ["1", "2"]}, "answerKey": "2"},
        {"A": "red", "B": "blue", "answer": "B"},
        {"option1": "red", "option2": "blue", "answer": "2"},
        {"target_scores": {"red": 0, "blue": 1}},
    ],
)
def test_options_are_asked_by_letter_however_the_file_has_them(read, row):
    file = read([{"context": "Look up.", "question": "The sky?", **row}])
    assert (file.kind.name, file.tasks[0].truth) == ("choice", "B")
    assert file.tasks[0].prompt == "Look up.\n\nThe sky?\nA. red\nB. blue"


@pytest.mark.parametrize(
    ("answers", "truths"),
    [
        (["(€30.50)", "12-", "1,200"], ["-30.5", "-12", "1200"]),
        (["3,125", "0,5"], ["3.125", "0.5"]),
        (["7.000", "1.234,56"], ["7000", "1234.56"]),
        (["042", "3.5"], ["42", "3.5"]),
        ([r"$\sqrt{2}$; $\$ 5$", r"\boxed{1} or \boxed{2}"], [r"\sqrt{2}, \$ 5", "1, 2"]),
        ([3.0, float("nan"), ""], ["3", None, None]),
    ],
)
def test_no_truth_loses_a_part(read, answers, truths):
    assert [
        task.truth for task in read([{"question": "Well?", "answer": one} for one in answers]).tasks
    ] == truths


def test_an_equation_is_not_its_right_side(read):
    kind = read([{"question": "Well?", "answer": r"\sqrt{2}"}]).kind
    assert (kind.same("a + b = 4", "4"), kind.same("a = 4", "4")) == (False, True)


def test_columns_that_are_no_part_of_the_task_do_not_stop_it(read):
    worked = r"We add the one to the other, and so get $\boxed{2}$ in all."
    row = {
        "problem": "1+1?",
        "solution": worked,
        "answer": "2",
        "subject": "Sums",
        "task": "math",
        "level": 1,
    }
    assert read([row | {"explanation": worked}]).tasks == [Question("quiz/1", "Sums", "1+1?", "2")]


def test_a_template_a_wrapped_list_totals_and_several_answers(read):
    assert (
        read("Sums\na,b,sum\n1,2,3\n", question=r"{a} + {B}\n{{?}}", answer="sum").tasks[0].prompt
        == "1 + 2\n{?}"
    )
    wrapped = read(json.dumps({"name": "x", "data": [{"query": "Who?", "answers": ["Al", "Alan"]}]}))
    assert [(one.prompt, one.truth, one.also_right) for one in wrapped.tasks] == [("Who?", "Al", ("Alan",))]
    summed = read("question,answer\nOne?,1\nTotal:,1\n")
    assert (len(summed.tasks), "totals" in summed.notes[0]) == (1, True)
