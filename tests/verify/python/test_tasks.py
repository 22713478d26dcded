import pytest

from margin_agents.errors import InputError
from margin_agents.verify import Sandbox
from margin_agents.verify.python.tasks import code_task

HUMANEVAL = {
    "task_id": "Ours/0",
    "prompt": 'from typing import List\n\n\ndef total(xs: List[int]) -> int:\n    """Add them up."""\n',
    "entry_point": "total",
    "canonical_solution": "    return sum(xs)\n",
    "test": "def check(candidate):\n    assert candidate([40, 2]) == 42\n",
}
MBPP = {
    "task_id": 7,
    "prompt": "Write a function to halve a number.",
    "code": "def half(x): return x / 2",
    "test_imports": ["import math"],
    "test_list": ["assert half(2) == 1", "assert math.isclose(half(84), 42)"],
}


@pytest.mark.needs("sandbox")
def test_an_answer_may_be_a_whole_function_or_its_body():
    answers = {
        "def total(xs: List[int]):\n    return sum(xs)": True,
        "    return sum(xs)": True,
        "return sum(xs)": True,
        "from __future__ import annotations\ndef total(xs): return sum(xs)": True,
        "def total(xs): return sum(xs)\nif __name__ == '__main__': input()": True,
        "def total(xs): pass": False,
        "def other(xs): return sum(xs)": False,
        "def total(xs): raise SystemExit(0)": False,
        "def total(xs: (": False,
    }
    assert code_task(HUMANEVAL).grade(list(answers)) == list(answers.values())


def test_the_prompt_gives_away_neither_solution_nor_hidden_tests():
    for row in (HUMANEVAL, MBPP):
        assert "42" not in code_task(row).prompt
        assert "return" not in code_task(row).prompt
    assert "half(2)" in code_task(MBPP).prompt


@pytest.mark.needs("sandbox")
def test_mbpp_is_read_sanitized_and_in_full():
    full = {
        "task_id": 7,
        "text": MBPP["prompt"],
        "test_setup_code": "import math",
        "test_list": MBPP["test_list"],
    }
    for task in map(code_task, (MBPP, full)):
        assert task.id == "7"
        assert task.grade([MBPP["code"], "def half(x): return 1", MBPP["code"]]) == [True, False, True]


@pytest.mark.needs("sandbox")
def test_broken_tests_or_a_broken_sandbox_give_no_grade():
    class Broken(Sandbox):
        name = "broken"

        def confine(self, launch, cleanup):
            launch.command[:0] = ["false"]

    assert code_task(MBPP).grade([MBPP["code"]], sandbox=Broken()) == [None]
    assert code_task({**MBPP, "test_list": ["assert ("]}).grade([MBPP["code"]]) == [None]


def test_other_rows_are_no_code_tasks():
    assert code_task({"question": "1 + 1?", "answer": "2"}) is None


@pytest.mark.parametrize(
    "row", [{**MBPP, "test_list": []}, {**MBPP, "test_list": "x"}, {**HUMANEVAL, "prompt": None}]
)
def test_a_damaged_row_is_refused(row):
    with pytest.raises(InputError, match="Task"):
        code_task(row)
