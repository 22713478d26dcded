"""The routes, and what every request passes through."""

import logging
import re
import secrets
from collections.abc import Awaitable, Callable
from importlib.resources import files
from urllib.parse import parse_qsl, urlencode

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from margin_agents.router import Router, store_of
from margin_agents.server.errors import HTTPError
from margin_agents.server.limits import read_body
from margin_agents.ui import decisions, overview, review
from margin_agents.ui.access import HEADERS, Access
from margin_agents.ui.rendering import Visit, page, redirect

MAX_FORM = 8_000_000
BROWSER_COOKIE = "margin_agents_browser"
_SCREENS: dict[tuple[str, str], Callable[[Visit], Response]] = {
    ("GET", ""): overview.show,
    ("GET", "decisions"): decisions.listed,
    ("GET", "decision"): decisions.show,
    ("GET", "unanswered"): decisions.unanswered,
    ("GET", "review"): review.show,
    ("POST", "review"): review.submit,
}
_FILES = {
    "page.css": ("reporting", "text/css"),
    "ui.css": ("ui/static", "text/css"),
    "keys.js": ("ui/static", "text/javascript"),
    "icon.svg": ("ui/static", "image/svg+xml"),
}
_OWN_ADDRESS = re.compile(r"\./(?:decisions?|review|unanswered)?(?:\?[!-~]*)?")

_log = logging.getLogger("margin_agents")


def create_app(router: Callable[[], Router], *, key: str | None = None, scope: str | None = None) -> FastAPI:
    """`router` is called for each request, since the store may be made later. `scope` is shown first."""
    access = Access(key)

    def screen(show: Callable[[Visit], Response], request: Request, form: dict[str, str]) -> Response:
        opened, query = router(), dict(request.query_params)
        scopes = store_of(opened).scopes()
        if named := query.get("scope"):
            store_of(opened).scopes(named)
        chosen = named or (scope if scope in scopes else next(iter(scopes), None))
        browser = request.cookies.get(BROWSER_COOKIE) or secrets.token_urlsafe()
        response = show(Visit(opened, query, form, scopes, chosen, browser, access.has_session(request)))
        if BROWSER_COOKIE not in request.cookies:
            response.set_cookie(BROWSER_COOKIE, browser, httponly=True, samesite="lax")
        return response

    async def answer(request: Request, path: str) -> Response:
        access.check(request)
        method = request.method.replace("HEAD", "GET")
        if method == "GET" and path in _FILES:
            folder, media_type = _FILES[path]
            content = files("margin_agents").joinpath(folder, path).read_bytes()
            return Response(content, media_type=media_type)
        is_admitted = access.admits(request)
        form = await _form(request) if method == "POST" else {}
        if (method, path) == ("POST", "sign-in"):
            return _sign_in(access, request, form)
        if (method, path) == ("POST", "sign-out"):
            access.sign_out(request, response := redirect("./"))
            response.delete_cookie(BROWSER_COOKIE)  # The next person here must not undo these grades.
            return response
        form = _fields(form["unsent"]) if "unsent" in form else form
        if not is_admitted:
            back, has_ended = f"./{path}?{request.url.query}", access.had_session(request)
            return page("sign_in", None, 403, back=back, unsent=urlencode(form), has_ended=has_ended)
        if (method, path) not in _SCREENS:
            raise HTTPError(404, "not_found", "There is no such page here.")
        return await run_in_threadpool(screen, _SCREENS[method, path], request, form)

    app = FastAPI(openapi_url=None)
    app.add_api_route("/{path:path}", _guarded(answer), methods=["GET", "HEAD", "POST"])
    return app


def _guarded(
    answer: Callable[[Request, str], Awaitable[Response]],
) -> Callable[[Request, str], Awaitable[Response]]:
    async def route(request: Request, path: str) -> Response:
        try:
            response = await answer(request, path)
        except Exception as error:
            refusal = HTTPError.of(error)
            if refusal.status == 500:
                _log.exception("A request failed.")
            response = page("error", None, refusal.status, status=refusal.status, message=str(refusal))
        response.headers.update(HEADERS)
        return response

    return route


def _sign_in(access: Access, request: Request, form: dict[str, str]) -> Response:
    """`unsent` is a form that came after its session had ended. A 307 has the browser send it again."""
    back, unsent = form["back"] if _OWN_ADDRESS.fullmatch(form.get("back", "")) else "./", form.get("unsent")
    if access.sign_in(
        form.get("key", ""), request, response := RedirectResponse(back, 307 if unsent else 303)
    ):
        return response
    return page("sign_in", None, 403, back=back, unsent=unsent, is_wrong=True)


async def _form(request: Request) -> dict[str, str]:
    return _fields((await read_body(request, MAX_FORM)).decode("latin-1"))


def _fields(body: str) -> dict[str, str]:
    return dict(parse_qsl(body, keep_blank_values=True))
