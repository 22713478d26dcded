"""Run every model's test on every model's fix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from margin_agents.coding.candidates import UNUSABLE, Candidate
from margin_agents.errors import InputError
from margin_agents.verify.baseline import Baseline, Effect, NewTest
from margin_agents.verify.changes import by_path
from margin_agents.verify.failures import is_malformed, lacking_names

OWN_TEST = 0.5
"""A model that misreads the report gets its fix and its test wrong alike, so its own test counts for half."""


class Entry(NamedTuple):
    """An entry is one agent's reply. A test from an earlier round has no answer."""

    agent: str
    answer: str | None
    test: NewTest | None


class Trial(NamedTuple):
    """A trial says how a new test does on the untouched project."""

    command: str | None
    rejected: str | None = None
    """This says why it doesn't count."""
    doubt: str | None = None
    """It fails as a broken test would, so it counts only if some fix makes it pass."""


@dataclass(frozen=True)
class Table:
    """This says which fix passes which test."""

    entries: Sequence[Entry]
    suite: Mapping[str, Effect]
    """It goes by answer, and has only those whose edits can be used."""
    runs: Mapping[NewTest, Mapping[str, Effect]]
    """It has the tests that count, and their runs by answer."""
    rejected: Mapping[NewTest, str]

    def passed(self, answer: str) -> list[NewTest]:
        return [test for test, runs in self.runs.items() if answer in runs and runs[answer].holds]

    def is_own(self, test: NewTest, answer: str) -> bool:
        """Say whether one and the same agent, and no other, gave both the test and the fix."""
        return (
            len({entry.agent for entry in self.entries if entry.test == test or entry.answer == answer}) == 1
        )

    def is_sound(self, answer: str) -> bool:
        return answer in self.suite and self.suite[answer].holds

    def grade(self, answer: str) -> float | None:
        """Give the weighted share of the models' tests that a fix passes."""
        if not (self.runs and self.is_sound(answer)):
            return None
        return sum(OWN_TEST if self.is_own(test, answer) else 1 for test in self.passed(answer)) / len(
            self.runs
        )

    def faults(self) -> dict[str, int]:
        """A fix can't win against one that breaks less, or that passes all of its tests and more."""
        passed = {answer: {*self.passed(answer), *effect.mended} for answer, effect in self.suite.items()}
        faults = {entry.answer: UNUSABLE for entry in self.entries if entry.answer}
        for answer, own in passed.items():
            rivals = [other for other in passed if self.is_sound(other) == self.is_sound(answer)]
            is_outdone = any(own < passed[other] for other in rivals) or bool(self.runs and not own)
            faults[answer] = int(is_outdone) + (0 if self.is_sound(answer) else UNUSABLE // 2)
        return faults

    def best_tests(self, answer: str) -> list[NewTest]:
        """Of those that the fix passes, the best catches most wrong fixes, and is another agent's."""

        def merit(test: NewTest) -> tuple[int, bool, int]:
            caught = sum(not run.holds for run in self.runs[test].values())
            return caught, not self.is_own(test, answer), -len(test.text)

        return sorted(self.passed(answer), key=merit, reverse=True)


class CrossTesting:
    """Nothing is run twice, however often a cascade or a repair asks for the table."""

    def __init__(self, baseline: Baseline, report: str, candidates: Mapping[str, Candidate]) -> None:
        self._baseline, self._report, self._candidates = baseline, report, candidates
        self._trial, self.effect = cache(self._tried), cache(self._effect)

    def table(self, entries: Sequence[Entry]) -> Table:
        # Two agents may give the same test under different names.
        firsts = {entry.test.text: entry.test for entry in reversed(entries) if entry.test}
        entries = [entry._replace(test=entry.test and firsts[entry.test.text]) for entry in entries]
        usable = [
            entry.answer for entry in entries if entry.answer and not self._candidates[entry.answer].fault
        ]
        suite, runs, rejected = {answer: self.effect(answer) for answer in usable}, {}, {}
        for test in dict.fromkeys(entry.test for entry in entries if entry.test):
            trial = self._trial(test)
            results = (
                {}
                if trial.rejected
                else {answer: self.effect(answer, test, trial.command) for answer in suite}
            )
            is_cured = any(result.holds for result in results.values())
            if reason := trial.rejected or (None if is_cured else trial.doubt):
                rejected[test] = reason
            else:
                runs[test] = results
        return Table(entries, suite, runs, rejected)

    def _effect(self, answer: str, test: NewTest | None = None, command: str | None = None) -> Effect:
        return self._baseline.effect_of(by_path(self._candidates[answer].changes), test, command)

    def _tried(self, test: NewTest) -> Trial:
        commands = self._baseline.commands_for(test)
        for command in commands:
            try:
                effect = self._baseline.effect_of({}, test, command)
            except InputError as error:
                return Trial(command, rejected=str(error))
            # A suite that fails anyway, and names no tests, says nothing about this one.
            if not effect.holds and (command or self._baseline.tells_new_failures):
                return self._judged(test, command, effect)
        return Trial(
            None, rejected="it doesn't fail without a fix" if commands else "the tests can't run such a file"
        )

    def _judged(self, test: NewTest, command: str | None, effect: Effect) -> Trial:
        """A test that asks for a name which only its own fix makes up would fail every other fix."""
        run = effect.outcome.run
        known = () if command else lacking_names(self._baseline.before.run.output)
        lacking = [name for name in lacking_names(run.output) if _has(test.text, name) and name not in known]
        if made_up := [name for name in lacking if not _has(self._report, name)]:
            return Trial(command, rejected=f"it uses {made_up[0]}, which doesn't exist")
        if lacking:
            return Trial(command, doubt=f"it can't find {lacking[0]}, with or without a fix")
        if effect.doubt or run.exceeded:
            return Trial(command, doubt="it can't finish in the sandbox, with or without a fix")
        return Trial(
            command, doubt="it can't run, with or without a fix" if is_malformed(run.output) else None
        )


def _has(text: str, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name)}\b", text))
