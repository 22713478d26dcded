"""A user's verifier, as one task calls it."""

import asyncio
import copy
import inspect
import logging
from collections.abc import Iterable
from functools import partial

from margin_agents._util.threads import call_function
from margin_agents.learning.calibration import check_share
from margin_agents.records import Message
from margin_agents.router.options import Verifier

_log = logging.getLogger("margin_agents")


class Verification:
    def __init__(self, verifier: Verifier, task: str, messages: list[Message]) -> None:
        self.verifier, self._task = verifier, task
        self._messages = messages if _takes_messages(verifier) else None
        self._checked: set[str] = set()
        self.grades: dict[str, float] = {}
        """By answer."""
        self.warnings: list[str] = []

    async def check(self, answers: Iterable[str]) -> None:
        """Each distinct answer is graded once, however often this is called."""
        new = sorted(set(answers) - self._checked)
        self._checked.update(new)
        grades = zip(new, await asyncio.gather(*map(self._grade, new)), strict=True)
        self.grades |= {answer: grade for answer, grade in grades if grade is not None}

    async def _grade(self, answer: str) -> float | None:
        try:
            verifier = self.verifier
            if self._messages is not None:  # a copy each, since a judge may well append its question
                verifier = partial(verifier, messages=copy.deepcopy(self._messages))
            grade = await call_function(verifier, self._task, answer)
            return None if grade is None else check_share(grade, "A verifier's grade")
        except Exception as error:  # a broken verifier is not a wrong answer, and mustn't lose one
            warning = f"The verifier gave no grade. {type(error).__name__}: {error}"
            if warning not in self.warnings:
                self.warnings.append(warning)
                _log.warning("%s", warning)
            return None


def _takes_messages(verifier: Verifier) -> bool:
    """Has it a parameter of that name, besides the task and the answer, that the user left open?"""
    try:
        signature = inspect.signature(verifier)
        taken = signature.bind_partial("task", "answer").arguments
    except (TypeError, ValueError):  # calling it will say what is wrong
        return False
    bound = verifier.keywords if isinstance(verifier, partial) else {}
    return "messages" in signature.parameters.keys() - taken - bound.keys()
