"""What a run would ask and cost, worked out without a call."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from margin_agents._util.threads import run_sync
from margin_agents.batch.examples import Examples
from margin_agents.batch.files import TaskFile
from margin_agents.batch.loop import messages_for
from margin_agents.batch.resuming import Ledger
from margin_agents.pool import Pool, Request
from margin_agents.pool.prompts import Prompts
from margin_agents.records import Message
from margin_agents.router import Router

PRICED = 50
"""The cost is scaled up from so many tasks, spread evenly over the file."""


@dataclass(frozen=True)
class AgentPlan:
    calls: int
    cost: float | None


@dataclass(frozen=True)
class Plan:
    tasks: int
    resumed: int
    """So many are decided already."""
    agents: dict[str, AgentPlan]
    """These hold if every agent is asked. A cascade or a route asks fewer."""
    calls: int
    cost: float | None


def messages_sent(router: Router, file: TaskFile, prompt: str, examples: Examples) -> list[Message]:
    """Give a task's messages as the first agent gets them."""
    verbalized = router.agents[0].confidence == "verbalized"
    return Prompts(router.options["prompts"]).prepare(
        messages_for(file, prompt), file.kind, examples.like(prompt), verbalized=verbalized
    )


def plan(router: Router, file: TaskFile, scope: str | None, examples: Examples) -> Plan:
    prompts, resumed = defaultdict(list), 0
    for task, place in Ledger(router, file, scope).all_places():
        resumed += bool(place.stored)
        for agent in router.agents:
            if not place.stored and agent.name not in place.answers:
                prompts[agent.name].append(task.prompt)
    pool = Pool(router.agents, prompts=Prompts(router.options["prompts"]))
    run_sync(pool.prices(list(prompts)))
    agents = {}
    for agent in router.agents:
        own, costs = prompts[agent.name], []
        for prompt in own[:: len(own) // PRICED + 1]:
            request = Request(messages_for(file, prompt), file.kind, examples=examples.like(prompt))
            costs.append(pool.tasks(request, [agent.name])[agent].meter.estimate)
        calls, known = len(own) * agent.calls, [cost for cost in costs if cost is not None]
        agents[agent.name] = AgentPlan(calls, None if None in costs else calls * fmean(known or [0]))
    totals = [own.cost for own in agents.values()]
    cost = None if None in totals else sum(filter(None, totals), 0.0)
    return Plan(len(file.tasks), resumed, agents, sum(own.calls for own in agents.values()), cost)
