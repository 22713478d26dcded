"""`margin-agents doctor`"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Literal, NamedTuple

import click

from margin_agents._util import figures
from margin_agents._util.threads import run_sync
from margin_agents.answers import make_kind
from margin_agents.cli import output
from margin_agents.cli.options import Setup, json_option, pool_options
from margin_agents.errors import MarginError
from margin_agents.pool import Agent, Pool, Request
from margin_agents.pool.agent import EMBEDDED, OLLAMA
from margin_agents.pool.backends.embedded import require_extra
from margin_agents.pool.backends.ollama_host import host_at
from margin_agents.pool.scrub import hide_shapes
from margin_agents.pool.task import Task
from margin_agents.records import Failure, Response
from margin_agents.router import Router
from margin_agents.verify import find_sandbox

State = Literal["ok", "note", "problem"]
_DECIDES = "It is a decision model, and votes only where there are --choices"


class Finding(NamedTuple):
    check: str
    state: State
    detail: str


@click.command("doctor")
@pool_options
@json_option
def command(setup: Setup, as_json: bool) -> None:
    """Check models, keys, Ollama, store and sandbox, and say how to mend them.

    Each model that you name gets one short call. The exit status is 1 if a model or the store fails.
    """
    findings = [
        *_models(setup),
        _check("Ollama", _ollama, otherwise="note"),
        _check("store", partial(_store, setup)),
        _check("sandbox", lambda: find_sandbox().name, otherwise="note"),
    ]
    if as_json:
        output.say_json([finding._asdict() for finding in findings])
    else:
        for check, state, detail in findings:  # not a table, which would fold the commands to copy
            output.say(f"{state:<8} {check}: {detail}")
    if any(finding.state == "problem" for finding in findings):
        raise click.exceptions.Exit(output.ExitStatus.NO_ANSWER)


def _check(name: str, describe: Callable[[], str], otherwise: State = "problem") -> Finding:
    try:
        return Finding(name, "ok", describe())
    except (MarginError, OSError) as error:
        return Finding(name, otherwise, hide_shapes(str(error)))


def _models(setup: Setup) -> Iterator[Finding]:
    try:
        agents, judges = Pool(setup.agents()).agents, Pool(setup.judges()).agents
    except MarginError as error:
        yield Finding("pool", "problem", hide_shapes(str(error)))
        return
    to_call = []
    judges = tuple(judge.model_copy(update={"name": f"{judge.name} (judge)"}) for judge in judges)
    for agent in (*agents, *judges):
        if agent.model.startswith(EMBEDDED):
            yield _check(agent.name, partial(_embedded, agent))
        elif setup.models or setup.config.agents or agent in judges:
            to_call.append(agent)
        elif host_at().describe(agent.model.removeprefix(OLLAMA)).only_decides:
            yield Finding(agent.name, "ok", f"installed, and fits in memory. {_DECIDES}")
        else:
            advice = _advice(agent) if host_at().has_logprobs() else ""
            yield Finding(agent.name, "ok", f"installed, and fits in memory{advice}")
    yield from _call(to_call)


def _call(agents: list[Agent]) -> Iterator[Finding]:
    plain = {"confidence": "logprob", "retries": 0, "shadow": False}
    as_given = {"distribution": {"confidence": "distribution"}}
    pool = Pool([agent.model_copy(update=plain | as_given.get(agent.confidence, {})) for agent in agents])
    run_sync(pool.identify())
    chat = Request([{"role": "user", "content": "Say hello."}], make_kind("open"), {"max_tokens": 64})
    choice = Request([{"role": "user", "content": "Hello!"}], make_kind(choices=["greeting", "farewell"]))
    tasks: dict[Agent, Task] = {}
    for name, backend in pool.backends.items():
        tasks |= pool.tasks(choice if backend.decides else chat, [name])

    async def run() -> list[Response | Failure]:
        return await asyncio.gather(*(pool.call(task, agent) for agent, task in tasks.items()))

    for agent, task, result in zip(agents, tasks.values(), run_sync(run()), strict=True):
        replies, decides = task.meter.replies, pool.backends[agent.name].decides
        if isinstance(result, Failure) and (not replies or replies[0].broken_off or decides):
            yield Finding(result.agent, "problem", result.error)
            continue
        replied = f"replied in {figures.seconds(result.seconds)}"  # what it said doesn't matter
        if decides:
            yield Finding(agent.name, "ok", f"{replied}. {_DECIDES}")
        elif replies[0].tokens:
            yield Finding(agent.name, "ok", replied + _advice(agent))
        elif agent.confidence == "logprob":
            advice = "Give it confidence='verbalized' or 'consistency'"
            yield Finding(agent.name, "note", f"{replied}, but without log-probabilities. {advice}")
        else:
            yield Finding(agent.name, "ok", replied)


def _advice(agent: Agent) -> str:
    advice = ". It gives log-probabilities: for short answers, use --confidence logprob"
    return "" if agent.confidence == "logprob" else advice


def _embedded(agent: Agent) -> str:
    require_extra()
    return "PyTorch and transformers are installed; the model is downloaded on first use" + _advice(agent)


def _ollama() -> str:
    host = host_at()
    host.refresh(force=True)
    models = [
        f"{name} ({model.memory / 1e9:.1f} GB"
        f"{', loaded' if model.loaded else ''}{', too large' if model.memory > host.memory else ''})"
        for name, model in (host.models or {}).items()
    ]
    return f"{hide_shapes(host.address)} has {', '.join(models) or 'no models. Run: ollama pull smollm2'}"


def _store(setup: Setup) -> str:
    with closing(Router(store=setup.address)) as router:  # which shows that a new one can be made
        decisions = sum(scope.decisions for scope in router.status().scopes)
    return f"{hide_shapes(setup.address)} holds {decisions} decisions"
