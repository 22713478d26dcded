"""What a request may hold. Only the fields that are named here go on to the models.

LiteLLM takes addresses and keys as arguments, downloads the URLs of images and files, and connects to tools
of the type "mcp". Providers run the code of other tool types, and some fetch a schema's references.
"""

import re
from collections.abc import Container, Iterable
from typing import Annotated, Any, Literal, NotRequired, Required, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    StrictFloat,
    Tag,
    TypeAdapter,
    ValidationError,
    with_config,
)
from pydantic_core import from_json
from typing_extensions import TypedDict

from margin_agents.pool import PARAMS
from margin_agents.server.errors import HTTPError

MAX_SCHEMA_DEPTH, MAX_SCHEMA_PARTS = 50, 3000
MAX_FEEDBACK_BYTES = 1_000_000

# This leaves out "code", which is run, and "math", whose answers go through SymPy's parser.
KindName = Literal["open", "text", "number", "choice", "json"]

# These steer a provider's bookkeeping or its price, which is not for a client to choose.
IGNORED = frozenset(
    {"store", "metadata", "prediction", "prompt_cache_key", "prompt_cache_retention", "service_tier"}
)
_NO_LIMIT = {"top_k": (0, -1), "max_tokens": (-1,)}
"""Front ends for local models send these values for a setting that is off."""
_ESCAPES = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")
"""The group is half of a character, as where a client has cut a text short."""
_CLOSED = ConfigDict(extra="forbid")
_BASE64 = r"[A-Za-z0-9+/=\r\n]+$"
_ADVICE = {
    "extra_forbidden": "The server takes no such field. Leave it out",
    "string_pattern_mismatch": "The server fetches nothing. Send the content itself in base64: "
    "an image (PNG, JPEG, GIF, WebP) or a PDF as a data: URL",
}

T = TypeVar("T")


def _self_contained(schema: dict[str, Any]) -> dict[str, Any]:
    nodes: list[tuple[Any, int]] = [(schema, 0)]
    named: set[str] = set()
    for node, depth in nodes:
        if depth > MAX_SCHEMA_DEPTH:
            raise ValueError(f"the schema is over {MAX_SCHEMA_DEPTH} levels deep. Move parts of it to $defs")
        for name in ("$ref", "$dynamicRef", "$recursiveRef") if isinstance(node, dict) else ():
            if isinstance(target := node.get(name), str) and not target.startswith("#"):
                raise ValueError(f"a {name} may point only into its own schema. Put its target in $defs")
        named.update(node if isinstance(node, dict) else ())
        children = node.values() if isinstance(node, dict) else node
        nodes += [(child, depth + 1) for child in children if isinstance(child, dict | list)]
        if len(nodes) > MAX_SCHEMA_PARTS:
            raise ValueError(f"the schema has over {MAX_SCHEMA_PARTS:,} objects and lists. Split the task up")
    if named >= {"patternProperties", "unevaluatedProperties"}:  # jsonschema would run the patterns itself.
        raise ValueError(
            "unevaluatedProperties can't go with patternProperties here. Use additionalProperties"
        )
    return schema


def _without_nulls(fields: Any) -> Any:
    """Many clients write null for what they don't set."""
    if not isinstance(fields, dict):
        return fields
    return {name: value for name, value in fields.items() if value is not None}


Lenient = Annotated[T, BeforeValidator(_without_nulls)]
TextOr = Annotated[
    Annotated[str, Tag("")] | Annotated[list[T], Tag("parts")],
    Discriminator(lambda content: "parts" if isinstance(content, list) else ""),
]
"""This is a text or a list. `checked` leaves the tags out of the path in an error."""
_Schema = Annotated[dict[str, Any], AfterValidator(_self_contained)]
ImageURL = Annotated[str, Field(pattern=rf"^data:image/(png|jpe?g|gif|webp);base64,{_BASE64}")]
PDFData = Annotated[str, Field(pattern=f"^data:application/pdf;base64,{_BASE64}")]


class _Text(TypedDict):
    type: Literal["text"]
    text: str


class ItemText(TypedDict):
    """The Responses and Decisions APIs spell a text part this way."""

    type: Literal["input_text", "output_text"]
    text: str


class Refusal(TypedDict):
    type: Literal["refusal"]
    refusal: str


class _ImageData(TypedDict):
    url: ImageURL
    detail: NotRequired[str]


class _Image(TypedDict):
    type: Literal["image_url"]
    image_url: Lenient[_ImageData]


class _AudioData(TypedDict):
    data: Annotated[str, Field(pattern=f"^{_BASE64}")]
    format: Literal["wav", "mp3"]


class _Audio(TypedDict):
    type: Literal["input_audio"]
    input_audio: _AudioData


