"""A verifier and the judges, as one task calls them."""

import asyncio
import copy
import inspect
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from margin_agents._util.threads import call_function
from margin_agents.errors import InputError
from margin_agents.learning.calibration import check_share
from margin_agents.learning.observation import Check
from margin_agents.pool import Agent, Pool
from margin_agents.pool.agent import is_langchain
from margin_agents.pool.breaker import Breaker
from margin_agents.pool.judging import grade_in, request_to_judge
from margin_agents.pool.prompts import Prompts
from margin_agents.pool.task import Result
from margin_agents.records import Failure, Judgement, Message, Response, summed_usage
from margin_agents.router.budget import Account, check_prices
from margin_agents.router.calls import Caller, Calls
from margin_agents.router.options import Verifier

_log = logging.getLogger("margin_agents")


class Judges:
    """The models among them make a pool of their own, so that each has a breaker."""

    def __init__(
        self, judges: Sequence[Any], caller: Caller, prompts: Prompts, breakers: dict[str, Breaker]
    ) -> None:
        """The `breakers` are the router's, since judges that one ask names don't outlast it."""
        self.functions: dict[Check, Verifier] = {}
        models = []
        for judge in judges:
            if isinstance(judge, str | Agent) or is_langchain(judge):
                models.append(judge)
            elif callable(judge):
                check = check_of("judge", judge)
                twins = sum(other.name.partition(" #")[0] == check.name for other in self.functions)
                self.functions[Check("judge", f"{check.name} #{twins + 1}") if twins else check] = judge
            else:
                raise InputError("Each judge must be a function, a model's name, a chat model or an Agent.")
        if any(isinstance(model, Agent) and model.shadow for model in models):
            raise InputError("A judge can't be a shadow. Leave out shadow=True.")
        pool = Pool(models, concurrency=caller.pool.concurrency, prompts=prompts, is_optional=True)
        pool.breakers.update({name: breakers.setdefault(name, own) for name, own in pool.breakers.items()})
        self.caller, self.models = caller._replace(pool=pool), [Check("judge", name) for name in pool.voters]

    async def check_prices(self) -> None:
        if self.caller.budget and self.models:
            check_prices(await self.caller.pool.prices(self.caller.pool.voters), "budget")


def check_of(role: Any, function: Any) -> Check:
    """A function's worth is kept under its name, and that of another callable under the name of its class."""
    while isinstance(function, partial):
        function = function.func
    return Check(role, getattr(function, "__name__", type(function).__name__).strip("<>"))


class Checking:
    """Each check grades each distinct answer once, however often it is asked."""

    def __init__(self, verifier: Verifier | None, judges: Judges, task: str, messages: list[Message]) -> None:
        self.verifier = verifier and check_of("verifier", verifier)
        self.functions = {self.verifier: verifier} if self.verifier and verifier else {}
        self.functions |= judges.functions
        self.judges, self._task, self._messages = judges, task, messages
        self.grades: defaultdict[str, dict[Check, float]] = defaultdict(dict)
        """These go by answer."""
        self.warnings: list[str] = []
        self.spent = 0.0
        self.deadline = math.inf
        """Model judges are not waited for beyond this moment, by `time.monotonic`."""
        self._asked: set[tuple[Check, str]] = set()
        self._results: defaultdict[str, list[Result]] = defaultdict(list)

    def verifier_grade(self, answer: str) -> float | None:
        return self.grades[answer].get(self.verifier) if self.verifier else None

    async def by_functions(self, answers: Iterable[str], checks: Iterable[Check] | None = None) -> None:
        pairs = self._new(self.functions if checks is None else checks, answers)
        grades = await asyncio.gather(*(self._call(*pair) for pair in pairs))
        for (check, answer), grade in zip(pairs, grades, strict=True):
            if grade is not None:
                self.grades[answer][check] = grade

    async def by_models(
        self, answers: Iterable[str], options: Mapping[str, Any], scope: str, decision_id: str
    ) -> None:
        """`options` are those of the kind, such as its labels."""
        caller = self.judges.caller
        await self.judges.check_prices()
        new = dict.fromkeys(answer for _, answer in self._new(self.judges.models, answers))
        if new and time.monotonic() >= self.deadline:
            self._warn("The judges were not asked, since the deadline had passed.")
            return
        account = Account(caller.budget, scope)
        requests = {answer: request_to_judge(self._messages, answer, options) for answer in new}
        calls = {answer: Calls(caller, requests[answer], account, decision_id, False) for answer in new}
        try:
            heard = await asyncio.gather(*map(self._hear, calls.values()))
        finally:
            for own in calls.values():
                own.cancel()
                self.spent += sum(meter.spent for meter in own.meters)
            await account.settle()
        for answer, results in zip(calls, heard, strict=True):
            for result in sorted(results, key=lambda result: result.agent):
                self._results[result.agent].append(result)
                if isinstance(result, Failure):
                    self._warn(f"The judge {result.agent} gave no grade: {result.error}")
                else:
                    self.grades[answer][Check("judge", result.agent)] = grade_in(result)

    def judgements(self, responses: Sequence[Response]) -> list[Judgement]:
        found = []
        for check in (*self.judges.functions, *self.judges.models):
            grades = {own.agent: self.grades[own.answer].get(check) for own in responses}
            known = {agent: grade for agent, grade in grades.items() if grade is not None}
            if known or check.name in self._results:
                usage = summed_usage(self._results.get(check.name, ()))
                found.append(Judgement(judge=check.name, grades=known, **usage))
        return found

    def _new(self, checks: Iterable[Check], answers: Iterable[str]) -> list[tuple[Check, str]]:
        distinct = set(answers)
        new = sorted({(check, answer) for check in checks for answer in distinct} - self._asked)
        self._asked.update(new)
        return new

    async def _hear(self, calls: Calls) -> list[Result]:
        results: list[Result] = [*await calls.start(calls.caller.pool.voters, stop_early=True)]
        while calls.are_running and (left := self.deadline - time.monotonic()) > 0:
            results += await calls.next(None if math.isinf(left) else left)
        return results + calls.give_up("no reply by the deadline")

    async def _call(self, check: Check, answer: str) -> float | None:
        try:
            function = self.functions[check]
            if _takes_messages(function):  # Each gets a copy, since a judge may well append its question.
                function = partial(function, messages=copy.deepcopy(self._messages))
            grade = await call_function(function, self._task, answer)
            return None if grade is None else check_share(grade, f"A {check.role}'s grade")
        except Exception as error:  # A broken check is not a wrong answer, and mustn't lose one.
            who = "verifier" if check == self.verifier else f"judge {check.name}"
            self._warn(f"The {who} gave no grade. {type(error).__name__}: {error}")
            return None

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)
            _log.warning("%s", warning)


def _takes_messages(function: Verifier) -> bool:
    """Has it a parameter of that name, besides the task and the answer, that the user left open?"""
    try:
        signature = inspect.signature(function)
        taken = signature.bind_partial("task", "answer").arguments
    except (TypeError, ValueError):  # Calling it will say what is wrong.
        return False
    bound = function.keywords if isinstance(function, partial) else {}
    return "messages" in signature.parameters.keys() - taken - bound.keys()
