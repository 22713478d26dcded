"""How well each source of confidence tells a real model's right sums from its wrong ones, and its time.

python -m benchmarks.confidence MODEL
"""

import sys
import time

import numpy as np

from benchmarks.arithmetic import arithmetic_tasks
from benchmarks.recorded import auroc
from margin_agents import Agent, NoAnswerError, Router

SOURCES = {
    "verbalized": {"temperature": 0},
    "logprob": {"temperature": 0},
    "consistency": {"samples": 3},
}


def main(model):
    tasks = list(arithmetic_tasks(per_level=50, seed=1))
    print("| Source | Answered | Right | AUROC | Seconds a task |\n|---|--:|--:|--:|--:|")
    for source, options in SOURCES.items():
        router = Router([Agent(model, confidence=source, max_tokens=64, **options)], store=":memory:", seed=0)
        router.ask("What is 1 + 1?")  # loads the model
        start, graded = time.perf_counter(), []
        for task in tasks:
            try:
                answer = router.ask(task.prompt, kind="number").winner
            except NoAnswerError:
                continue
            graded.append(
                (0.5 if answer.confidence is None else answer.confidence, answer.answer == task.truth)
            )
        seconds, (sure, right) = (time.perf_counter() - start) / len(tasks), np.array(graded).T
        print(
            f"| {source} | {len(right)} | {right.sum():.0f} | {auroc(sure, right):.0f} | {seconds:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
