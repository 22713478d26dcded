"""A request's questions are put to the pool at once, each as a task of its own."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from margin_agents._util.labels import check_label
from margin_agents._util.text import as_written
from margin_agents._util.threads import call_function
from margin_agents.answers import Kind, make_kind
from margin_agents.errors import BudgetError, InputError, MarginError, NoAnswerError, StoreError
from margin_agents.pool.prompts import quotable
from margin_agents.pool.questions import Asked, Question, Questionnaire
from margin_agents.questions import naming
from margin_agents.questions.reading import QuestionKind
from margin_agents.records import Decision, Failure, Message, Response, with_whole_characters
from margin_agents.router import Router
from margin_agents.router.inputs import MAX_TASK, check_pool

MOST_QUESTIONS = 128
MOST_TEXT = 8 * MAX_TASK
"""Each question's task holds the state, and together they may have so many characters."""
HEAD_START = 0.02
"""The first question has so many seconds to send a shared call. The others get ready while that runs."""
PARENT_SCOPE = "question"


class Answer(NamedTuple):
    """This is the pool's answer to one question."""

    probabilities: list[float]
    """They are in the order of the question's options."""
    pick: int

    @property
    def confidence(self) -> float:
        return self.probabilities[self.pick]

    @property
    def score(self) -> float:
        return sum(level * probability for level, probability in enumerate(self.probabilities))


@dataclass
class Answers:
    """This is what came of a request. A question that has no answer has an error."""

    id: str
    questions: Mapping[str, Question]
    given: dict[str, Answer] = field(default_factory=dict)
    decisions: dict[str, Decision] = field(default_factory=dict)
    errors: dict[str, MarginError] = field(default_factory=dict)
    """One whose decision could not be recorded has both."""

    def as_sent(self, name: str, criteria: Any) -> dict[str, Any]:
        """Put an answer into the shape of `/v1/systemone`. The `criteria` are the caller's own."""
        answer, type_ = self.given[name], self.questions[name].type
        if type_ == "noul":
            return {"type": type_, "noul": answer.probabilities[0]}
        keys = [str(level) for level in range(len(criteria))] if type_ == "score" else list(criteria)
        own: dict[str, Any] = {"choice": keys[answer.pick]}
        if type_ == "score":
            own = {"score": answer.score, "legend": dict(zip(keys, criteria, strict=True))}
        probabilities = dict(zip(keys, answer.probabilities, strict=True))
        return {"type": type_, **own, "probabilities": probabilities, "confidence": answer.confidence}

    @property
    def failures(self) -> list[Failure]:
        """These are the failures on the questions that nobody answered."""
        return [failure for error in self.errors.values() for failure in getattr(error, "failures", ())]

    @property
    def usage(self) -> dict[str, int]:
        """Clients insist on numbers, so what an agent doesn't report counts as 0."""
        results: list[Response | Failure] = [*self.failures]
        for decision in self.decisions.values():
            results += [*decision.responses, *decision.failures]
        names = "input_tokens", "output_tokens"
        return {name: sum(getattr(result, name) or 0 for result in results) for name in names}


