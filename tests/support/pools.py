"""A pool that is asked without a router."""

import asyncio

from margin_agents import pool


class Pool(pool.Pool):
    async def ask(self, request, agents=None):
        calls = self.calls(request, [agent.name for agent in agents or self.agents])
        return await asyncio.gather(*map(self.run, calls))
