"""Short arithmetic tasks in three levels, made from a seed, so that their answers are certain."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from random import Random

from margin_agents.batch.task import Question

_Maker = Callable[[Random], tuple[str, int]]


def _small_sum(random: Random) -> tuple[str, int]:
    a, b = random.randint(1, 9), random.randint(1, 9)
    return f"What is {a} + {b}?", a + b


def _times_table(random: Random) -> tuple[str, int]:
    a, b = random.randint(2, 9), random.randint(2, 9)
    return f"What is {a} * {b}?", a * b


def _two_digit_sum(random: Random) -> tuple[str, int]:
    a, b = random.randint(12, 89), random.randint(12, 89)
    return f"What is {a} + {b}?", a + b


def _difference(random: Random) -> tuple[str, int]:
    a, b = random.randint(50, 99), random.randint(12, 49)
    return f"A shelf holds {a} books, and {b} are lent out. How many are left?", a - b


def _long_product(random: Random) -> tuple[str, int]:
    a, b = random.randint(13, 99), random.randint(13, 99)
    return f"What is {a} * {b}?", a * b


def _two_steps(random: Random) -> tuple[str, int]:
    a, b, c = random.randint(12, 29), random.randint(4, 9), random.randint(11, 39)
    return f"What is {a} * {b} - {c}?", a * b - c


LEVELS: dict[str, tuple[_Maker, ...]] = {
    "easy": (_small_sum, _times_table),
    "medium": (_two_digit_sum, _difference),
    "hard": (_long_product, _two_steps),
}
MAX_PER_LEVEL = 100
"""There are only so many small sums."""


def arithmetic_tasks(per_level: int, seed: int = 0) -> Iterator[Question]:
    """Distinct tasks, the easy ones first."""
    for level, makers in LEVELS.items():
        random = Random(f"{level}/{seed}")
        made: dict[str, int] = {}
        while len(made) < min(per_level, MAX_PER_LEVEL):
            prompt, answer = makers[len(made) % len(makers)](random)
            made[prompt] = answer
        for number, (prompt, answer) in enumerate(made.items(), 1):
            yield Question(f"{level}/{number}", level, prompt, str(answer))
