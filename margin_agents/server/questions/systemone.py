"""`POST /v1/systemone`, which Ollama's and LiteLLM's clients speak."""

from collections.abc import Sequence
from typing import Annotated, Any, Required

from pydantic import BeforeValidator, ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from margin_agents.questions import Answers, question_of
from margin_agents.server import bodies
from margin_agents.server.bodies import ImageURL, Lenient
from margin_agents.server.questions.shared import Common, Inquiry

_IGNORED = {"keep_alive"}
_IMAGE_TYPES = {"iVBOR": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
"""This is how each sort of file begins in base64."""

_Content = str | dict[str, Any] | list[Any]


def _as_url(image: object) -> object:
    """Ollama's client sends bare base64, and LiteLLM may send an object."""
    if isinstance(image, dict):
        return f"data:{image.get('content_type')};base64,{image.get('base64')}"
    types = [
        type_ for start, type_ in _IMAGE_TYPES.items() if isinstance(image, str) and image.startswith(start)
    ]
    return f"data:image/{types[0]};base64,{image}" if types else image


@with_config(ConfigDict(extra="forbid"))
class _Question(TypedDict, total=False):
    type: Required[str]
    instructions: _Content
    criteria: Any


class _Request(Common, total=False):
    model: Required[str]
    state: Required[_Content]
    questions: Required[dict[str, Lenient[_Question]]]
    images: list[Annotated[ImageURL, BeforeValidator(_as_url)]]


_request = TypeAdapter(_Request)


def read(body: bytearray) -> Inquiry:
    fields = bodies.fields_in(body)
    bodies.refuse_unknown(fields, _Request.__annotations__.keys() | _IGNORED)
    request = bodies.checked(_request, fields)
    given = request["questions"]

    def write(answers: Answers, answered: Sequence[str]) -> dict[str, Any]:
        sent = {name: answers.as_sent(name, given[name].get("criteria")) for name in answered}
        return {"answers": sent, "usage": answers.usage}

    questions = {name: question_of(name, question) for name, question in given.items()}
    return Inquiry(request["model"], request["state"], request.get("images", ()), questions, request, write)
