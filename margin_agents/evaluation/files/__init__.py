"""Traces as files: JSON Lines, CSV or xlsx, plain or gzipped."""

from margin_agents.evaluation.files.reading import read_trace
from margin_agents.evaluation.files.writing import json_lines, write_trace

__all__ = ["json_lines", "read_trace", "write_trace"]
