"""Who is served, what a request may hold, and the limits."""

import json

import httpx
import pytest

from margin_agents import InputError, Router
from margin_agents.server import create_app, limits
from tests.server.clients import CHAT, error_of, wait_until
from tests.support.loopback import KEY, Reply

PATH = "/v1/chat/completions"
JSON = {"Content-Type": "application/json"}


def said(*parts):
    return {"messages": [{"role": "user", "content": [{"type": "text", "text": "Look."}, *parts]}]}


def image(url):
    return said({"type": "image_url", "image_url": {"url": url}})


def formatted(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}}


def test_web_pages_and_proxies_are_refused(serve, upstream):
    served = serve()
    for headers in (
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": served.url},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "page.example:8000"},
        {"Host": "localhost.page.example"},
        {"Host": "127.0.0.1.page.example"},
        {"X-Forwarded-For": "192.0.2.1"},
    ):
        error_of(served.http.post(PATH, json=CHAT, headers=headers), 403)
        error_of(served.http.get("/metrics", headers=headers), 403)
    preflight = served.http.options(PATH, headers={"Origin": "https://page.example"})
    assert not any(name.startswith("access-control") for name in preflight.headers)
    for type_ in (None, "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"):
        for path in (PATH, "/v1/feedback"):
            headers = {"Content-Type": type_} if type_ else {}
            error_of(served.http.post(path, content=json.dumps(CHAT), headers=headers), 415)
    assert upstream.paths == []
    for headers in ({"Host": "LOCALHOST:1"}, {"Host": "[::1]:8000"}, {"Sec-Fetch-Mode": "cors"}):
        assert served.http.get("/v1/models", headers=headers).is_success


async def test_an_app_without_a_key_refuses_other_machines_wherever_it_listens(upstream):
    app = create_app(Router([upstream.agent("openai/a")]))
    for peer, status in (("192.0.2.1", 403), ("::ffff:127.0.0.1", 200)):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(peer, 1))) as client:
            assert (await client.get("http://localhost/v1/models")).status_code == status


def test_a_key_guards_all_but_health_and_goes_no_further(serve, upstream):
    served = serve(api_key="team-key")
    for wrong in ("", "team-key", "Bearer team-ke", "Bearer team-key2", "Basic team-key", b"Bearer \xe9"):
        headers = {"Authorization": wrong}
        for path in (PATH, "/v1/feedback"):
            assert error_of(served.http.post(path, json=CHAT, headers=headers), 401)
        for path in ("/v1/models", "/metrics", "/health/"):
            error_of(served.http.get(path, headers=headers), 401)
        assert served.http.get("/health", headers=headers).json() == {"status": "ok"}
    assert served.http.post(PATH, json=CHAT, headers={"Host": "pool.example"}).is_success
    assert {seen.key for seen in upstream.requests} == {KEY}


def test_a_request_names_no_address_key_or_code(serve, upstream):
    served, url = serve(), f"{upstream.url}/elsewhere"
    options = ("api_base", "base_url", "api_key", "extra_body", "extra_headers", "mock_response", "fallbacks")
    for fields in (
        *({name: url} for name in options),
        {"web_search_options": {}},
        {"margin": {"kind": "code"}},
        {"margin": {"kind": "math"}},
        {"margin": {"verifier": "x"}},
        {"margin": {"scope": "new"}},
        {"tools": [{"type": "mcp", "server_url": url}]},
        {"tools": [{"type": "code_interpreter"}]},
        {"tools": [{"type": "function", "function": {"name": "f", "parameters": {"$ref": url}}}]},
        formatted({"properties": {"a": {"anyOf": [{"$ref": url}]}}}),
        formatted({"$dynamicRef": url}),
        image(url),
        image("picture.png"),
        image(f"data:image/png;base64,AAAA\n{url}"),
        image("data:image/svg+xml;base64,AAAA"),
        said({"type": "image_url", "image_url": url}),
        said({"type": "video_url", "video_url": {"url": url}}),
        said({"type": "file", "file": {"file_id": url}}),
        said({"type": "file", "file": {"file_data": url}}),
        said({"type": "input_audio", "input_audio": {"data": url, "format": "wav"}}),
    ):
        assert error_of(served.chat(**fields), 400)["param"].startswith(next(iter(fields)))
    assert upstream.paths == []