class Classifier:
    def __init__(self, router: Router) -> None:
        check_pool(router.agents)
        self.router, self._scopes = router, naming.Scopes(router)

    async def answer(
        self,
        state: Any,
        attachments: Sequence[Mapping[str, Any]],
        questions: Mapping[str, Question],
        *,
        scope: str | None = None,
        key: str | None = None,
        user: str | None = None,
        deadline: float | None = None,
        unnamed: Sequence[str] = (),
    ) -> Answers:
        """A bad request raises before any model is paid. The `unnamed` are known by their wording alone."""
        state, parent = with_whole_characters(state), scope or self.router.options["scope"] or PARENT_SCOPE
        text = quotable(as_written(state))
        _check(text, attachments, questions)
        answers = Answers(naming.new_request_id(), questions)
        answers.given |= {name: Answer([1.0], 0) for name, own in questions.items() if len(own.options) == 1}
        unsettled = {name: own for name, own in questions.items() if name not in answers.given}
        questionnaire = Questionnaire(state, attachments, unsettled)
        asks = {name: _asked(questionnaire, name) for name in unsettled}
        scopes = {
            name: naming.scope_of(parent, "" if name in unnamed else name, unsettled[name]) for name in asks
        }
        for label, what in ((key, "A key"), (user, "A user"), *((own, "A scope") for own in scopes.values())):
            if label is not None:
                check_label(label, what)
        if not self._scopes.knows(parent, scopes.values()):
            await call_function(self._scopes.admit, parent, list(scopes.values()))

        async def ask(name: str, asked: Asked, kind: Kind) -> None:
            try:
                decision: Decision | None = await self.router.aask(
                    [_task(text, asked)],
                    kind=kind,
                    scope=scopes[name],
                    key=key or answers.id,
                    user=user,
                    deadline=deadline,
                    asked=asked,
                    decision_id=naming.decision_id(answers.id, name),
                )
            except (NoAnswerError, BudgetError, StoreError) as error:
                answers.errors[name], decision = _explained(error), getattr(error, "decision", None)
            if decision:
                labels = list(decision.probabilities)
                answers.given[name] = Answer(
                    list(decision.probabilities.values()), labels.index(decision.answer)
                )
                answers.decisions[name] = decision

        try:
            async with asyncio.TaskGroup() as group:
                for number, (name, (asked, kind)) in enumerate(asks.items()):
                    started = group.create_task(ask(name, asked, kind))
                    if number == 0:
                        await asyncio.wait([started], timeout=HEAD_START)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return answers


def _check(text: str, attachments: Sequence[object], questions: Mapping[str, Question]) -> None:
    if not 1 <= len(questions) <= MOST_QUESTIONS:
        raise InputError(f"A request takes 1 to {MOST_QUESTIONS} questions, and this has {len(questions)}.")
    if not (text.strip() or attachments):
        raise InputError("The state is empty. Give the text or the data that the questions are about.")
    sizes = [len(text) + len(as_written(question.as_sent())) + 100 for question in questions.values()]
    if max(sizes) > MAX_TASK or sum(sizes) > MOST_TEXT:
        raise InputError(
            f"The state and a question may have {MAX_TASK:,} characters, and {MOST_TEXT:,} summed over the "
            "questions. Shorten the state, or split the questions up."
        )


def _asked(questionnaire: Questionnaire, name: str) -> tuple[Asked, Kind]:
    """Also give the kind that the vote goes by. It has no descriptions, which may be private."""
    question = questionnaire.questions[name]
    try:
        for_models, stored = QuestionKind(list(question.options)), naming.stored_labels(question)
    except InputError as error:
        raise InputError(f"The question {name[:80]!r} can't be asked. {error}") from None
    labels = [stored.get(label, label) for label in for_models.options()["choices"]]
    # A decision model answers with the caller's own spelling, which may have spaces around it.
    stored |= dict(zip(question.options, labels, strict=True))
    return Asked(questionnaire, name, for_models, stored), make_kind(
        choices=labels, ordered=question.type == "score"
    )


def _task(text: str, asked: Asked) -> Message:
    """Chat models, judges and reviewers all see this."""
    question, attachments = asked.question, asked.questionnaire.attachments
    labels = dict(question.options) if any(question.options.values()) else list(question.options)
    instructions = as_written(question.instructions) or "Which label fits the text?"
    content = f"<text>\n{text}\n</text>\n\nQuestion: {instructions}\nLabels: {as_written(labels)}"
    return {
        "role": "user",
        "content": [*attachments, {"type": "text", "text": content}] if attachments else content,
    }


def _explained(error: MarginError) -> MarginError:
    """A shared call has its own reservation, so an ask knows its refusal only as an agent's failure."""
    if isinstance(error, NoAnswerError) and {failure.cause for failure in error.failures} == {"budget"}:
        return BudgetError(
            f"No agent was asked: {error.failures[0].error}. Raise the budget, or add a free agent."
        )
    return error
