"""The pool under feedback as it really comes, and what each mechanism for that is worth.

    python -m benchmarks.feedback --traces TRACE ... --prose FILE ... [--pools N] [--only WORD ...]

Recorded answers go through a router, and people and judges are simulated. Each figure is the accuracy and the
ECE on the later half of a stream, as a mean over the pools. It exits with 1 if some feedback leaves the pool
much worse than none does.
"""

import argparse
import random
import sys
from collections import deque
from contextlib import nullcontext
from functools import cache, partial
from itertools import islice
from unittest.mock import patch

import numpy as np

from benchmarks import recorded
from benchmarks.vote import streams
from margin_agents import Response, Router
from margin_agents.evaluation import read_trace
from margin_agents.evaluation.metrics import ece
from margin_agents.learning import silence

LENGTH = 800
MOST_LOST, MOST_ECE_ADDED = 2, 8


def short_answers(path):
    """Yield streams in which a task is its options for `decide`, its responses, and who is right."""
    for stream in streams(read_trace(path)):
        yield [
            (
                {},
                [Response(agent=e.agent, answer=e.answer or e.agent, confidence=e.confidence) for e in task],
                {entry.agent: entry.correct == 1 for entry in task},
            )
            for task in stream[:LENGTH]
        ]


def prose(path):
    for pool, tasks in recorded.pools(path):
        yield [
            (
                {"kind": "open", "task": task["text"]},
                recorded.responses(task, pool),
                {agent: bool(task["replies"][agent]["correct"]) for agent in pool},
            )
            for task in tasks[:LENGTH]
        ]


def play(stream, thumbs=(0, 0), delay=0, check=None, run=1, labelled=0, checked=1):
    """`thumbs` are the chances that a wrong and a right result get one. Each `run` of tasks has one result.

    A `check` is its role, and the chances that it passes a wrong and a right answer. The first tasks may
    all be `labelled`, and only the first `checked` share of them is checked.
    """
    passes, rng, waiting, played = {}, random.Random(0), deque(), []

    def grade(task, answer):
        return passes[answer] if len(played) < checked * len(stream) else None

    roles = {"judge": {"judges": [grade]}, "verifier": {"verifier": grade}}
    router = Router(store=":memory:", seed=0, **roles[check[0]] if check else {})
    for number, (options, responses, right) in enumerate(stream):
        if check:
            passes = {own.answer.strip(): rng.random() < check[1 + right[own.agent]] for own in responses}
        decision = router.decide(responses, key=str(number // run), **options)
        played.append((decision.probability, right[decision.agent]))
        if (number + 1) % run == 0:
            waiting.append((decision.key, all(is_right for _, is_right in played[-run:])))
        if len(waiting) > delay:
            key, is_right = waiting.popleft()
            if rng.random() < thumbs[is_right] or number < labelled:
                router.feedback(key=key, correct=is_right)
    probability, outcome = np.array(played[len(played) // 2 :]).T
    return 100 * outcome.mean(), ece(probability, outcome)


COMPLAINTS, FAIR = (0.5, 0), (0.2, 0.2)
SITUATIONS = {
    "No feedback": {},
    "Fair thumbs on a fifth": {"thumbs": FAIR},
    "Complaints": {"thumbs": COMPLAINTS},
    "Complaints, 200 decisions late": {"thumbs": COMPLAINTS, "delay": 200},
    "Complaints after 100 labelled tasks": {"thumbs": COMPLAINTS, "labelled": 100},
    "Mostly praise": {"thumbs": (0.05, 0.3)},
    "Runs of four": {"thumbs": (1, 1), "run": 4},
    "A fair judge alone": {"check": ("judge", 0.25, 0.9)},
    "A fair judge on the first half": {"check": ("judge", 0.25, 0.9), "checked": 0.5},
    "A guessing verifier, and fair thumbs": {"check": ("verifier", 0.6, 0.6), "thumbs": FAIR},
}
ON_PROSE = ["No feedback", "Complaints", "A fair judge alone", "A fair judge on the first half"]


def off(name, value):
    return partial(patch, f"margin_agents.{name}", value)


MECHANISMS = {
    "Presuming silent outcomes": (
        off("learning.silence.fit", lambda *_: silence.ReportRates()),
        "Complaints",
    ),
    "Waiting before silence counts": (
        off("learning.silence._silent_until", lambda fates, _: fates[-1].made),
        "Complaints, 200 decisions late",
    ),
    "Telling labelled stretches apart": (
        off("learning.silence._is_thorough", np.zeros_like),
        "Complaints after 100 labelled tasks",
    ),
    "Sharing out a run's blame": (off("feedback.teaching._is_about_run", lambda *_: False), "Runs of four"),
    "Learning from a judge": (
        off("learning.checks.Worths.can_teach", lambda *_: False),
        "A fair judge on the first half",
    ),
    "Learning what a check is worth": (
        off("learning.learner.Learner._learn_checks", lambda *_: None),
        "A guessing verifier, and fair thumbs",
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("traces", "prose", "only"):
        parser.add_argument(f"--{option}", nargs="+", default=[])
    parser.add_argument("--pools", type=int, default=1, help="For each file, up to 4.")
    given, missed = parser.parse_args(), False
    pools = {
        read.__name__: [stream for path in paths for stream in islice(read(path), given.pools)]
        for read, paths in ((short_answers, given.traces), (prose, given.prose))
    }

    @cache
    def figures(work, situation, turned_off=nullcontext):
        with turned_off():
            return np.mean([play(stream, **SITUATIONS[situation]) for stream in pools[work]], axis=0)

    def show(work, name, situation, turned_off=nullcontext):
        if not pools[work] or (given.only and not any(word in name for word in given.only)):
            return None
        accuracy, error = figures(work, situation, turned_off)
        print(f"| {name} | {work.replace('_', ' ')} | {accuracy:.1f} | {error:.1f} |", flush=True)
        return accuracy, error

    print("| Feedback | Work | Right | ECE |\n|---|---|--:|--:|")
    for work, situations in (("short_answers", SITUATIONS), ("prose", ON_PROSE)):
        for situation in situations:
            if taught := show(work, situation, situation):
                accuracy, error = figures(work, "No feedback", nullcontext)
                missed |= taught[0] < accuracy - MOST_LOST or taught[1] > error + MOST_ECE_ADDED
    for name, (turned_off, situation) in MECHANISMS.items():
        show("short_answers", f"{situation}, without: {name.lower()}", situation, turned_off)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
