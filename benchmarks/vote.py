"""The learned vote under late and sparse feedback, drift, clones and unequal prices.

    python -m benchmarks.vote TRACE [TRACE ...]

Each trace gives POOLS random pools of five agents, and each pool a shuffled stream of tasks.
"""

import random
import sys
from collections import Counter, deque
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np

from margin_agents._util.options import completed
from margin_agents.evaluation import read_trace
from margin_agents.evaluation.metrics import ece
from margin_agents.evaluation.prequential import RecordedScope
from margin_agents.evaluation.trace import grades_of
from margin_agents.learning.learner import Learner
from margin_agents.learning.policy import Policy

POOLS, SIZE, LENGTH = 4, 5, 1500
TURN, GRACE = 700, 150
AUDIT, AUDITED_LENGTH = 0.02, 10_000
DEAR = 20


@dataclass
class Played:
    right: list
    probability: list
    asked: Counter
    abstained: list
    seconds: float = 0.0


def streams(trace):
    tasks = [{entry.agent: entry for entry in task} for task in trace.tasks]
    seen = Counter(agent for task in tasks for agent in task)
    regulars = sorted(agent for agent, count in seen.items() if count >= 0.9 * len(tasks))
    for seed in range(POOLS):
        rng = random.Random(seed)
        pool = rng.sample(regulars, min(SIZE, len(regulars)))
        whole = [tuple(map(task.get, pool)) for task in tasks if all(agent in task for agent in pool)]
        yield tuple(rng.sample(whole, min(LENGTH, len(whole))))


def play(
    stream,
    vote="learned",
    *,
    delay=0,
    graded=1.0,
    thumbs=False,
    prices=None,
    **policy,
):
    """Play the rounds that a router plays."""
    learner, rng, pending, played = Learner(), random.Random(0), deque(), Played([], [], Counter(), [])
    policy = completed(Policy, {"vote": vote, **policy})
    scope = RecordedScope(learner, policy, prices or {entry.agent: 1 for entry in stream[0]})
    for task in stream:
        luck, drawn = 0 if policy["strategy"] == "all" else rng.random(), rng.random() < graded
        one = scope.decide(task, luck, exclusive=True, audited=drawn)
        shown = one.voters[one.observation.winner]
        played.right.append(shown.correct)
        played.probability.append(one.choice.probability)
        played.abstained.append(one.choice.abstained)
        played.asked.update(entry.agent for entry in one.asked)
        played.seconds += one.seconds
        if drawn:
            seen = [
                e if not thumbs or e is shown or e.answer == (shown.answer or 0) else e._replace(correct=None)
                for e in one.graded
            ]
            pending.append((one.observation, grades_of(seen), one.scores))
        if len(pending) > delay:
            learner.learn(*pending.popleft())
    return played


def accuracies(stream):
    return [fmean(entry.correct for entry in column) for column in zip(*stream, strict=True)]


def lead_over_paper(stream, **options):
    return 100 * (fmean(play(stream, **options).right) - fmean(play(stream, "margin", **options).right))


def with_the_best_turning_bad(stream):
    """From task TURN on, the best agent gives a wrong answer of its own 7 times in 10, as sure as ever."""
    rng, best = random.Random(0), np.argmax(accuracies(stream))
    turned = [list(task) for task in stream]
    for task in turned[TURN:]:
        if rng.random() < 0.7:
            task[best] = task[best]._replace(answer=None, correct=0.0)
    return turned


def after_the_best_turns_bad(stream):
    turned, second = with_the_best_turning_bad(stream)[: TURN + 3 * GRACE], np.argsort(accuracies(stream))[-2]
    return 100 * (fmean(play(turned).right[TURN + GRACE :]) - accuracies(turned[TURN + GRACE :])[second])


def cloned(stream):
    """Add four more copies of the weakest agent."""
    weakest = np.argmin(accuracies(stream))
    named = [[entry._replace(answer=entry.answer or entry.agent) for entry in task] for task in stream]
    return [[*task, *(task[weakest]._replace(agent=f"clone {n}") for n in range(4))] for task in named]


def with_clones(stream):
    return 100 * (fmean(play(cloned(stream)).right) - fmean(plain(stream).right))


def error_under_an_audit(stream):
    """Tasks are drawn with replacement, since 2% of one stream would be 30 outcomes."""
    # Not the seed of `play`, whose draws would then audit the same few tasks again and again.
    played = play(random.Random(1).choices(stream, k=AUDITED_LENGTH), graded=AUDIT, audit=AUDIT)
    return ece(np.array(played.probability), np.array(played.right))


@cache
def against_the_dear_best(stream):
    """The cascade's cost in percent of always asking the best agent, and its lead in points."""
    best = stream[0][np.argmax(accuracies(stream))].agent
    prices = {entry.agent: DEAR if entry.agent == best else 1 for entry in stream[0]}
    played = play(stream, strategy="cascade", prices=prices)
    cost = sum(prices[agent] * calls for agent, calls in played.asked.items()) / (DEAR * len(stream))
    return 100 * cost, 100 * (fmean(played.right) - max(accuracies(stream)))


@cache
def plain(stream, vote="learned"):
    return play(stream, vote)


@cache
def cascaded(stream):
    return play(stream, strategy="cascade")


# A name, how to measure it on one stream, and the range in which its mean over the traces must lie.
MEASURES = [
    ("Accuracy of the best agent, in hindsight", lambda s: 100 * max(accuracies(s)), None),
    ("Accuracy of Eq. 8", lambda s: 100 * fmean(plain(s, "margin").right), None),
    ("Accuracy of the learned vote", lambda s: 100 * fmean(plain(s).right), None),
    ("ECE of its probability", lambda s: ece(np.array(plain(s).probability), np.array(plain(s).right)), None),
    ("Accuracy of the cascade", lambda s: 100 * fmean(cascaded(s).right), None),
    ("Calls that it makes, %", lambda s: 100 * cascaded(s).asked.total() / (SIZE * len(s)), (0, 55)),
    ("Feedback 50 tasks late: lead over Eq. 8", lambda s: lead_over_paper(s, delay=50), (0, 100)),
    ("Feedback on a fifth: lead over Eq. 8", lambda s: lead_over_paper(s, graded=0.2), (0, 100)),
    (
        "First 50 tasks: lead over Eq. 8",
        lambda s: fmean(lead_over_paper(s[start : start + 50]) for start in range(0, 500, 50)),
        (-1, 100),
    ),
    ("Best agent turns bad: lead over the new best", after_the_best_turns_bad, (-2, 100)),
    ("Four clones of the weakest: change in accuracy", with_clones, (-1, 100)),
    ("With audit=0.02: ECE", error_under_an_audit, (0, 5)),
    ("Best costs 20 times more: cascade's cost, %", lambda s: against_the_dear_best(s)[0], None),
    ("Best costs 20 times more: cascade's lead", lambda s: against_the_dear_best(s)[1], None),
]


def main(paths, measures=MEASURES):
    pools = {Path(path).name.split(".")[0]: list(streams(read_trace(path))) for path in paths}
    print(f"| Points, unless marked | {' | '.join(pools)} | Mean |\n|---|{'--:|' * (len(pools) + 1)}")
    missed = False
    for name, measure, target in measures:
        figures = [fmean(map(measure, own)) for own in pools.values()]
        miss = target is not None and not target[0] <= fmean(figures) <= target[1]
        shown = " | ".join(f"{figure:.1f}" for figure in [*figures, fmean(figures)])
        print(f"| {name} | {shown} |{' MISSED' * miss}", flush=True)
        missed |= miss
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
