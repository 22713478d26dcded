"""Short arithmetic tasks in three levels, made from a seed, so that their answers are certain.

python benchmarks/arithmetic.py > arithmetic.jsonl
"""

import json
from collections.abc import Iterator
from operator import add, mul, sub
from random import Random
from typing import Any

from margin_agents.batch.task import Question

# Each template has its question, its answer, and the range of each number in them.
LEVELS: dict[str, list[tuple[str, Any, list[tuple[int, int]]]]] = {
    "easy": [("What is {} + {}?", add, [(1, 9)] * 2), ("What is {} * {}?", mul, [(2, 9)] * 2)],
    "medium": [
        ("What is {} + {}?", add, [(12, 89)] * 2),
        ("A shelf holds {} books, and {} are lent out. How many are left?", sub, [(50, 99), (12, 49)]),
    ],
    "hard": [
        ("What is {} * {}?", mul, [(13, 99)] * 2),
        ("What is {} * {} - {}?", lambda a, b, c: a * b - c, [(12, 29), (4, 9), (11, 39)]),
    ],
}
MAX_PER_LEVEL = 100
"""There are only so many small sums."""


def arithmetic_tasks(per_level: int, seed: int = 0) -> Iterator[Question]:
    """Distinct tasks, the easy ones first."""
    for level, templates in LEVELS.items():
        random = Random(f"{level}/{seed}")
        made: dict[str, int] = {}
        while len(made) < min(per_level, MAX_PER_LEVEL):
            question, solve, ranges = templates[len(made) % len(templates)]
            numbers = [random.randint(*ends) for ends in ranges]
            made[question.format(*numbers)] = solve(*numbers)
        for number, (prompt, answer) in enumerate(made.items(), 1):
            yield Question(f"{level}/{number}", level, prompt, str(answer))


if __name__ == "__main__":
    for task in arithmetic_tasks(per_level=50, seed=1):
        print(json.dumps({"id": task.id, "group": task.group, "question": task.prompt, "answer": task.truth}))
