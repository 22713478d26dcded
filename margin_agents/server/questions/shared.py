"""What both protocols share: a request once it is read, and all of a reply but its answers."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fastapi import Response
from pydantic import ConfigDict, StrictFloat, with_config
from typing_extensions import TypedDict

from margin_agents.errors import NoAnswerError, StoreError
from margin_agents.pool.questions import Question
from margin_agents.questions import Answers
from margin_agents.server.bodies import Lenient
from margin_agents.server.errors import HTTPError, json_response

KEY_HEADER, ID_HEADER = "x-margin-key", "x-request-id"
"""Most clients drop the fields that they don't know, but send and show headers."""


@with_config(ConfigDict(extra="forbid"))
class _Options(TypedDict, total=False):
    key: str
    deadline: StrictFloat


class Common(TypedDict, total=False):
    margin: Lenient[_Options]
    user: str
    safety_identifier: str


class Inquiry(NamedTuple):
    model: str
    state: Any
    images: Sequence[str]
    """Each is a data: URL."""
    questions: Mapping[str, Question]
    common: Common
    write: Callable[[Answers, Sequence[str]], dict[str, Any]]
    """It gives the reply's `answers` and `usage`. The questions that are not listed were refused."""
    unnamed: Sequence[str] = ()

    def options(self, headers: Mapping[str, str]) -> dict[str, Any]:
        user = self.common.get("user") or self.common.get("safety_identifier")
        return {
            "key": headers.get(KEY_HEADER),
            "user": user,
            "unnamed": self.unnamed,
            **self.common.get("margin", {}),
        }

    @property
    def attachments(self) -> list[dict[str, Any]]:
        return [{"type": "image_url", "image_url": {"url": url}} for url in self.images]


def reply_to(inquiry: Inquiry, answers: Answers) -> Response:
    """A question without an answer is refused. If none has one, anything but a refusal is an error."""
    errors = list(answers.errors.values())
    if not answers.decisions:
        for error in errors:
            if not isinstance(error, NoAnswerError) or any(
                failure.cause != "refused" for failure in error.failures
            ):
                raise error
    about = {name: {"error": str(error)} for name, error in answers.errors.items()} | {
        name: decision.model_dump(
            mode="json", include={"id", "scope", "evidence", "abstained", "cost", "failures"}
        )
        for name, decision in answers.decisions.items()
    }
    answered = [
        name
        for name in inquiry.questions
        if name in answers.given and not about.get(name, {}).get("abstained")
    ]
    body = {"id": answers.id, "model": inquiry.model, **inquiry.write(answers, answered), "margin": about}
    if lost := next((error for error in errors if isinstance(error, StoreError)), None):
        text = (
            f"{lost} The pool did answer, but not all of this was recorded:\n\n{json.dumps(body['answers'])}"
        )
        raise HTTPError(424, "not_recorded", text, reply=body)
    return json_response(body, headers={ID_HEADER: answers.id})
