"""The page of a replay."""

from collections.abc import Iterator

from margin_agents._util.figures import dollars
from margin_agents._util.paths import StrPath
from margin_agents.evaluation.report import figures, text
from margin_agents.evaluation.results import Kept, Replay, Result, Shift
from margin_agents.reporting import pages
from margin_agents.reporting.pages import paragraph, section

MOST_AGENT_CHARTS = 48
_METHOD = (
    "Every answer was chosen before its outcome was revealed, and each run began with no history. "
    "Intervals are 95%, from a bootstrap over tasks. A verdict needs the paired interval to exclude zero."
)


def write_report(result: Replay | Shift | Kept, path: StrPath) -> None:
    """Write the result of `replay`, `shift` or `keep` as an HTML page."""
    headline, details = text.verdict_parts(result)
    tone = result.against_best.call if isinstance(result, Replay) and result.comparable else ""
    heading = [paragraph(text.setting(result), "small"), pages.headline(headline), paragraph(details, "lede")]
    heading += (paragraph(note, "note") for note in result.notes)
    method = _METHOD if isinstance(result, Kept) else f"{_METHOD} {text.on_order(result)}"
    body = "".join([*_sections(result), paragraph(method, "small")])
    pages.write(path, pages.page(f"Replay of {result.trace}", "".join(heading), _tiles(result), body, tone))


def _tiles(result: Replay | Shift | Kept) -> Iterator[tuple[str, str]]:
    if isinstance(result, Shift):
        for name in (
            "raw",
            result.margin_against["static"].rival,
            result.margin_against["online"].rival,
            "margin",
        ):
            yield f"{result.ece[name]:.1f}", f"{text.CALIBRATORS[name]}, ECE"
        return
    pool = "kept" if isinstance(result, Kept) else result.pool
    lead = result.kept_against["all"].lead if isinstance(result, Kept) else result.against_best.lead
    yield (
        f"{result.accuracy[pool]:.1f}%",
        f"right, over {'the held-out half' if pool == 'kept' else 'all tasks'}",
    )
    yield f"{lead:+z.1f}", f"points against {'the whole pool' if pool == 'kept' else 'the best agent'}"
    if isinstance(result, Replay):
        yield f"{result.ece['raw']:.1f} → {result.ece['margin']:.1f}", "error of confidence (ECE)"
    spent = result.spending[pool]
    yield ((f"{spent.calls:.1f}", "calls a task") if spent.cost is None else (dollars(spent.cost), "a task"))


def _sections(result: Replay | Shift | Kept) -> Iterator[str]:
    if not isinstance(result, Shift):
        ours = "kept" if isinstance(result, Kept) else result.pool
        table = _plotted(text.choice_table(result), result, "accuracy", ours)
        yield section("How often is the chosen answer right?", table)
    if not isinstance(result, Kept):
        yield _calibration(result)
        if isinstance(result, Replay):
            yield _trade_offs(result)
            if result.convergence:
                yield section("How soon does it help?", _table(text.convergence_table(result)))
        yield _trust(result)


def _calibration(result: Replay | Shift) -> str:
    return section(
        "Does 90% sure mean 90% right?",
        paragraph(
            "On the dashed line it does. Confidence runs to the right, and the share that was right runs up. "
            "Dots below the line are overconfident, and larger dots hold more answers."
        ),
        pages.charts(figures.reliabilities(result)),
        paragraph(text.on_calibration(result)) if isinstance(result, Replay) else "",
        _plotted(text.calibration_table(result), result, "ece", "margin"),
    )


def _trade_offs(result: Replay) -> str:
    return section(
        "What does it cost, and what does abstaining buy?",
        _table(text.strategy_table(result)),
        paragraph(text.on_keeping(result)),
        paragraph(text.on_abstention(result)),
        pages.charts([figures.cost(result), figures.coverage(result)], "wide"),
    )


def _trust(result: Replay | Shift) -> str:
    shift_at = result.shift_at if isinstance(result, Shift) else None
    shown = result.agents[:MOST_AGENT_CHARTS]
    charts = (figures.trust(number, agent, result.tasks, shift_at) for number, agent in enumerate(shown, 1))
    return section(
        "How far is each agent trusted?",
        '<p>Task by task through the first run: what the agent <b class="s0">stated</b>, what '
        '<b class="pool">MARGIN made of it</b>, and as dots how often it was right.'
        f"{' The shaded part is after the shift.' if shift_at else ''}</p>",
        pages.charts(charts, "agents"),
        paragraph(f"These are the {len(shown)} most accurate agents.", "small")
        if shown != result.agents
        else "",
    )


def _table(table: text.Table) -> str:
    return pages.table(table.headers, table.rows) + paragraph(table.caption, "small")


def _plotted(table: text.Table, result: Result, measure: str, ours: str) -> str:
    """Each row also shows its figure for `measure` as a dot on its interval."""
    intervals, values = result.intervals[measure], getattr(result, measure)
    ends = [end for interval in intervals.values() for end in interval]
    start, width = min(ends), max(max(ends) - min(ends), 1e-9)
    rows = [
        [label, pages.Span(*(100 * (end - start) / width for end in (low, values[name], high))), *cells]
        for (name, (low, high)), (label, *cells) in zip(intervals.items(), table.rows, strict=True)
    ]
    headers = [table.headers[0], "", *table.headers[1:]]
    return pages.table(headers, rows, ours=list(intervals).index(ours)) + paragraph(table.caption, "small")
