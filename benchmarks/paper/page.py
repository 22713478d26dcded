"""docs/results.md"""

from statistics import fmean

from benchmarks.paper import pools, variants
from benchmarks.paper.claims import claims
from benchmarks.paper.study import SHUFFLES
from margin_agents.evaluation import experiments
from margin_agents.evaluation.report.text import CALIBRATORS, CHOICES

CREDITS = {
    "atlas_mmlu": "MMLU. J.-P. Cacioli, synthiumjp/metacognitive-profile-atlas at ca31180, CC BY 4.0",
    "berkeley_qa": "SciQ, SAT, BoolQ and LSAT. N. Michael, K. Hu and D. BenShushan, "
    "NoamMichael/Comparing-Confidence-in-LLMs at 560aae7, MIT",
    "cruxeval_consistency": "Code reasoning; confidence is the agreement of 10 samples. Gu et al. 2024, "
    "crux-eval/crux-eval.github.io at bbca815, MIT",
    "tao_mmlu_pro": "MMLU-Pro. L. Tao and I. Yeh, Linwei94/LLM-Calibration-Study at ddc349e, MIT",
}
VARIED = {
    "alpha": "Learning rate",
    "bands": "Bands",
    "rates": "Rates after (right, wrong)",
    "shrinkage": "Shrinkage",
}


def page(study):
    return f"""# Results

The claims of MARGIN (Joss Armstrong, arXiv 2605.22949, v1), tested on recorded answers of real models.
These are not the paper's models or benchmarks, so a claim that fails here may still hold on the paper's data.
[Replay](replay.md) defines the methods and measures. All figures are in points, and none depends on hardware.
In a shift, phase 1 is the group of tasks before it, and phase 2 the group after.

This page and its picture are generated. In a clone with the `replay` extra, on a folder of traces named as in
[Data](#data), such as `atlas_mmlu.jsonl.gz`:

```sh
python -m benchmarks.paper FOLDER
```

![Error of confidence after each shift, and wrong answers on each trace](images/results.svg)

## Claims

A verdict counts the shifts or traces on which the claim holds; for 6.3, the steps from one shift to the next.

{_table(["Section", "The paper", "Here", "Verdict"], claims(study), text=4)}

`tests/learning/test_propositions.py` checks Propositions 1 to 6 against their closed forms, with the
corrected lag.

## Shift

Phase-2 ECE, pooled over agents; the mean of {experiments.SHIFT_SHUFFLES} shuffles.
The fall is in the agents' mean accuracy. The two online rivals get the same feedback as MARGIN, and are not
in v1 of the paper. The last column sets MARGIN against the better of them, by a paired bootstrap over tasks.

{_shifts(study)}

Temperature and Platt scaling work on log-odds, which a stated 0% or 100% doesn't have. Confidences are
clipped to 0.1% and 99.9% for them, and another clip moves those two columns by up to several points.

## Selection

Accuracy with each trace's whole pool, from a cold start; the mean of {SHUFFLES} shuffles.
The best agent is known only in hindsight, and every row is of the tasks that it answered. The last two rows
compare the learned vote with it. That vote is this project's default, and is not in the paper.

{_selection(study)}

Accuracy over the first 30 and the first 100 tasks, as the mean of {experiments.COLD_STARTS} cold starts:

{_convergence(study)}

## Transfer

Phase-2 ECE; the mean of {variants.SHUFFLES} shuffles.

{_table(["Shift", "As stated", "Frozen after phase 1", "Learned on phase 2 alone"], _rows(study.transfers))}

## Changing pools

Means of {pools.RUNS} runs, each on {pools.AGENTS} agents and {pools.TASKS:,} tasks drawn at random.
First, ECE pooled over agents, per {pools.SEGMENT} tasks. In the dropout, two agents leave halfway.
In the rolling replacement, the worst calibrated of nine agents is swapped out after each stretch.

{_changes(study)}

In the cold start, seven agents join four that have {pools.TASKS // 2} tasks behind them.
Each cell is a newcomer's own score over its first tasks, without → with the blend toward the pool.
So few outcomes give a high ECE even to a perfect forecast, which the Brier score doesn't suffer from.

{_cold_starts(study)}

## Ablations

Phase-2 ECE with one setting changed; the mean of {variants.SHUFFLES} shuffles of each shift.
A row's best is in bold.

{_ablations(study)}

## Data

The answers were recorded and graded by the authors below, whose repositories are on GitHub. Each set was
reduced to the columns of a trace, without the replies that couldn't be parsed. Neither they nor the
steps that reduced them are shipped here, so to repeat these figures you must convert the sources yourself.

{_data(study)}
"""


