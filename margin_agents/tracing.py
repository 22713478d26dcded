"""Spans for OpenTelemetry, by its GenAI conventions. docs/watching.md describes them.

A program that traces has imported the API already. Nobody else needs it installed, or waits for it.
"""

import asyncio
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import Backend
from margin_agents.pool.task import Call, Result, Task
from margin_agents.records import Decision, Failure, Message, text_of
from margin_agents.store import NewGrades
from margin_agents.store.metrics import grade_of_answer

NAME = "margin"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_IN_PROCESS = ("embedded", "function")
_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "ollama_chat": "ollama",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}
"""The conventions have other names for these providers of LiteLLM and LangChain."""
_PARAMS = ("temperature", "top_p", "max_tokens", "frequency_penalty", "presence_penalty", "seed")


@contextmanager
def decision(
    decision_id: str, scope: str, strategy: str | None, messages: Sequence[Message]
) -> Iterator[Callable[[Decision], Decision]]:
    """Yield a function to pass the decision through. Only calls have tokens, or they would count twice."""
    if not (trace := _api()):
        yield lambda made: made
        return
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": NAME,
        "gen_ai.agent.name": NAME,
        "margin.decision.id": decision_id,
        "margin.scope": scope,
        "margin.strategy": strategy,
    }

    def ended(made: Decision) -> Decision:
        names = ("kind", "agent", "probability", "abstained", "verified", "explored", "cost")
        outcome = {f"margin.decision.{name}": getattr(made, name) for name in names}
        span.set_attributes(_known(outcome | {"gen_ai.response.id": made.id}))
        if _captures_text():
            span.set_attributes(_texts(messages, made.text) | _known({"margin.decision.key": made.key}))
        return made

    with _span(trace, f"invoke_agent {NAME}", trace.SpanKind.INTERNAL, attributes) as span:
        yield ended


def traced(call: Call, decision_id: str, backends: Mapping[str, Backend]) -> Call:
    """Give each agent's call a span, which covers all its samples and retries."""
    if not (trace := _api()):
        return call

    async def wrapper(task: Task, agent: Agent) -> Result:
        backend = backends[agent.name]
        provider, model = backend.model_names()
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model,
            **{f"gen_ai.request.{name}": task.params.get(name) for name in _PARAMS},
            "margin.decision.id": decision_id,
            "margin.agent": agent.name,
            "margin.role": "probe" if task.is_probe else "shadow" if agent.shadow else "voter",
        }
        kind = trace.SpanKind.INTERNAL if provider in _IN_PROCESS else trace.SpanKind.CLIENT
        with _span(trace, f"chat {model}", kind, attributes) as span:
            try:
                result = await call(task, agent)
            except asyncio.CancelledError:
                _end_call(trace, span, task, task.meter.failure("nobody waited for it", "late"))
                raise
            finally:  # The provider of a model without a prefix is known only once LiteLLM is loaded.
                provider = backend.model_names()[0]
                span.set_attribute("gen_ai.provider.name", _PROVIDERS.get(provider, provider))
            _end_call(trace, span, task, result)
            return result

    return wrapper


def _end_call(trace: Any, span: Any, task: Task, result: Result) -> None:
    usage = {
        "gen_ai.response.model": next((reply.model for reply in task.meter.replies if reply.model), None),
        "gen_ai.usage.input_tokens": result.input_tokens,
        "gen_ai.usage.output_tokens": result.output_tokens,
        "margin.cost": result.cost,
        "margin.confidence": getattr(result, "confidence", None),
    }
    span.set_attributes(_known(usage))
    if isinstance(result, Failure):
        _fail(trace, span, result.cause, result.error)
    if _captures_text():
        span.set_attributes(_texts(task.messages, getattr(result, "text", None)))


def feedback(news: Iterable[NewGrades], started_ns: int) -> None:
    """Make a span for each graded decision, linked to the one in which some process made it."""
    for stored, given, grades, *_ in news if (trace := _api()) else ():
        record = stored.record
        ids = [int(part, 16) for part in record.span.split("-")] if record.span else []
        links = [trace.Link(trace.SpanContext(*ids, is_remote=True))] if ids else []
        attributes = {
            "margin.decision.id": record.decision.id,
            "margin.scope": record.decision.scope,
            "margin.feedback.form": ", ".join(given) or "withdrawn",
            "margin.feedback.repeat": grades == stored.grades,
            "margin.feedback.truth": grades.truth if _captures_text() else None,
        }
        span = _tracer(trace).start_span(
            f"feedback {NAME}", attributes=_known(attributes), links=links, start_time=started_ns
        )
        if (grade := grade_of_answer(record, grades)) is not None:
            result = {"gen_ai.evaluation.name": "correctness", "gen_ai.evaluation.score.value": grade}
            span.add_event("gen_ai.evaluation.result", result | {"gen_ai.response.id": record.decision.id})
        span.end()


def current_span() -> str | None:
    """Give the span's ids as they are stored, for feedback to link to."""
    if (trace := _api()) and (span := trace.get_current_span()).is_recording():
        return f"{span.get_span_context().trace_id:032x}-{span.get_span_context().span_id:016x}"
    return None


def flush() -> None:
    """Only the SDK's provider holds spans back."""
    if (trace := _api()) and hasattr(provider := trace.get_tracer_provider(), "force_flush"):
        provider.force_flush()


def _api() -> Any:
    """Give the module, if a program has set a provider. Many libraries import it without."""
    trace: Any = sys.modules.get("opentelemetry.trace")
    provider = getattr(trace, "get_tracer_provider", None)  # Another thread may still be importing it.
    return trace if provider and not isinstance(provider(), trace.ProxyTracerProvider) else None


@cache
def _tracer(trace: Any) -> Any:
    return trace.get_tracer("margin_agents")


@contextmanager
def _span(trace: Any, name: str, kind: object, attributes: Mapping[str, Any]) -> Iterator[Any]:
    """Exceptions are not recorded, since their messages quote prompts and replies."""
    quiet = {"record_exception": False, "set_status_on_exception": False}
    with _tracer(trace).start_as_current_span(
        name, kind=kind, attributes=_known(attributes), **quiet
    ) as span:
        try:
            yield span
        except Exception as error:
            _fail(trace, span, type(error).__name__, str(error))
            raise


def _fail(trace: Any, span: Any, cause: str, message: str) -> None:
    span.set_attribute("error.type", cause)
    span.set_status(trace.StatusCode.ERROR, message if _captures_text() else cause)


def _captures_text() -> bool:
    return os.environ.get(CAPTURE, "").lower() in ("true", "span_only", "span_and_event")


def _texts(messages: Sequence[Message], reply: str | None) -> dict[str, str]:
    def message(role: str, text: str) -> dict[str, Any]:
        return {"role": role, "parts": [{"type": "text", "content": text}]}

    texts = {"gen_ai.input.messages": [message(turn["role"], text_of(turn)) for turn in messages]}
    if reply is not None:
        texts["gen_ai.output.messages"] = [message("assistant", reply) | {"finish_reason": "stop"}]
    return {name: json.dumps(value) for name, value in texts.items()}


def _known(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
