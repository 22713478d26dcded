"""Transfer (section 8) and the ablations (section 10). Both vary MARGIN on the two phases of a shift."""

from collections import defaultdict
from functools import partial

import numpy as np

from margin_agents.evaluation import calibrators
from margin_agents.evaluation.metrics import ece
from margin_agents.evaluation.orders import Schedule
from margin_agents.learning.calibration import Settings, Trust

SHUFFLES = 3
DEFAULT = Settings()
ALPHAS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32)
BANDS = (1, 2, 3, 5, 10)
RATES = ((0.04, 0.04), (0.02, 0.04), (0.02, 0.06), (0.02, 0.08), (0.06, 0.02), (0.08, 0.02))
"""After a right answer, and after a wrong one."""
SHRINKAGES = (0, 10, 30, 100, 300, 1000)


def transfer(trace, start):
    """Phase-2 ECE as stated, with the factors of phase 1 frozen, and learned on phase 2 alone."""
    margin = calibrators.margin(DEFAULT)

    def frozen(stream):
        return margin(stream._replace(known=np.full_like(stream.known, stream.held_out)))

    def from_scratch(stream):
        late = slice(stream.held_out, None)
        known = stream.known - stream.held_out
        return margin(
            stream._replace(stated=stream.stated[late], outcomes=stream.outcomes[late], known=known)
        )

    return _phase_two(trace, start, {"raw": calibrators.raw, "frozen": frozen, "scratch": from_scratch})


def ablations(trace, start):
    """Phase-2 ECE by what is varied, then by its value."""
    varied = {
        "alpha": {value: calibrators.margin(Settings(alpha=value)) for value in ALPHAS},
        "bands": {value: calibrators.margin(Settings(bands=value)) for value in BANDS},
        "rates": {value: partial(_asymmetric, *value) for value in RATES},
        "shrinkage": {value: calibrators.margin(Settings(shrinkage=value)) for value in SHRINKAGES},
    }
    return {name: _phase_two(trace, start, methods) for name, methods in varied.items()}


def _asymmetric(after_right, after_wrong, stream):
    states, settings = [Trust.new(DEFAULT)], (Settings(after_wrong), Settings(after_right))
    for stated, outcome in zip(stream.stated.tolist(), stream.outcomes.tolist(), strict=True):
        states.append(states[-1].after(stated, outcome, settings[outcome >= 0.5]))
    pairs = zip(stream.known.tolist(), stream.asked.tolist(), strict=True)
    return np.array([states[known].calibrate(asked, DEFAULT) for known, asked in pairs])


def _phase_two(trace, start, methods):
    errors = defaultdict(list)
    for order in Schedule(SHUFFLES).orders(range(start), range(start, len(trace.tasks))):
        split = list(calibrators.streams(trace, order, start, start))
        for name, method in methods.items():
            values = calibrators.calibrated(trace, split, method)
            rows = ~np.isnan(values + trace.correct)
            errors[name].append(ece(values[rows], trace.correct[rows]))
    return {name: float(np.mean(runs)) for name, runs in errors.items()}
