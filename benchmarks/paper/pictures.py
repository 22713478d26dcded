"""The pictures of docs/results.md."""

import io

import numpy as np

from margin_agents.evaluation.report import charts

SERIES = {
    "best_agent": "Best single agent",
    "margin": "MARGIN vote (Eq. 8)",
    "learned": "Learned vote (default)",
}


def overview(study):
    """Calibration after each shift, and each vote against the best agent."""
    with charts.drawing(10.5, 3.9, svg := io.StringIO()) as figure:
        figure.get_layout_engine().set(w_pad=0.15, h_pad=0.15)
        left, right = figure.subplots(1, 2, width_ratios=(1.1, 1))
        shifts, replays = study.shifts.values(), study.replays.values()
        errors = {
            "As stated": [one.ece["raw"] for one in shifts],
            "Best static method": [one.ece[one.margin_against["static"].rival] for one in shifts],
            "MARGIN": [one.ece["margin"] for one in shifts],
        }
        _bars(left, [label.replace(": ", "\n") for label in study.shifts], errors)
        left.set_title("Error of confidence after a shift (ECE, points)", loc="left", fontweight="bold")
        wrong = {label: [100 - one.accuracy[name] for one in replays] for name, label in SERIES.items()}
        _bars(right, [f"{name}\n{len(one.agents)} agents" for name, one in study.replays.items()], wrong)
        right.set_title("Wrong answers (%)", loc="left", fontweight="bold")
    return svg.getvalue()


def _bars(axes, labels, series):
    places = np.arange(len(labels))
    colours = (charts.STATED, charts.AGENT, charts.OURS)
    for offset, colour, (name, values) in zip((-0.27, 0, 0.27), colours, series.items(), strict=True):
        bars = axes.barh(places + offset, values, 0.25, color=colour, label=name)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.set(yticks=places, yticklabels=labels, xticks=[])
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.grid(visible=False)
    axes.spines["bottom"].set_visible(False)
    axes.legend(loc="upper right")
