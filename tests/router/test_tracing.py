"""Spans, as an OTLP receiver on loopback gets them from a program that set up the SDK."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from margin_agents.tracing import CAPTURE
from tests.support.loopback import Loopback, Reply

PROGRAM = """
import os, sys
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from margin_agents import Agent, Router

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
router = Router([Agent("openai/a", name="first", cost=0.25), Agent("gpt-4o-mini", retries=0)])
for scope in ("plain", "captured"):
    with trace.get_tracer("app").start_as_current_span(scope):
        decision = router.ask(f"{scope} secret?", scope=scope, key=f"{scope} secret")
    router.feedback(decision.id, truth=f"{scope} secret")
    os.environ[sys.argv[1]] = "true"
"""


@pytest.fixture(scope="module")
def spans():
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                received.extend(span for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver, Loopback() as models:
        models.script("a", lambda seen: f"Answer: {seen.prompt.splitlines()[0].strip('?')}")
        models.script("gpt-4o-mini", lambda seen: Reply(f"No to {seen.prompt}", status=500))
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}", CAPTURE: ""}
        subprocess.run(
            [sys.executable, "-c", PROGRAM, CAPTURE],
            env=os.environ | models.environment() | endpoint,
            check=True,
        )
        receiver.shutdown()
    return sorted(received, key=lambda span: span.start_time_unix_nano)


def attributes(span):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in span.attributes}


def first(spans, name):
    return next(span for span in spans if span.name == name)


def test_the_calls_hang_below_the_decision_and_feedback_links_to_it(spans):
    decision, feedback = first(spans, "invoke_agent margin"), first(spans, "feedback margin")
    calls = [first(spans, f"chat {model}") for model in ("a", "gpt-4o-mini")]
    assert decision.parent_span_id == first(spans, "plain").span_id
    assert {one.parent_span_id for one in calls} == {feedback.links[0].span_id} == {decision.span_id}
    assert len({attributes(one)["margin.decision.id"] for one in (decision, feedback, *calls)}) == 1
    assert attributes(feedback.events[0])["gen_ai.evaluation.score.value"] == 1


def test_a_call_has_its_model_tokens_and_cost_or_its_cause(spans):
    good, bad = attributes(first(spans, "chat a")), first(spans, "chat gpt-4o-mini")
    named = {"gen_ai.provider.name": "openai", "gen_ai.response.model": "a", "margin.agent": "first"}
    assert good.items() >= (named | {"margin.cost": 0.25}).items()
    assert attributes(bad)["gen_ai.provider.name"] == "openai"
    assert min(good["gen_ai.usage.input_tokens"], good["gen_ai.usage.output_tokens"]) > 0
    assert (attributes(bad)["error.type"], bad.status.code) == ("unavailable", bad.status.STATUS_CODE_ERROR)


def test_text_is_sent_only_if_asked_for(spans):
    assert "plain secret" not in str(spans)
    assert {span.name for span in spans if "captured secret" in str(span)} == {
        "invoke_agent margin",
        "chat a",
        "chat gpt-4o-mini",
        "feedback margin",
    }
