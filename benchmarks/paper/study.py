"""Runs every experiment on a folder of traces."""

import sys
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.paper import pools, variants
from margin_agents import evaluation
from margin_agents.evaluation.choices import best_agent
from margin_agents.evaluation.experiments import in_phases
from margin_agents.learning.calibration import Averages

SHIFTS = {
    "berkeley_qa": [("sciq", "lsat_ar")],
    "tao_mmlu_pro": [("biology", "law"), ("psychology", "engineering")],
    "cruxeval_consistency": [("cruxeval_output", "cruxeval_input")],
}
"""Any other trace shifts from its easiest group to its hardest."""
SHUFFLES = 2
DRIFT = 0.002


@dataclass
class Study:
    """Each field goes by the name of a trace or of a shift."""

    sizes: dict = field(default_factory=dict)
    replays: dict = field(default_factory=dict)
    """On the tasks that the best agent answered, so that all rows are of the same tasks."""
    shifts: dict = field(default_factory=dict)
    drops: dict = field(default_factory=dict)
    """How many points of accuracy a shift takes away."""
    transfers: dict = field(default_factory=dict)
    ablations: dict = field(default_factory=dict)
    dropouts: dict = field(default_factory=dict)
    cold_starts: dict = field(default_factory=dict)
    rollings: dict = field(default_factory=dict)


def run(paths):
    study = Study()
    for path in paths:
        name, trace = path.name.split(".")[0], evaluation.read_trace(path)
        print(f"{name} ...", file=sys.stderr)
        study.sizes[name] = len(trace.agents), len(trace.tasks)
        best = best_agent(trace)
        shared = [task for task in trace.tasks if any(entry.agent == best for entry in task)]
        study.replays[name] = evaluation.replay(replace(trace, tasks=shared), shuffles=SHUFFLES)
        ease = _ease(trace)
        extremes = [(max(ease, key=ease.get), min(ease, key=ease.get))] if len(set(ease.values())) > 1 else []
        for before, after in SHIFTS.get(name, extremes):
            label = f"{name}: {before} → {after}"
            study.shifts[label] = evaluation.shift(trace, before, after)
            study.drops[label] = ease[before] - ease[after]
            phases = in_phases(trace, before, after)
            study.transfers[label] = variants.transfer(*phases)
            study.ablations[label] = variants.ablations(*phases)
        if pools.fits(trace):
            study.dropouts[name] = pools.dropout(trace)
            study.cold_starts[name] = pools.cold_start(trace)
            study.rollings[name] = pools.rolling(trace)
    return study


def lag():
    """How far the average trails an accuracy that rises by `DRIFT` per outcome, in points."""
    random, average = np.random.default_rng(0), Averages(0.1, 0.5)
    for accuracy in np.arange(0.1, 0.9, DRIFT):
        average = average.after(0.5, random.random(20_000) < accuracy, variants.DEFAULT.alpha)
    return 100 * (accuracy - average.accuracy.mean())


def _ease(trace):
    groups = np.array([entry.group for entry in trace.rows])
    return {
        str(group): 100 * np.nanmean(trace.correct[groups == group]) for group in np.unique(groups) if group
    }
