"""Prometheus metrics. No label takes its value from a request, so their number is bounded."""

import os
from pathlib import Path

import psutil
from fastapi import Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from margin_agents.records import NOT_CALLED, Decision, Failure
from margin_agents.records import Response as Answer

_SECONDS = (0.01, 0.05, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


class Metrics:
    """Workers that share the folder $PROMETHEUS_MULTIPROC_DIR each report the sum of all."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._requests = self._counter("requests", "HTTP requests.", "route", "status")
        self._decisions = self._counter("decisions", "Decisions of the pool.", "scope", "result")
        self._asks = self._counter("agent_asks", "What came of asking an agent.", "agent", "result")
        self._tokens = self._counter("agent_tokens", "Tokens, where known.", "agent", "direction")
        self._cost = self._counter("agent_cost_dollars", "Cost, where known.", "agent")
        self._feedback = self._counter("feedback", "Accepted feedback.", "result")
        self._seconds = Histogram(
            "margin_request_seconds", "Time to reply.", ["route"], buckets=_SECONDS, registry=self._registry
        )
        self.in_flight = Gauge(
            "margin_requests_in_flight",
            "Chat requests under way.",
            multiprocess_mode="livesum",
            registry=self._registry,
        )
        if folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR"):
            self._registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(self._registry, folder)  # type: ignore[no-untyped-call]
            _forget_dead_workers(Path(folder))

    def request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def decision(self, decision: Decision) -> None:
        result = "unrecorded" if not decision.id else "abstained" if decision.abstained else "answered"
        self._decisions.labels(decision.scope, result).inc()
        for response in decision.responses:
            self._asked(response, "won" if response.agent == decision.agent else "answered")
        self.failures(decision.failures)

    def failures(self, failures: list[Failure]) -> None:
        for failure in failures:
            self._asked(failure, failure.cause if failure.cause in ("late", *NOT_CALLED) else "failed")

    def feedback(self, news: int) -> None:
        self._feedback.labels("recorded" if news else "repeat").inc()

    def report(self) -> Response:
        return Response(generate_latest(self._registry), media_type="text/plain; version=0.0.4")

    def _asked(self, ask: Answer | Failure, result: str) -> None:
        self._asks.labels(ask.agent, result).inc()
        for direction, tokens in (("input", ask.input_tokens), ("output", ask.output_tokens)):
            if tokens and tokens > 0:
                self._tokens.labels(ask.agent, direction).inc(tokens)
        if ask.cost and ask.cost > 0:
            self._cost.labels(ask.agent).inc(ask.cost)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"margin_{name}", description, labels, registry=self._registry)


def _forget_dead_workers(folder: Path) -> None:
    """A worker starts whenever one has died, whose requests would else stay in flight for ever."""
    for gauge in folder.glob("gauge_livesum_*.db"):
        if not psutil.pid_exists(int(gauge.stem.rpartition("_")[2])):
            gauge.unlink(missing_ok=True)