def test_inline_images_pass_and_unknown_inner_fields_are_dropped(serve, upstream):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    stray = {"url": f"{upstream.url}/elsewhere"}
    reply = serve().chat(
        messages=[{"role": "user", "content": [picture | {"source": stray}], "images": [stray]}],
        tools=[{"type": "function", "function": {"name": "f", **stray}, **stray}],
        response_format={"type": "text", **stray},
        service_tier="priority",
        metadata=stray,
        n=1,
        audio=None,
    )
    assert reply.is_success, reply.text
    sent = json.dumps(upstream.requests[0].body)
    assert json.dumps(picture) in sent
    assert "elsewhere" not in sent and "priority" not in sent


def test_malformed_requests_are_400s_and_cost_nothing(serve, upstream):
    served = serve()
    deep = {}
    for _ in range(60):
        deep = {"items": deep}
    for fields in (
        {"messages": []},
        {"messages": "Hi"},
        {"messages": [{"role": "user", "content": " "}]},
        {"messages": [{"role": "king", "content": "Hi"}]},
        {"messages": [{"role": "user", "content": 7}]},
        {"model": None},
        {"n": 2},
        {"logprobs": True},
        {"temperature": "hot"},
        {"max_tokens": 0},
        {"tool_choice": {"function": 3}},
        {"margin": {"key": "a\nb"}},
        {"margin": {"kind": "number", "choices": ["a", "b"]}},
        {"response_format": {"type": "json_schema"}},
        formatted({"type": "thing"}),
        formatted({"$ref": "#/$defs/missing"}),
        formatted(deep),
    ):
        error_of(served.chat(**fields), 400)
    for body in (b"", b"{", b"[]", b"\xff", b'{"temperature": NaN}', b"[" * 100_000):
        assert error_of(served.http.post(PATH, content=body, headers=JSON), 400)["code"] == "invalid_json"
    assert upstream.paths == []


def test_a_large_body_is_refused_before_it_has_arrived(serve):
    served = serve(max_body=1000)
    with served.begin(length=1001) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    unannounced = served.http.post(PATH, content=iter([b" " * 600] * 2), headers=JSON)
    assert "1,000 bytes" in error_of(unannounced, 413)["message"]
    assert served.http.post(PATH, content=json.dumps(CHAT).ljust(1000), headers=JSON).is_success


def test_a_stalled_upload_gives_up_its_place(serve, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.2)
    served = serve(max_requests=1)
    with served.begin(length=1000) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"
        assert served.chat().is_success


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_server_refuses_until_a_client_hangs_up(serve, upstream, stream):
    served = serve(max_requests=1)
    earlier = served.chat().json()["id"]
    upstream.default = Reply("Late.", delay=600)
    with served.begin({"stream": stream, "margin": {"key": "gone"}}):
        wait_until(lambda: len(upstream.active) == 3)
        refused = served.chat()
        assert error_of(refused, 429)["code"] == "too_many_requests"
        assert refused.headers["retry-after"] == "1"
        assert served.feedback(id=earlier, correct=True).is_success
        assert served.is_up() and served.metric("margin_requests_in_flight") == 1
    wait_until(lambda: sum(seen.hung_up for seen in upstream.requests) == 3)
    wait_until(lambda: served.metric("margin_requests_total", status="499") == 1)
    upstream.default = "Now."
    assert served.chat().is_success
    assert served.router.decisions("gone") == []


@pytest.mark.parametrize(
    "options", [{"api_key": ""}, {"api_key": "a b"}, {"scopes": "one"}, {"scopes": [""]}, {"max_requests": 0}]
)
def test_bad_options(upstream, options):
    with pytest.raises(InputError):
        create_app(Router([upstream.agent("openai/a")]), **options)
