"""The picture of docs/results.md."""

from margin_agents.reporting.charts import Axis, Chart

SERIES = {
    "best_agent": "Best single agent",
    "margin": "MARGIN vote (Eq. 8)",
    "learned": "Learned vote (default)",
}
WIDTH, HEIGHT, HEADING = 580, 360, 50
STYLE = (
    "text { font: 12px system-ui, sans-serif; fill: #667085 } .title { font-weight: bold; fill: #1c2430 } "
    ".s0 { fill: #e07b28 } .s1 { fill: #98a2b3 } .s2 { fill: #1f6fd6 }"
)


def overview(study):
    """Draw the calibration after each shift, and each vote against the best agent."""
    shifts, replays = study.shifts.values(), study.replays.values()
    errors = {
        "As stated": [shift.ece["raw"] for shift in shifts],
        "Best static method": [shift.ece[shift.margin_against["static"].rival] for shift in shifts],
        "MARGIN": [shift.ece["margin"] for shift in shifts],
    }
    wrong = {label: [100 - replay.accuracy[name] for replay in replays] for name, label in SERIES.items()}
    pools = [f"{name}, {len(replay.agents)} agents" for name, replay in study.replays.items()]
    return side_by_side(
        bars("Error of confidence after a shift (ECE, points)", list(study.shifts), errors),
        bars("Wrong answers (%)", pools, wrong),
    )


def bars(title, labels, series):
    longest = max((value for values in series.values() for value in values), default=0)
    rows = Axis(max(len(labels), 1) - 0.5, -0.5, list(enumerate(labels)))
    left = 6 * max(map(len, labels), default=0) + 40
    chart = Chart(title, "Lower is better", Axis(0, 1.1 * longest or 1, []), rows, WIDTH, HEIGHT, left)
    for number, (name, values) in enumerate(series.items()):
        chart.legend.append((name, f"s{number}"))
        for row, value in enumerate(values):
            middle = row + 0.28 * (number - 1)
            chart.box(f"s{number}", (0, middle - 0.13), (value, middle + 0.13), name)
            chart.label((value, middle), f"{value:.1f}")
    return chart


def side_by_side(*charts):
    """A file of its own has no page around it, so it carries its titles, legends and style."""
    parts = [f"<style>{STYLE}</style>", '<rect width="100%" height="100%" fill="white"/>']
    for place, chart in enumerate(charts):
        parts.append(f'<g transform="translate({place * WIDTH})">')
        parts.append(f'<text class="title" x="20" y="22">{chart.title}</text>')
        for number, (name, css) in enumerate(chart.legend):
            parts.append(f'<text class="{css}" x="{20 + 160 * number}" y="42">■ {name}</text>')
        parts.append(f'<svg y="{HEADING}" width="{WIDTH}" height="{HEIGHT}">{chart.svg()}</svg></g>')
    frame = f'viewBox="0 0 {len(charts) * WIDTH} {HEADING + HEIGHT}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
