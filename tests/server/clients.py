import io
import json
import multiprocessing
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

from margin_agents.cli import main
from margin_agents.pool.backends.litellm import load_litellm

HELLO = [{"role": "user", "content": "Hello?"}]
CHAT = {"model": "margin", "messages": HELLO}


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Served:
    """A running server, with the official client and a plain one."""

    def __init__(self, url, key=None):
        self.url = url
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)
        client = openai.DefaultHttpxClient(verify=False)  # loading certificates would be most of a test
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key=key or "unused", http_client=client)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.http.close()
        self.openai.close()

    def create(self, **fields):
        return self.openai.chat.completions.create(**CHAT | fields)

    def chat(self, **fields):
        return self.http.post("/v1/chat/completions", json=CHAT | fields)

    def feedback(self, **fields):
        return self.http.post("/v1/feedback", json=fields)

    def is_up(self):
        try:
            return self.http.get("/health").is_success
        except httpx.TransportError:
            return False

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def begin(self, body=None, *, length=None):
        """Send a chat request, or the start of one, on a socket that the test can close."""
        data = json.dumps(CHAT | (body or {})).encode()
        connection = socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), timeout=30)
        head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        connection.sendall(f"{head}Content-Length: {length or len(data)}\r\n\r\n".encode() + data)
        return connection


def error_of(response, status):
    """Checks the status and OpenAI's shape, and gives the error."""
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error.keys() >= {"message", "type", "param", "code"}
    return error


@contextmanager
def command(arguments, environment, key=None):
    """`margin-agents serve` on a free port."""
    process = subprocess.Popen(
        [sys.executable, "-m", "margin_agents.cli", "serve", "--port", "0", *map(str, arguments)],
        env=os.environ | environment | ({"MARGIN_AGENTS_API_KEY": key} if key else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        said = ""
        while not (found := re.search(r"(http://\S+)/v1$", said)):
            said += (line := process.stderr.readline())
            assert line, said
        with Served(found[1], key) as served:
            served.process = process
            wait_until(served.is_up)
            yield served
    finally:
        process.terminate()
        process.communicate(timeout=30)


@contextmanager
def forked_command(arguments, environment):
    """The same in a fork of this process, which spares importing LiteLLM again."""
    load_litellm()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    theirs, ours = socket.socketpair()

    def serve():
        os.environ.update(environment)
        os.dup2(theirs.fileno(), 1)
        sys.stdout, sys.stderr = os.fdopen(1, "w", buffering=1), io.StringIO()
        main(["serve", "--port", str(port), *map(str, arguments)])

    process = multiprocessing.get_context("fork").Process(target=serve)
    with theirs:
        process.start()
    try:
        with ours, ours.makefile() as process.stdout, Served(f"http://127.0.0.1:{port}") as served:
            served.process = process
            wait_until(served.is_up)
            yield served
    finally:
        process.kill()
        process.join()
