"""Structured output: how each method asks for a value, and how the winner becomes the caller's object."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, get_args

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from langchain_core.utils.pydantic import is_basemodel_subclass
from pydantic import BaseModel

from margin_agents.answers.kinds.final_json import FinalJson
from margin_agents.answers.parsing.confidence import split_prose
from margin_agents.errors import InputError, NoAnswerError
from margin_agents.pool.backends.base import NO_TOOLS

Method = Literal["json_schema", "function_calling", "json_mode"]


class CallArguments(FinalJson):
    """The value is the arguments of a forced tool call."""

    def __init__(self, schema: object, compare: Sequence[str] | None, per_field: bool) -> None:
        super().__init__(schema, compare, per_field)
        self.without_tools = FinalJson(schema, compare, per_field)

    def prompt_names(self) -> tuple[str, str]:
        return "chat_call", "confidence"

    def split(self, reply: str) -> tuple[str, float | None]:
        return split_prose(reply)

    def read(self, text: str) -> None:
        return None

    def read_calls(self, tool_calls: Sequence[dict[str, Any]]) -> str | None:
        try:
            return self._accepted(json.loads(tool_calls[0]["function"]["arguments"]))
        except (ValueError, RecursionError):
            return None


def lacks_tools(error: NoAnswerError) -> bool:
    """Did an agent refuse the tool or ignore it, as models on Ollama may?"""
    return any(NO_TOOLS in failure.error or "tool_choice" in failure.error for failure in error.failures)


def arguments_for(
    schema: Any, method: Method, strict: bool | None, compare: Sequence[str] | None, per_field: bool
) -> dict[str, Any]:
    """Give the arguments to bind to the model."""
    if method not in get_args(Method):
        raise InputError(f"method must be one of {', '.join(get_args(Method))}, not {method!r}.")
    if schema is None:
        if method != "json_mode" or compare:
            raise InputError("Give a schema. Only method='json_mode', without compare=, can do without one.")
        return {"response_format": {"type": "json_object"}, "margin_per_field": per_field}
    source = _source(schema)
    if method != "function_calling":  # In JSON mode alone, small models stray from the schema.
        return {"margin_kind": FinalJson(source, compare, per_field)}
    kind = CallArguments(source, compare, per_field)
    if isinstance(source, dict):
        source = {"name": source.get("title", "answer"), "parameters": source} | (
            {"description": source["description"]} if "description" in source else {}
        )
    tool = convert_to_openai_tool(source, strict=strict)
    return {"margin_kind": kind, "tools": [tool], "tool_choice": tool["function"]["name"]}


def response_format_of(wanted: object) -> object:
    """ChatOpenAI also takes a class as `response_format`."""
    if not isinstance(wanted, type):
        return wanted
    return {"type": "json_schema", "json_schema": {"name": wanted.__name__, "schema": _source(wanted)}}


def _source(schema: Any) -> Any:
    """Give a pydantic class, whose validators then judge each reply, or else a JSON Schema."""
    match schema:
        case type() if issubclass(schema, BaseModel):
            return schema
        case {"type": "json_schema", "json_schema": dict(inner)}:
            return _source(inner)
        case {"name": str(name), "schema": dict(inner)}:
            return {"title": name, **inner}
        case dict() if "name" not in schema and schema.get("type") != "function":
            return schema
    try:
        return convert_to_json_schema(schema)
    except ValueError:
        raise InputError(
            f"A schema is a pydantic class, a TypedDict, a JSON Schema or a tool, not {repr(schema)[:80]}."
        ) from None


def parser_for(schema: Any, method: Method, *, include_raw: bool) -> Runnable[AIMessage, Any]:
    """Unlike LangChain's parsers it waits for a whole stream: a part of a value was never voted on."""
    parse = partial(_with_raw if include_raw else _parsed, schema, method)

    async def aparse(message: AIMessage) -> Any:
        return parse(message)

    return RunnableLambda(parse, aparse, name="parse_structured_output")


def _parsed(schema: Any, method: Method, message: AIMessage) -> Any:
    text = str(message.text)
    if message.response_metadata["finish_reason"] == "length":
        raise OutputParserException("Every reply was cut off. Raise max_tokens.", llm_output=text)
    if message.tool_calls and method == "function_calling":
        text = json.dumps(message.tool_calls[0]["args"])
    try:
        if isinstance(schema, type) and is_basemodel_subclass(schema):
            model: Any = schema
            return model.model_validate_json(text) if issubclass(schema, BaseModel) else model.parse_raw(text)
        return json.loads(text)
    except ValueError as error:
        raise OutputParserException(f"The reply doesn't fit the schema: {error}", llm_output=text) from None


def _with_raw(schema: Any, method: Method, message: AIMessage) -> dict[str, Any]:
    try:
        return {"raw": message, "parsed": _parsed(schema, method, message), "parsing_error": None}
    except OutputParserException as error:
        return {"raw": message, "parsed": None, "parsing_error": error}
