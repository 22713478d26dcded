"""How soon is a fall in accuracy flagged, and how often a steady agent?"""

import sys

import numpy as np

from margin_agents.learning.agents.drift import fall_in

RUNS, WITHIN, STEADY, LOOK_EVERY = 400, 50, 1000, 5
FOUND, FALSE_ALARMS = 0.9, 0.05


def flagged_at(grades, start):
    ends = range(start + LOOK_EVERY, len(grades) + 1, LOOK_EVERY)
    return next((end - start for end in ends if fall_in(grades[:end])), None)


def main():
    rng, holds = np.random.default_rng(0), True
    for before in (100, 300, 900):
        chances = np.repeat([0.9, 0.6], [before, WITHIN])
        delays = [flagged_at(1.0 * (rng.random(len(chances)) < chances), before) for _ in range(RUNS)]
        found, median = np.mean([bool(one) for one in delays]), np.median([one or np.inf for one in delays])
        print(f"90% to 60% after {before}: {found:.1%} flagged within {WITHIN}, and half within {median:.0f}")
        holds &= before < 300 or found >= FOUND
    for accuracy in (0.6, 0.9):
        alarms = np.mean([bool(flagged_at(1.0 * (rng.random(STEADY) < accuracy), 0)) for _ in range(RUNS)])
        print(f"Steady at {accuracy:.0%}: flagged in {alarms:.1%} of runs of {STEADY}", flush=True)
        holds &= alarms < FALSE_ALARMS
    return holds


if __name__ == "__main__":
    sys.exit(not main())
