from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from margin_agents.answers import make_kind, read_reply
from margin_agents.answers.comparison import algebra
from margin_agents.answers.kinds import symbolic
from margin_agents.errors import MissingExtraError
from margin_agents.records import Response

MATH = make_kind("math")


@pytest.mark.parametrize(
    ("reply", "expression"),
    [
        (r"So we get $\boxed{\frac{a}{b+1}}$.", r"\frac{a}{b+1}"),
        (r"Answer: \(3y - 4\)", "3y - 4"),
        ("Answer:\n$$\n3y - 4\n$$", "3y - 4"),
        ("With $y > 0$ the slope is $3y - 4$.", "3y - 4"),
        ("Answer: $2$ and $5$", "2, 5"),
    ],
)
def test_the_expression_is_found(reply, expression):
    assert read_reply(reply, MATH).answer == expression


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (r"\frac{3}{4}", "0.75", True),
        ("3y+4", "4 + 3y", True),
        ("(y+1)^2", "y**2 + 2*y + 1", True),
        ("sqrt(12)", r"2\sqrt{3}", True),
        ("y = 5", "5", True),
        ("3y+4", "3", False),
        ("3y+4", "3y+5", False),
        ("(1, 2)", "(2, 1)", False),
        ("25%", "25", True),
        ("25%", "0.25", False),
    ],
)
def test_equality_is_symmetric_and_works_off_the_main_thread(first, second, same):
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(MATH.same, (first, second), (second, first))) == [same, same]


def test_groups_do_not_depend_on_who_replied_first():
    def grouped(answers):
        numbers = MATH.group([Response(agent=answer, answer=answer) for answer in answers], "")
        return dict(zip(answers, numbers, strict=True))

    answers = ("y = 5", "5", "z = 5")
    assert all(grouped(order) == grouped(answers) for order in permutations(answers))


def test_an_endless_sum_is_given_up_and_the_next_one_is_worked_out(monkeypatch):
    assert MATH.same("7/2", "3.5")
    with monkeypatch.context() as patch:
        patch.setattr(algebra, "SECONDS", 0.5)
        assert not MATH.same("8^{9^{9^{9}}} + 1", "5")
    assert MATH.same("9/2", "4.5")


def test_a_missing_extra_is_named_before_any_model_is_asked(monkeypatch):
    monkeypatch.setattr(symbolic, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[math\]"):
        make_kind("math")
