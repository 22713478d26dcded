"""Each kind of feedback, given to a router on made-up answers. The truth is always "right"."""

import random
from collections import deque
from functools import partial
from statistics import fmean

from margin_agents.router import store_of
from tests.support.simulation import World

POOL = {"a": 0.85, "b": 0.7, "c": 0.65}


def is_right(decision):
    return decision.answer == "right"


def overconfidence(decisions):
    return fmean(decision.probability - is_right(decision) for decision in decisions)


def learner_of(router, scope="text"):
    return store_of(router).learner(scope)


def erring_check(if_right, if_wrong, seed=0):
    """It passes right and wrong answers with these chances, alike each time that it is asked."""

    def check(task, answer):
        return random.Random(f"{seed} {task} {answer}").random() < (
            if_right if answer == "right" else if_wrong
        )

    return check


def with_thumbs(router, tasks, if_wrong=0.0, if_right=0.0, *, delay=0, world=None, **options):
    """Wrong and right answers get a thumb with these chances, `delay` decisions later."""
    world, rng, decisions, waiting = world or World(**POOL), random.Random(1), [], deque()
    for number in range(tasks):
        decisions.append(router.decide(world.responses(), task=f"Task {number}", **options))
        waiting.append(decisions[-1])
        if len(waiting) > delay:
            due = waiting.popleft()
            if rng.random() < (if_right if is_right(due) else if_wrong):
                router.feedback(due.id, correct=is_right(due))
    return decisions


def with_runs(router, tasks, *, world=None, failures_only=False):
    """Three decisions make a run, and only its success is told."""
    world, decisions = world or World(**POOL), []
    for run in range(tasks // 3):
        decisions += (steps := [router.decide(world.responses(), key=f"run {run}") for _ in range(3)])
        if not (failures_only and all(map(is_right, steps))):
            router.feedback(key=f"run {run}", correct=all(map(is_right, steps)))
    return decisions


KINDS = {
    "complaints": partial(with_thumbs, if_wrong=0.7),
    "late complaints": partial(with_thumbs, if_wrong=0.7, delay=12),
    "a judge alone": partial(with_thumbs, judges=[erring_check(0.9, 0.2)]),
    "a judge and complaints": partial(with_thumbs, if_wrong=0.9, judges=[erring_check(0.8, 0.4)]),
    "a verifier that errs": partial(with_thumbs, if_wrong=0.5, if_right=0.5, verifier=erring_check(0.6, 0.6)),
    "runs": with_runs,
    "failed runs": partial(with_runs, failures_only=True),
}
