"""Ask a pool of models, learn how far to trust each, and get the best answer with an honest probability."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from margin_agents.errors import (
    AbstainedError,
    BudgetError,
    FeedbackConflictError,
    InputError,
    MarginError,
    MissingExtraError,
    NoAnswerError,
    StoreError,
    UnknownDecisionError,
)

if TYPE_CHECKING:
    from margin_agents.answers import Kind
    from margin_agents.learning.calibration import MarginCalibrator
    from margin_agents.pool import Agent, default_models
    from margin_agents.records import Decision, Failure, Response
    from margin_agents.reporting.status import Status
    from margin_agents.router import Router

__all__ = [
    "AbstainedError",
    "Agent",
    "BudgetError",
    "Decision",
    "Failure",
    "FeedbackConflictError",
    "InputError",
    "Kind",
    "MarginCalibrator",
    "MarginError",
    "MissingExtraError",
    "NoAnswerError",
    "Response",
    "Router",
    "Status",
    "StoreError",
    "UnknownDecisionError",
    "default_models",
]

# Imported on first use, so that the command line and the calibrator alone start quickly.
_HOMES = {
    "Agent": "pool",
    "Decision": "records",
    "Failure": "records",
    "Kind": "answers",
    "MarginCalibrator": "learning.calibration",
    "Response": "records",
    "Router": "router",
    "Status": "reporting.status",
    "default_models": "pool",
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