class _FileData(TypedDict):
    file_data: PDFData
    filename: NotRequired[str]


class _File(TypedDict):
    type: Literal["file"]
    file: Lenient[_FileData]


_Part = Annotated[_Text | Refusal | _Image | _Audio | _File, Discriminator("type")]


class _Arguments(TypedDict):
    name: str
    arguments: str


class _ToolCall(TypedDict):
    id: str
    type: Annotated[Literal["function"], Field(default="function")]
    function: _Arguments


@with_config(ConfigDict(extra="ignore"))  # Clients send earlier replies back with fields of their own.
class _Message(TypedDict, total=False):
    role: Required[Literal["system", "developer", "user", "assistant", "tool"]]
    content: Annotated[TextOr[_Part] | None, Field(default=None)]
    name: str
    refusal: str
    tool_calls: list[_ToolCall]
    tool_call_id: str


class Function(TypedDict, total=False):
    name: Required[str]
    description: str
    parameters: _Schema
    strict: bool


class _Tool(TypedDict):
    type: Literal["function"]
    function: Lenient[Function]


class _Named(TypedDict):
    name: str


class _ForcedTool(TypedDict):
    type: Literal["function"]
    function: _Named


class NamedSchema(TypedDict, total=False):
    name: str
    description: str
    schema: _Schema
    strict: bool


class _Format(TypedDict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NotRequired[Lenient[NamedSchema]]


class _StreamOptions(TypedDict, total=False):
    include_usage: bool


@with_config(_CLOSED)
class Options(TypedDict, total=False):
    kind: KindName
    choices: list[str] | dict[str, str]
    ordered: StrictBool
    multiple: StrictBool
    compare: list[str] | dict[str, list[str]]
    per_field: StrictBool
    deadline: StrictFloat
    key: str


class Chat(TypedDict, total=False):
    """The server looks into these parts of a chat request. The pool checks the other parameters."""

    model: Required[str]
    messages: Required[list[Lenient[_Message]]]
    tools: list[_Tool]
    tool_choice: Literal["none", "auto", "required"] | _ForcedTool
    parallel_tool_calls: bool
    response_format: Lenient[_Format]
    stream: bool
    stream_options: Lenient[_StreamOptions]
    margin: Lenient[Options]
    safety_identifier: str
    n: Literal[1]
    logprobs: Literal[False]
    modalities: list[Literal["text"]]


@with_config(_CLOSED)
class Feedback(TypedDict, total=False):
    id: str
    key: str
    truth: Any
    correct: StrictBool | StrictFloat
    outcomes: dict[str, Any]
    replace: StrictBool


_chat, _feedback = TypeAdapter(Chat), TypeAdapter(Feedback)
_KNOWN = PARAMS | IGNORED | Chat.__annotations__.keys()


def read_chat(body: bytearray) -> tuple[Chat, dict[str, Any]]:
    """Give the request, and its parameters for the models."""
    fields = fields_in(body)
    refuse_unknown(fields, _KNOWN)
    return chat_in(fields)


def refuse_unknown(fields: Iterable[str], known: Container[str]) -> None:
    for name in fields:
        if name not in known:
            raise bad_field(name, _ADVICE["extra_forbidden"])


def chat_in(fields: dict[str, Any]) -> tuple[Chat, dict[str, Any]]:
    chat = checked(_chat, fields)
    params = {name: chat.get(name, fields[name]) for name in fields.keys() & PARAMS - IGNORED}
    return chat, {name: value for name, value in params.items() if value not in _NO_LIMIT.get(name, ())}


def read_feedback(body: bytearray) -> Feedback:
    if len(body) > MAX_FEEDBACK_BYTES:
        raise HTTPError(
            413,
            "body_too_large",
            f"Feedback takes up to {MAX_FEEDBACK_BYTES:,} bytes. Send the answer alone.",
        )
    return checked(_feedback, fields_in(body))


def fields_in(body: bytearray) -> dict[str, Any]:
    try:
        whole = (
            _ESCAPES.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], body)
            if b"\\ud" in body or b"\\uD" in body
            else body
        )
        fields = from_json(whole, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise HTTPError(400, "invalid_json", f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(fields, dict):
        raise HTTPError(400, "invalid_json", "The body must be a JSON object.")
    return dict(_without_nulls(fields))


def checked(adapter: TypeAdapter[T], fields: dict[str, Any]) -> T:
    try:
        return adapter.validate_python(fields)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(str(step) for step in first["loc"] if step not in ("", "parts"))
        raise bad_field(path, _ADVICE.get(first["type"], first["msg"])) from None


def bad_field(path: str, problem: str) -> HTTPError:
    return HTTPError(400, "invalid_request", f"{path[:200]}: {problem[:300]}.", param=path[:200])
