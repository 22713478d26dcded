"""`margin-agents serve`"""

from __future__ import annotations

import asyncio
import gc
import json
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from margin_agents import tracing
from margin_agents._util.threads import adopt_running_loop
from margin_agents.cli import listening
from margin_agents.cli.options import Setup, pool_options
from margin_agents.cli.output import note
from margin_agents.errors import InputError, MissingExtraError
from margin_agents.pool.agent import EMBEDDED
from margin_agents.pool.backends.litellm import load_litellm
from margin_agents.router import Router
from margin_agents.store import MEMORY

if TYPE_CHECKING:
    from fastapi import FastAPI

# Model calls at once in a worker, unless the config says otherwise. With a socket for each of these and
# for each client, it stays under the usual limit of 1,024 open files.
CONCURRENCY = 384
_PLAN = "MARGIN_AGENTS_WORKER_PLAN"


@click.command("serve", context_settings={"show_default": True})
@listening.address_options(port=8000)
@click.option("--workers", type=click.IntRange(1), default=1, help="Processes, which share the store.")
@click.option("--offer", "scopes", multiple=True, metavar="SCOPE", help="Also serve margin/SCOPE. Repeat it.")
@click.option("--max-requests", type=click.IntRange(1), default=128, help="In flight, in each worker.")
@click.option("--max-body", type=click.IntRange(1), default=8_000_000, help="Of a request, in bytes.")
@pool_options
def command(setup: Setup, host: str, port: int, workers: int, **options: Any) -> None:
    """Serve the pool through the OpenAI protocol, as the model `margin`.

    If MARGIN_AGENTS_API_KEY is set, clients must send it as their key.
    """
    try:
        import uvicorn
    except ModuleNotFoundError:
        raise MissingExtraError.naming("The server", "server") from None
    key = listening.key_for(host, "spend your models' money")
    if workers > 1 and setup.address == MEMORY:
        raise InputError("Workers can't share a store in memory. Give --store a file or a postgresql:// URL.")
    if not (setup.models or setup.config.agents):  # chosen here, so that all workers have the same pool
        setup = replace(setup, models=tuple(agent.model for agent in setup.agents()))
    app = _app(setup, key, options)  # also with workers, so that bad options are reported once, and plainly
    host, port = listening.free_address(host, port)
    if workers == 1:
        _warm_up(setup)
    note(f"Serving the model 'margin' at {listening.url_of(host, port)}/v1")
    settings: dict[str, Any] = listening.UVICORN_SETTINGS | {
        "host": host,
        "port": port,
        "workers": workers,
        # A worker that is loading a model is slow to answer, but a dead one can go unnoticed for as long.
        "timeout_worker_healthcheck": 20,
    }
    if workers == 1:
        uvicorn.run(app, **settings)
        return
    with tempfile.TemporaryDirectory(prefix="margin-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        os.environ[_PLAN] = json.dumps([asdict(setup), key, options])
        uvicorn.run(f"{__name__}:_worker_app", factory=True, **settings)


def _app(setup: Setup, key: str | None, options: dict[str, Any]) -> FastAPI:
    from margin_agents.server import create_app

    listening.log_to_stderr()
    router = setup.router(concurrency=setup.config.router.get("concurrency", CONCURRENCY))
    app = create_app(router, api_key=key, **options)
    app.router.lifespan_context = partial(_lifespan, router)
    return app


@asynccontextmanager
async def _lifespan(router: Router, app: FastAPI) -> AsyncIterator[None]:
    """After SIGTERM, uvicorn ends the process without its exit handlers. So all is wound up here."""
    adopt_running_loop()
    yield
    await asyncio.to_thread(router.close)
    tracing.flush()


def _worker_app() -> FastAPI:
    """This runs in each worker, which uvicorn starts as a new interpreter."""
    shared, key, options = json.loads(os.environ[_PLAN])
    setup = Setup(**shared)
    _warm_up(setup)
    note(f"Worker {os.getpid()} has started.")  # which also shows when one has died
    return _app(setup, key, options)


def _warm_up(setup: Setup) -> None:
    """Spare the first client LiteLLM's import."""
    if any(not agent.model.startswith(EMBEDDED) for agent in setup.agents()):
        load_litellm()
    calm_the_collector()


def calm_the_collector() -> None:
    """LiteLLM has many lasting objects and makes many brief ones, which would be scanned again and again."""
    gc.freeze()
    gc.set_threshold(10_000, 3, 3)
