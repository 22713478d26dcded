"""The routes."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response

from margin_agents._util.labels import check_label
from margin_agents._util.threads import call_function
from margin_agents.answers import built_in_class, make_kind
from margin_agents.chat import Completion, complete, completion_of, stream
from margin_agents.errors import InputError, NoAnswerError, StoreError, UnknownDecisionError
from margin_agents.questions import Classifier, is_about_questions, teach_answers
from margin_agents.records import Failure
from margin_agents.router import Router, store_of
from margin_agents.router.inputs import check_pool
from margin_agents.router.options import Listener
from margin_agents.server import bodies, questions, replies, responses
from margin_agents.server.access import Access
from margin_agents.server.errors import HTTPError, json_response
from margin_agents.server.limits import Capacity, read_json_body, while_connected
from margin_agents.server.metrics import Metrics
from margin_agents.server.middleware import HEALTH, Middleware

MODEL = "margin"
HEALTH_SECONDS = 5

_log = logging.getLogger("margin_agents")


def create_app(
    router: Router,
    *,
    api_key: str | None = None,
    scopes: Sequence[str] = (),
    max_requests: int = 128,
    max_body: int = 8_000_000,
) -> FastAPI:
    """Make an ASGI app that serves `router` as the model "margin". See docs/server.md.

    Args:
        api_key: Clients must send this key. Without one, only programs on this machine are served.
        scopes: Each is served as the model `margin/<scope>`, and learned separately.
        max_requests: This many chat requests may be in flight. As many again may bring feedback.
        max_body: A request's body may have this many bytes.
    """
    check_pool(router.agents)
    if isinstance(scopes, str):
        raise InputError(f"Give the scopes as a list, as in [{scopes!r}].")
    for scope in scopes:
        check_label(scope, "A scope")
    for name, limit in (("max_requests", max_requests), ("max_body", max_body)):
        if not isinstance(limit, int) or limit < 1:
            raise InputError(f"{name} must be a whole number from 1 up, not {limit!r}.")
    store_of(router).database.migrate()  # Otherwise the first request would wait for it.
    routes = _Routes(router, scopes, max_requests, max_body)
    app = FastAPI(
        openapi_url=None, redirect_slashes=False, exception_handlers={404: _no_route, 405: _no_route}
    )
    app.add_middleware(Middleware, Access(api_key), routes.metrics)
    app.add_api_route("/v1/chat/completions", routes.chat, methods=["POST"])
    app.add_api_route("/v1/responses", routes.respond, methods=["POST"])
    app.add_api_route("/v1/systemone", routes.systemone, methods=["POST"])
    app.add_api_route("/v1/decisions", routes.decisions, methods=["POST"])
    app.add_api_route("/v1/feedback", routes.feedback, methods=["POST"])
    app.add_api_route("/v1/models", routes.models)
    app.add_api_route("/v1/models/{name:path}", routes.model)
    app.add_api_route(HEALTH, routes.health, methods=["GET", "HEAD"])
    app.add_api_route("/metrics", routes.metrics.report)
    return app


class _Routes:
    def __init__(self, router: Router, scopes: Sequence[str], max_requests: int, max_body: int) -> None:
        self.metrics = Metrics()
        self._router, self._classifier, self._max_body = router, Classifier(router), max_body
        self._scopes: dict[str, str | None] = {MODEL: None, **{f"{MODEL}/{scope}": scope for scope in scopes}}
        # They are counted apart, so that a server full of slow chats still takes feedback.
        self._chats, self._feedback = Capacity(max_requests), Capacity(max_requests)
        self._started = int(time.time())
        self._probe: asyncio.Task[bool] | None = None

    async def chat(self, request: Request) -> Response:
        return await self._turn(request, bodies.read_chat, replies.whole, replies.events)

    async def respond(self, request: Request) -> Response:
        return await self._turn(request, responses.read, responses.whole, responses.events)

    async def systemone(self, request: Request) -> Response:
        return await self._classify(request, questions.systemone.read)

    async def decisions(self, request: Request) -> Response:
        return await self._classify(request, questions.decisions.read)

    async def _classify(self, request: Request, read: Callable[[bytearray], questions.Inquiry]) -> Response:
        with self._chats.place(), self.metrics.in_flight.track_inprogress():
            inquiry = read(await read_json_body(request, self._max_body))
            options = inquiry.options(request.headers)
            options["scope"] = self._scope_of(inquiry.model)
            answering = self._classifier.answer(
                inquiry.state, inquiry.attachments, inquiry.questions, **options
            )
            answers = await while_connected(request, answering)
        for decision in answers.decisions.values():
            self.metrics.decision(decision)
        self.metrics.failures(answers.failures)
        return questions.reply_to(inquiry, answers)

    async def _turn(
        self,
        request: Request,
        read: Callable[[bytearray], tuple[bodies.Chat, dict[str, Any]]],
        whole: Callable[[Completion, bodies.Chat], Response],
        events: Callable[..., AsyncIterator[str]],
    ) -> Response:
        async with AsyncExitStack() as held:
            held.enter_context(self._chats.place())
            held.enter_context(self.metrics.in_flight.track_inprogress())
            chat, params = read(await read_json_body(request, self._max_body))
            if not chat.get("stream"):
                return whole(await while_connected(request, self._complete(chat, params)), chat)
            parts = await held.enter_async_context(aclosing(stream(partial(self._complete, chat, params))))
            first = await while_connected(request, anext(parts))
            return replies.Streamed(events(first, parts, chat), held.pop_all())

    async def feedback(self, request: Request) -> Response:
        with self._feedback.place():
            given: dict[str, Any] = dict(bodies.read_feedback(await read_json_body(request, self._max_body)))
            decision_id = given.pop("id", None)
            if decision_id and decision_id.startswith(replies.UNDECIDED):
                raise UnknownDecisionError(
                    "Every reply was cut off, so nothing was decided or takes feedback."
                )
            news = await self._teach(decision_id, given)
        self.metrics.feedback(news)
        named = {"id": decision_id} if decision_id else {"key": given["key"]}
        return json_response({**named, "object": "feedback", "recorded": bool(news)})

    async def _teach(self, id_: str | None, given: dict[str, Any]) -> int:
        about = self._router, id_, given.get("key")
        may_be_answers = id_ or isinstance(given.get("truth"), dict)
        if not (may_be_answers and await call_function(is_about_questions, *about)):
            return await self._router.afeedback(id_, **given)
        truth = None if given.keys() & {"correct", "outcomes"} else given.get("truth")
        news: int = await call_function(teach_answers, *about, truth, given.get("replace", False))
        return news

    async def models(self) -> Response:
        return json_response({"object": "list", "data": [self._described(name) for name in self._scopes]})

    async def model(self, name: str) -> Response:
        self._scope_of(name)
        return json_response(self._described(name))

    async def health(self) -> Response:
        """Anyone may call it, so callers share one probe, and learn nothing of the cause."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._store_answers())
        probe = self._probe
        await asyncio.wait([probe], timeout=HEALTH_SECONDS)
        if not (probe.done() and probe.result()):
            raise HTTPError(503, "store_unavailable", "The store does not answer. See the server's log.")
        return json_response({"status": "ok"})

    async def _store_answers(self) -> bool:
        try:
            await call_function(self._router.decisions, secrets.token_hex())
        except StoreError as error:
            _log.warning("%s", error)
            return False
        return True

    async def _complete(
        self, chat: bodies.Chat, params: dict[str, Any], listener: Listener | None = None
    ) -> Completion:
        scope, options = self._scope_of(chat["model"]), chat.get("margin", {})
        kind: Any = options.get("kind")
        named = built_in_class(kind or "json")
        if options.get("per_field") and ("choices" in options or not (named and named.structured)):
            raise InputError("per_field merges JSON replies. Leave it out, or else kind and choices.")
        if options.keys() & {"choices", "ordered", "multiple"}:
            ordered, multiple = options.get("ordered"), options.get("multiple")
            kind = make_kind(
                kind or "text", choices=options.get("choices"), ordered=ordered, multiple=multiple
            )
        messages = [dict(message) for message in chat["messages"]]
        try:
            completion = await complete(
                self._router,
                messages,
                params,
                kind=kind,
                scope=scope,
                key=options.get("key"),
                user=None if params.get("user") else chat.get("safety_identifier") or None,
                compare=options.get("compare"),
                per_field=options.get("per_field", False),
                deadline=options.get("deadline"),
                listener=listener,
            )
        except NoAnswerError as error:
            self.metrics.failures(error.failures)
            raise
        except StoreError as error:
            if error.decision is None:
                raise
            _log.warning("An answer was not recorded. %s", error)
            self.metrics.decision(error.decision)
            raise replies.unrecorded(error, completion_of(error.decision)) from None
        if completion.decision:
            self.metrics.decision(completion.decision)
        else:
            self.metrics.failures([Failure(**failure) for failure in completion.margin["failures"]])
        return completion

    def _scope_of(self, model: str) -> str | None:
        if model not in self._scopes:
            message = f"There is no model {model[:100]!r} here. Ask for {' or '.join(self._scopes)}."
            raise HTTPError(404, "model_not_found", message, param="model")
        return self._scopes[model]

    def _described(self, model: str) -> dict[str, Any]:
        return {"id": model, "object": "model", "created": self._started, "owned_by": "margin-agents"}


async def _no_route(request: Request, error: Any) -> Response:
    message = (
        f"There is no route {request.method} {request.scope['path'][:100]!r}. The base URL ends in /v1, "
        "and under it are POST chat/completions, POST responses, POST systemone, POST decisions, "
        "POST feedback and GET models. No response is kept, so none can be fetched."
    )
    response = HTTPError(error.status_code, "unknown_route", message).response()
    response.headers.update(error.headers or {})
    return response
