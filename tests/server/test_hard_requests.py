"""Requests that are legal but odd, and those that would stall a worker."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from margin_agents import Router
from tests.server.clients import CHAT
from tests.support.loopback import Reply


@pytest.fixture
def post(serve, upstream):
    served = serve(Router([upstream.agent("openai/m")]))

    def send(route="chat/completions", **fields):
        body = json.dumps(CHAT | fields if route != "feedback" else fields)
        return served.http.post(f"/v1/{route}", content=body, headers={"content-type": "application/json"})

    return send


@pytest.mark.parametrize(
    ("schema", "value", "status"),
    [
        ({"pattern": r"^\p{Lu}\p{Ll}+$"}, "Åre", 200),
        ({"pattern": r"^(?!x)\p{L}+$"}, "Åre", 200),
        ({"pattern": r"^(\w+\s?)*$"}, "w" * 40 + "!", 502),
        ({"pattern": r"^(?!x)(w|ww)+$"}, "w" * 80 + "!", 502),
        (
            {"patternProperties": {r"^(\w+\s?)*$": {}}, "additionalProperties": False},
            {"w" * 40 + "!": 1},
            502,
        ),
        ({"pattern": "("}, "", 400),
        ({"$schema": 7}, "", 400),
        ({"$ref": "#/type/0"}, "", 400),
        ({"allOf": [{"$ref": "#/properties/v"}]}, "", 400),
        ({"properties": {str(n): {} for n in range(4000)}}, {}, 400),
    ],
    ids=lambda one: str(one)[:30],
)
def test_schemas(post, upstream, schema, value, status):
    upstream.default = json.dumps({"v": value})
    wanted = {"name": "n", "schema": {"type": "object", "properties": {"v": schema}}}
    assert post(response_format={"type": "json_schema", "json_schema": wanted}).status_code == status


def test_half_an_emoji_is_replaced(post, upstream):
    upstream.default = "Cut \ud83d"
    reply = post(messages=[{"role": "user", "content": "\\ud83d \U0001f30a \ud83c"}])
    assert reply.json()["choices"][0]["message"]["content"] == "Cut \ufffd"
    assert upstream.requests[0].prompt == "\\ud83d \U0001f30a \ufffd"


def test_a_huge_truth_is_refused(post):
    assert post("feedback", id=post().json()["id"], truth="7 " * 10**6).status_code == 413


@pytest.mark.parametrize(
    ("complaint", "code"),
    [("Bad tool.", "invalid_request"), ("prompt is too long", "context_length_exceeded")],
)
def test_a_clients_own_fault_is_a_400(post, upstream, complaint, code):
    upstream.default = Reply(complaint, status=400)
    reply = post()
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, code)


@pytest.mark.parametrize("before", [b"", b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"])
def test_a_connection_with_half_of_its_headers_is_closed(serve, monkeypatch, before):
    monkeypatch.setattr("margin_agents.server.protocol.HEADER_SECONDS", 0.3)
    address = urlsplit(serve().url)
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        connection.sendall(before)
        while before and not connection.recv(4096).endswith(b"}"):
            pass
        connection.sendall(b"POST /v1/feedback HTTP/1.1\r\nHo")
        assert connection.recv(4096) == b""
