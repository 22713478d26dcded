"""An agent that does as a test tells it."""

import asyncio
import time

from margin_agents import Agent


class Puppet:
    """`reply` is its text, or an error to raise. While it `hangs`, its calls wait."""

    def __init__(self, name, reply="Answer: 4\nConfidence: 90%", *, hangs=False, **options):
        self.reply, self.hangs, self.calls, self.in_flight = reply, hangs, 0, 0
        self.agent = Agent(self._call, name=name, **options)

    async def _call(self, messages):
        self.calls, self.in_flight, reply = self.calls + 1, self.in_flight + 1, self.reply
        try:
            while self.hangs:
                await asyncio.sleep(0.002)
        finally:
            self.in_flight -= 1
        if isinstance(reply, Exception):
            raise reply
        return reply


def pool(*puppets):
    return [one.agent for one in puppets]


def causes(result):
    return {failure.agent: failure.cause for failure in result.failures}


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
