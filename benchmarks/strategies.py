"""What `route`, `race` and `cost_target` give on recorded answers.

    python -m benchmarks.strategies TRACE [TRACE ...]

The pools and streams are those of benchmarks/vote.py.
"""

import random
import sys
from functools import cache
from statistics import fmean

import numpy as np

from benchmarks.vote import accuracies, main, plain, play

DELAYS = 1, 1, 1, 2, 10
PRICES, TARGET = (0.001, 0.002, 0.004, 0.01, 0.02), 0.008
"""From the worst agent to the best."""
TRIAL = 100


def lead(played, stream):
    return 100 * (fmean(played.right) - max(accuracies(stream)))


@cache
def routed(stream, thumbs=False):
    return play(stream, strategy="route", thumbs=thumbs)


def lead_after_a_trial(stream):
    """The plain rival: all agents vote on the first tasks, and the best of those answers the rest."""
    best = np.argmax(accuracies(stream[:TRIAL]))
    right = [*plain(stream).right[:TRIAL], *(task[best].correct for task in stream[TRIAL:])]
    return 100 * (fmean(right) - max(accuracies(stream)))


def timed(stream):
    """Give the delays to the agents at random."""
    delays = random.Random(stream[0][0].task).sample(DELAYS, len(DELAYS))
    return [[entry._replace(seconds=own) for entry, own in zip(task, delays, strict=True)] for task in stream]


@cache
def raced(stream):
    return play(timed(stream), strategy="race")


@cache
def steered(stream, strategy):
    """Its cost in targets, and its lead over the best mix of two agents at that cost, known in hindsight."""
    ranked = sorted(zip(accuracies(stream), (one.agent for one in stream[0]), strict=True))
    prices = {agent: price for (_, agent), price in zip(ranked, PRICES, strict=True)}
    points = [(price, accuracy) for (accuracy, _), price in zip(ranked, PRICES, strict=True)]
    mix = max(
        np.interp(TARGET, *zip(cheap, dear, strict=True))
        for cheap in points
        for dear in points
        if cheap[0] < TARGET < dear[0]
    )
    played = play(stream, strategy=strategy, prices=prices, cost_target=TARGET)
    cost = sum(prices[agent] * calls for agent, calls in played.asked.items()) / len(stream)
    return cost / TARGET, 100 * (fmean(played.right) - mix)


MEASURES = [
    ("Route: lead over the best agent", lambda s: lead(routed(s), s), (-0.6, 100)),
    ("Route: calls in 100 tasks", lambda s: 100 * routed(s).asked.total() / len(s), (0, 130)),
    ("All five for 100 tasks, then the best: lead", lead_after_a_trial, None),
    ("Route under thumbs: lead over the best agent", lambda s: lead(routed(s, thumbs=True), s), None),
    ("Race: time, % of asking all", lambda s: 100 * raced(s).seconds / len(s) / max(DELAYS), (0, 40)),
    (
        "Race: lead over asking all",
        lambda s: 100 * (fmean(raced(s).right) - fmean(plain(s).right)),
        (-0.5, 100),
    ),
    ("Cascade with a target: cost, % of it", lambda s: 100 * steered(s, "cascade")[0], (90, 110)),
    ("Cascade with a target: lead over the best mix", lambda s: steered(s, "cascade")[1], (-1.5, 100)),
    ("Route with a target: cost, % of it", lambda s: 100 * steered(s, "route")[0], (0, 110)),
    ("Route with a target: lead over the best mix", lambda s: steered(s, "route")[1], None),
]

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:], MEASURES) if sys.argv[1:] else __doc__)
