"""A `NoAnswerError` that is the caller's own fault is also the error by which LangChain knows that fault."""

from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError

from margin_agents.errors import NoAnswerError


class TooLongError(NoAnswerError, ContextOverflowError):
    """LangChain's summarisation recovers from it."""


class RejectedError(NoAnswerError, ModelInvalidRequestError):
    """No retry would help."""


def for_langchain(error: NoAnswerError) -> NoAnswerError:
    family = {"too_long": TooLongError, "rejected": RejectedError}.get(error.callers_fault or "")
    return family(error.failures) if family else error
