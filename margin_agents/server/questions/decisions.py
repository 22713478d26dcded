"""`POST /v1/decisions`, which OpenAI's clients speak."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import Discriminator, StrictBool, StrictStr, TypeAdapter
from typing_extensions import TypedDict

from margin_agents._util.text import as_written
from margin_agents.questions import Answers, question_of
from margin_agents.server import bodies
from margin_agents.server.bodies import ImageURL, ItemText, Lenient, Refusal, TextOr
from margin_agents.server.questions.shared import Common, Inquiry

_IGNORED = {"prompt_cache_key", "prompt_cache_options"}


class _Data(TypedDict):
    type: Literal["input_json"]
    data: Any


class _Image(TypedDict):
    type: Literal["input_image"]
    image_url: ImageURL


_Content = TextOr[Annotated[ItemText | Refusal | _Data | _Image, Discriminator("type")]]


class _Item(TypedDict, total=False):
    """It is a message, a tool call or a tool's output. All are only read, as part of the state."""

    type: Literal[
        "message", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"
    ]
    role: str
    content: _Content
    call_id: str
    name: str
    arguments: str
    input: str
    output: _Content


class _Option(TypedDict):
    value: StrictStr | StrictBool
    description: NotRequired[str | None]


class _Level(TypedDict):
    label: str
    description: NotRequired[str | None]


class _Question(TypedDict, total=False):
    type: Required[Literal["predicate", "choice", "score"]]
    name: str
    instructions: _Content
    choices: list[_Option]
    levels: list[_Level]


class _Request(Common, total=False):
    model: Required[str]
    input: Required[TextOr[Lenient[_Item]]]
    questions: Required[list[Lenient[_Question]]]


_request = TypeAdapter(_Request)


def read(body: bytearray) -> Inquiry:
    """A question without a name is known by its place in the list."""
    fields = bodies.fields_in(body)
    bodies.refuse_unknown(fields, _Request.__annotations__.keys() | _IGNORED)
    request, images = bodies.checked(_request, fields), list[str]()
    given = {
        question.get("name", str(place)): question for place, question in enumerate(request["questions"])
    }
    if len(given) < len(request["questions"]):
        raise bodies.bad_field("questions", "Two have the same name, so feedback couldn't tell them apart")

    def write(answers: Answers, answered: Sequence[str]) -> dict[str, Any]:
        sent = [
            {"name": question.get("name")}
            | (_answer(answers, name, question) if name in answered else {"type": "refusal"})
            for name, question in given.items()
        ]
        details = {
            "total_tokens": sum(answers.usage.values()),
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {"answers": sent, "usage": answers.usage | details}

    state = _state(request["input"], images)
    questions = {name: question_of(name, _as_systemone(name, question)) for name, question in given.items()}
    unnamed = [name for name, question in given.items() if "name" not in question]
    return Inquiry(request["model"], state, images, questions, request, write, unnamed)


def _state(given: str | Sequence[Mapping[str, Any]], images: list[str]) -> Any:
    if isinstance(given, str):
        return given
    items = [
        {name: _content(value, images) if isinstance(value, list) else value for name, value in item.items()}
        for item in given
    ]
    return items[0].get("content", "") if [item.get("role") for item in items] == ["user"] else items or ""


def _content(parts: str | Sequence[Mapping[str, Any]], images: list[str]) -> Any:
    """Give the text or the data of each part, and move the images to `images`."""
    if isinstance(parts, str):
        return parts
    values = []
    for part in parts:
        if "image_url" in part:
            images.append(part["image_url"])
        values.append(part.get("text", part.get("refusal", part.get("data", f"(attachment {len(images)})"))))
    return values[0] if len(values) == 1 else values


def _as_systemone(name: str, question: _Question) -> dict[str, Any]:
    images: list[str] = []
    converted = {"type": question["type"], "instructions": _content(question.get("instructions", ""), images)}
    if images:
        raise bodies.bad_field("questions", f"{name[:80]!r} holds an image. Put that into the input")
    if question["type"] == "predicate":
        return converted | {"type": "noul"}
    if question["type"] == "score":
        levels = (
            filter(None, [level["label"], level.get("description")]) for level in question.get("levels", ())
        )
        return converted | {"criteria": list(map(": ".join, levels))}
    options = question.get("choices", ())
    criteria = {as_written(option["value"]): option.get("description") for option in options}
    if len(criteria) < len(options):
        raise bodies.bad_field("questions", f"Two choices of {name[:80]!r} read the same. Rename or drop one")
    return converted | {"criteria": criteria}


def _answer(answers: Answers, name: str, question: _Question) -> dict[str, Any]:
    answer, type_ = answers.given[name], question["type"]
    if type_ == "predicate":
        return {"type": type_, "probability": answer.probabilities[0]}
    options: list[dict[str, Any]]
    if type_ != "score":
        options = [{"value": option["value"]} for option in question["choices"]]
        verdict = {"choice": options[answer.pick]["value"]}
    else:
        options = [
            {"value": number, "label": level["label"]} for number, level in enumerate(question["levels"])
        ]
        verdict = {"score": answer.score}
    chances = [
        option | {"probability": chance} for option, chance in zip(options, answer.probabilities, strict=True)
    ]
    return {"type": type_, **verdict, "probabilities": chances, "confidence": answer.confidence}
