"""MarginClassifier: a pool as a LangChain decision model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from langchain_core.decisions import BaseDecisionModel, ClassifierResponse, Question, State
from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    is_data_content_block,
)
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from margin_agents._util.threads import call_function, run_sync
from margin_agents.errors import AbstainedError, InputError, NoAnswerError
from margin_agents.langchain.config import configured, take_entries
from margin_agents.langchain.errors import for_langchain
from margin_agents.langchain.messages import MODEL_NAME, task_of
from margin_agents.langchain.options import fields_from
from margin_agents.pool import Agent
from margin_agents.pool.agent import Model
from margin_agents.pool.backends.langchain import outside_the_run
from margin_agents.questions import Classifier, question_of, teach_answers
from margin_agents.records import explain
from margin_agents.router import Router

_OPENAI_MEDIA = ("image_url", "input_audio", "file")


class MarginClassifier(BaseDecisionModel):
    """This LangChain decision model puts typed questions to a pool, and learns from their outcomes.

    Beside its own fields it takes the options of `Router`. It hands `timeout`, `max_retries`, `api_key` and
    `base_url` to its agents. See docs/decisions.md#marginclassifier.
    """

    model_config = ConfigDict(hide_input_in_errors=True, arbitrary_types_allowed=True)

    model: str = MODEL_NAME
    router: Router = Field(exclude=True, repr=False)
    """This holds the pool and the store. You can pass an existing one in place of `agents`."""
    scope: str | None = None
    """Each question has a scope of its own below this one."""
    on_abstain: Literal["raise", "return"] = "raise"
    """When the pool abstains, `"raise"` raises `AbstainedError`, and `"return"` returns the answer."""
    _classifier: Classifier

    def __init__(self, agents: Sequence[Agent | Model] = (), **options: Any) -> None:
        fields = fields_from(agents, options, {*type(self).model_fields, "model_kwargs"})
        for name in fields.pop("model_kwargs").keys() - {"seed"}:
            raise InputError(
                f"{name}= is no option here. Give it to the chat models: Agent(model, {name}=...)."
            )
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(f"Bad option for MarginClassifier ({explain(error)}).") from None
        self._classifier = Classifier(self.router)

    @property
    def _provider(self) -> str:
        return MODEL_NAME

    def feedback(
        self,
        request_id: str | None = None,
        *,
        truth: Mapping[str, Any],
        key: str | None = None,
        replace: bool = False,
    ) -> int:
        """Give the right answers to some questions: a bool, an option's name, or a level's number.

        Name the request by its response's `request_id`, or by its config's `margin_key`. Returns the number
        of answers for which this was news.
        """
        return teach_answers(self.router, request_id, key, truth, replace)

    async def afeedback(
        self,
        request_id: str | None = None,
        *,
        truth: Mapping[str, Any],
        key: str | None = None,
        replace: bool = False,
    ) -> int:
        """Give feedback from async code."""
        news: int = await call_function(teach_answers, self.router, request_id, key, truth, replace)
        return news

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> MarginClassifier:
        """Every copy shares the router."""
        return self.model_copy()

    def _classify(self, state: State, questions: dict[str, Question]) -> ClassifierResponse:
        return run_sync(self._aclassify(state, questions))

    async def _aclassify(self, state: State, questions: dict[str, Question]) -> ClassifierResponse:
        options: dict[str, Any] = {"scope": self.scope} | take_entries(configured(None))
        options.pop("kind", None)  # It is meant for the run's chat models.
        given = {name: _plain_question(name, question) for name, question in questions.items()}
        attachments: list[Mapping[str, Any]] = []
        state = _plain(state, attachments)
        read = {name: question_of(name, question) for name, question in given.items()}
        with outside_the_run():
            answers = await self._classifier.answer(state, attachments, read, **options)
        for name in given:
            if error := answers.errors.get(name):
                error = for_langchain(error) if isinstance(error, NoAnswerError) else error
                error.add_note(f"The question was {name!r}.")
                raise error
            if (
                (decision := answers.decisions.get(name))
                and decision.abstained
                and self.on_abstain == "raise"
            ):
                raise AbstainedError(decision)
        sent = {name: answers.as_sent(name, question.get("criteria")) for name, question in given.items()}
        response = {"model": self.model, "answers": sent, "usage": answers.usage, "request_id": answers.id}
        return ClassifierResponse.model_validate(response)


def _plain_question(name: object, question: object) -> dict[str, Any]:
    if not (isinstance(name, str) and isinstance(question, BaseModel | Mapping)):
        raise InputError('questions maps names to questions, as in {"urgent": Noul(instructions="...")}.')
    media: list[Mapping[str, Any]] = []
    plain: dict[str, Any] = _plain(
        question.model_dump() if isinstance(question, BaseModel) else question, media
    )
    if media:
        raise InputError(f"The question {name[:80]!r} holds an image or a file. Put that into the state.")
    return plain


def _plain(value: Any, attachments: list[Mapping[str, Any]]) -> Any:
    """Turn messages and other objects into JSON data, and move the media in them to `attachments`."""
    if isinstance(value, BaseMessage):
        messages = _plain(task_of(value), attachments)
        return messages[0] if len(messages) == 1 else messages
    if isinstance(value, Mapping):
        if (value.get("type") in _OPENAI_MEDIA and value["type"] in value) or is_data_content_block(
            dict(value)
        ):
            attachments += task_of(HumanMessage([dict(value)]))[0]["content"]
            return f"(attachment {len(attachments)})"
        return {str(key): _plain(item, attachments) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, attachments) for item in value]
    try:
        return to_jsonable_python(value)
    except (PydanticSerializationError, UnicodeError):
        if isinstance(value, str):  # Half a character is mended later.
            return value
        raise InputError(
            f"A {type(value).__name__} can't be sent to a model. Give text, JSON data or messages."
        ) from None
