"""Judge a pool on recorded answers, with no model calls. docs/replay.md is the manual."""

from margin_agents.evaluation.experiments import replay, shift
from margin_agents.evaluation.files import read_trace, write_trace
from margin_agents.evaluation.history import read_history, warm_start
from margin_agents.evaluation.pool_selection import keep
from margin_agents.evaluation.report.page import write_report

__all__ = [
    "keep",
    "read_history",
    "read_trace",
    "replay",
    "shift",
    "warm_start",
    "write_report",
    "write_trace",
]