def _table(headers, rows, text=1):
    """The first `text` columns are aligned left."""
    rule = ["---" if index < text else "--:" for index in range(len(headers))]
    head, *body = (f"| {' | '.join(map(_cell, row))} |" for row in (headers, *rows))
    return "\n".join([head, f"|{'|'.join(rule)}|", *body])


def _cell(value):
    return f"{value:.1f}" if isinstance(value, float) else str(value).replace("|", "\\|").replace("<", "&lt;")


def _rows(figures):
    return [[label, *_lowest_in_bold(by_method.values())] for label, by_method in figures.items()]


def _lowest_in_bold(values):
    return [f"**{value:.1f}**" if value == min(values) else value for value in values]


def _shifts(study):
    rows = [
        [label, study.drops[label], *_lowest_in_bold(one.ece.values()), one.margin_against["online"].call]
        for label, one in study.shifts.items()
    ]
    return _table(["Shift", "Fall", *CALIBRATORS.values(), "MARGIN is"], rows)


def _selection(study):
    replays = study.replays.values()
    rows = [
        [CHOICES[name], *(one.accuracy[name] for one in replays)] for name in next(iter(replays)).accuracy
    ]
    leads = [one.against_best for one in replays]
    rows.append(
        [
            "Lead (95% interval)",
            *("{:+z.1f} ({:+z.1f} to {:+z.1f})".format(x.lead, *x.interval) for x in leads),
        ]
    )
    rows.append(["The learned vote is", *(one.call for one in leads)])
    return _table(["", *study.replays], rows)


def _convergence(study):
    def cell(result, name):
        return ", ".join(f"{by[name]:.1f}" for seen, by in result.convergence.items() if seen in (30, 100))

    names = ("best_agent", "raw", "margin", "learned")
    rows = [[CHOICES[name], *(cell(one, name) for one in study.replays.values())] for name in names]
    return _table(["", *study.replays], rows)


def _changes(study):
    rows = [
        [name, *study.dropouts[name], ", ".join(map(_cell, rolling))]
        for name, rolling in study.rollings.items()
    ]
    return _table(["Trace", "Before the dropout", "After it", "Rolling replacement"], rows)


def _cold_starts(study):
    columns = [(measure, seen) for measure in ("ECE", "Brier") for seen in pools.CHECKPOINTS]
    rows = [
        [name, *("{1:.1f} → {0:.1f}".format(*scores[seen][measure.lower()]) for measure, seen in columns)]
        for name, scores in study.cold_starts.items()
    ]
    return _table(["Trace", *(f"{measure}, first {seen}" for measure, seen in columns)], rows)


def _ablations(study):
    rows = []
    for varied, title in VARIED.items():
        shifts = [one[varied] for one in study.ablations.values()]
        means = {setting: fmean(one[setting] for one in shifts) for setting in next(iter(shifts), ())}
        cells = zip(means, _lowest_in_bold(means.values()), strict=True)
        rows.append([title, "; ".join(f"{setting}: {_cell(mean)}" for setting, mean in cells)])
    return _table(["Setting", "ECE at each value"], rows, text=2)


def _data(study):
    rows = [
        [name, CREDITS.get(name, "Not on record"), agents, f"{tasks:,}"]
        for name, (agents, tasks) in study.sizes.items()
    ]
    return _table(["Trace", "Tasks, authors, source and licence", "Agents", "Tasks"], rows, text=2)
