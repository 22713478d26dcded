"""A pool that is asked without a router."""

import asyncio
from dataclasses import replace

from margin_agents import pool


class Pool(pool.Pool):
    async def ask(self, request, agents=None, **fields):
        tasks = self.tasks(request, [agent.name for agent in agents or self.agents])
        return await asyncio.gather(
            *(self.call(replace(task, **fields), agent) for agent, task in tasks.items())
        )
