"""From a request for a response to a chat request.

LiteLLM's conversion won't do: it drops what needs stored state without a word, and turns hosted tools on.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import AfterValidator, Discriminator, Field, Tag, TypeAdapter
from typing_extensions import TypedDict

from margin_agents.pool import PARAMS
from margin_agents.records import Message
from margin_agents.server import bodies
from margin_agents.server.bodies import (
    Chat,
    Function,
    ImageURL,
    ItemText,
    Lenient,
    NamedSchema,
    Options,
    PDFData,
    Refusal,
    TextOr,
)

_SEND_IT_ALL = "The server keeps no responses. Send the whole conversation as input, and set store to false"
_NEEDS_STATE = {
    "previous_response_id": _SEND_IT_ALL,
    "conversation": _SEND_IT_ALL,
    "prompt": "The server keeps no prompts. Send the text as instructions",
    "background": "The server keeps no responses, so none can be fetched later. Leave it out",
}
_IGNORED = {"include", "max_tool_calls", "prompt_cache_options", "stream_options", "truncation"}
"""No reply has what these ask for or limit. A prompt that is too long is an error, and is never cut."""
_ONLY_IN_CHAT = {"response_format"}


def _refused(advice: str) -> Any:
    def refuse(_: object) -> None:
        raise ValueError(advice)

    return AfterValidator(refuse)


_StoredFile = Annotated[object, _refused("the server keeps and fetches no files. Send the content in base64")]


class _Image(TypedDict):
    type: Literal["input_image"]
    file_id: NotRequired[_StoredFile]
    image_url: ImageURL
    detail: NotRequired[str]


class _File(TypedDict):
    type: Literal["input_file"]
    file_id: NotRequired[_StoredFile]
    file_url: NotRequired[_StoredFile]
    file_data: PDFData
    filename: NotRequired[str]


_Part = Lenient[Annotated[ItemText | Refusal | _Image | _File, Discriminator("type")]]
_Content = TextOr[_Part]


class _Message(TypedDict):
    role: Literal["system", "developer", "user", "assistant"]
    content: _Content


class _Call(TypedDict):
    call_id: str
    name: str
    arguments: str


class _Output(TypedDict):
    call_id: str
    output: _Content


def _type_of(item: Any) -> Any:
    return item.get("type") or ("message" if "role" in item else None) if isinstance(item, dict) else None


_Item = Annotated[
    Annotated[_Message, Tag("message")]
    | Annotated[_Call, Tag("function_call")]
    | Annotated[_Output, Tag("function_call_output")]
    | Annotated[object, AfterValidator(lambda _: {}), Tag("reasoning")],  # Only its own provider can read it.
    Discriminator(
        _type_of,
        custom_error_type="unknown_item",
        custom_error_message="The server keeps no items and runs no tools, so it takes only messages, "
        "function calls and their outputs. Send them whole, and set store to false",
    ),
]


def _is_function(type_: str) -> str:
    if type_ != "function":
        raise ValueError(f"the server runs no {type_[:40]!r} tool. Offer a function that your program runs")
    return type_


class _Typed(TypedDict):
    type: Annotated[str, AfterValidator(_is_function)]


class _Tool(_Typed, Function):
    pass


class _ForcedTool(_Typed):
    name: str


class _Format(NamedSchema):
    type: Literal["text", "json_object", "json_schema"]


class _TextOptions(TypedDict, total=False):
    format: Lenient[_Format]
    verbosity: str


class _Request(TypedDict, total=False):
    model: Required[str]
    input: Required[TextOr[_Item]]
    instructions: str
    max_output_tokens: Annotated[int, Field(ge=1, strict=True)]
    tools: list[Lenient[_Tool]]
    tool_choice: Annotated[
        Annotated[Literal["none", "auto", "required"], Tag("")] | Annotated[_ForcedTool, Tag("parts")],
        Discriminator(lambda choice: "parts" if isinstance(choice, dict) else ""),
    ]
    text: Lenient[_TextOptions]
    top_logprobs: Literal[0]
    stream: bool
    safety_identifier: str
    margin: Lenient[Options]


_request = TypeAdapter(_Request)
_KNOWN = (PARAMS - _ONLY_IN_CHAT) | bodies.IGNORED | _IGNORED | _Request.__annotations__.keys()


def read(body: bytearray) -> tuple[Chat, dict[str, Any]]:
    """Give the chat request that means the same, and its parameters for the models."""
    fields = bodies.fields_in(body)
    for name, advice in _NEEDS_STATE.items():
        if fields.pop(name, None):
            raise bodies.bad_field(name, advice)
    bodies.refuse_unknown(fields, _KNOWN)
    request: dict[str, Any] = dict(bodies.checked(_request, fields))
    items = request["input"]
    messages = [{"role": "user", "content": items}] if isinstance(items, str) else _messages(items)
    if request.get("instructions"):
        messages.insert(0, {"role": "system", "content": request["instructions"]})
    chat = {name: fields[name] for name in fields.keys() & PARAMS} | {"messages": messages}
    chat |= {
        name: request[name] for name in request.keys() & {"model", "stream", "margin", "safety_identifier"}
    }
    if "max_output_tokens" in request:
        chat["max_tokens"] = request["max_output_tokens"]
    if "tools" in request:
        chat["tools"] = [_nested(tool, "function") for tool in request["tools"]]
    if isinstance(choice := request.get("tool_choice"), dict):
        chat["tool_choice"] = _nested(choice, "function")
    text = request.get("text", {})
    if "verbosity" in text:
        chat["verbosity"] = text["verbosity"]
    if "format" in text:
        chat["response_format"] = _nested(text["format"], "json_schema")
    return bodies.chat_in(chat)


def _nested(flat: dict[str, Any], under: str) -> dict[str, Any]:
    rest = {name: value for name, value in flat.items() if name != "type"}
    return {"type": flat["type"], under: rest} if rest else flat


def _messages(items: Sequence[dict[str, Any]]) -> list[Message]:
    """A response's text and its calls are separate items, and make one message in a chat."""
    messages: list[Message] = []
    called: set[str] = set()
    for place, item in enumerate(items):
        last = messages[-1] if messages else {}
        if "arguments" in item:
            if last.get("role") != "assistant":
                messages.append(last := {"role": "assistant", "content": None})
            function = {"name": item["name"], "arguments": item["arguments"]}
            last.setdefault("tool_calls", []).append({"id": item["call_id"], "function": function})
            called.add(item["call_id"])
        elif "output" in item:
            if item["call_id"] not in called:
                raise bodies.bad_field(f"input.{place}", f"This output follows no such call. {_SEND_IT_ALL}")
            messages.append(
                {"role": "tool", "tool_call_id": item["call_id"], "content": _content(item["output"])}
            )
        elif item.get("role") == "assistant" and last.get("tool_calls") and not last["content"]:
            last["content"] = _content(item["content"])
        elif item:
            messages.append({"role": item["role"], "content": _content(item["content"])})
    return messages


def _content(content: str | list[dict[str, Any]]) -> str | list[dict[str, Any]]:
    """Not every provider takes a list in each role, so text alone becomes one string."""
    if isinstance(content, str):
        return content
    parts = list(map(_part, content))
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if "image_url" in part:
        return {"type": "image_url", "image_url": {"url": part["image_url"], "detail": part.get("detail")}}
    if "file_data" in part:
        return {"type": "file", "file": {"file_data": part["file_data"], "filename": part.get("filename")}}
    return {"type": "text", "text": part.get("text", part.get("refusal"))}
