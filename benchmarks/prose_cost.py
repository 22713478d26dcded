"""The CPU time of comparing five long replies, against that of one LiteLLM call, and as they grow."""

import asyncio
import random
import statistics
import string
import sys

from benchmarks.decide_cost import BATCH, call, cpu_per_task, loopback
from margin_agents import Response
from margin_agents.answers import make_kind

ROUNDS, WORDS, MOST_GROWTH = 9, 2_000, 1.25
rng = random.Random(0)
SCRIPTS = {
    "Latin": (string.ascii_lowercase, (2, 10), " "),
    "Cyrillic": ([chr(code) for code in range(0x430, 0x450)], (2, 10), " "),
    "Chinese": ([chr(0x4E00 + code) for code in range(3000)], (1, 2), ""),
}


def replies(script, words):
    """Words follow Zipf's law over a large vocabulary, as in real text."""
    letters, lengths, space = SCRIPTS[script]
    vocabulary = ["".join(rng.choices(letters, k=rng.randint(*lengths))) for _ in range(30_000)]
    weights = [1 / rank for rank in range(1, len(vocabulary) + 1)]
    sentences = (
        [space.join(rng.choices(vocabulary, weights, k=20)) for _ in range(words // 20)] for _ in range(5)
    )
    return [Response(agent=str(number), answer=". ".join(own)) for number, own in enumerate(sentences)]


def comparing(responses):
    def job():
        for _ in range(BATCH):
            kind = make_kind("open")
            kind.comparison("What happened?").evidence(responses)

    return job


def main():
    missed = False
    with loopback() as address, asyncio.Runner() as runner:
        runner.run(call(address, 10))
        for script in SCRIPTS:
            jobs = [lambda: runner.run(call(address, BATCH))]
            jobs += [comparing(replies(script, words)) for words in (WORDS, 10 * WORDS)]
            rounds = [[cpu_per_task(job) for job in jobs] for _ in range(ROUNDS)]
            litellm, usual, long = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{script}: {usual / litellm:.2f} of a LiteLLM call, target under 1. At ten times the "
                f"length, {long / usual / 10:.2f} of that per word, target at most {MOST_GROWTH}"
            )
            missed |= usual >= litellm or long > 10 * MOST_GROWTH * usual
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
