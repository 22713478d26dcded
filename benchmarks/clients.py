"""Do the OpenAI SDK, the OpenAI Agents SDK and pydantic-ai each finish a tool loop against the server?

    pip install openai-agents "pydantic-ai-slim[openai]"
    python benchmarks/clients.py

Each gets the server's address and the model's name. The one other setting keeps the Agents SDK from sending
its traces to OpenAI. The pool is three functions, of which one looks up the wrong city.
"""

import asyncio
import json
import os
import socket
import sys
import threading

import httpx
import uvicorn
from pydantic import BaseModel

from margin_agents import Agent, Router
from margin_agents.server import create_app

QUESTION, SKY = "How is the weather in Oslo?", "snow"


class Forecast(BaseModel):
    sky: str


def weather(city: str) -> str:
    """Look up the weather."""
    return SKY if city == "Oslo" else "sun"


def model(name, city):
    def call(tool, **arguments):
        return {"tool_calls": [{"function": {"name": tool, "arguments": arguments}}]}

    def reply(messages, tools):
        if messages[-1]["role"] != "tool":
            return call("weather", city=city)
        sky = messages[-1]["content"]
        if len(tools) > 1:  # pydantic-ai takes a structured answer as the call of a further tool.
            return call(tools[-1]["function"]["name"], sky=sky)
        return json.dumps({"sky": sky}) if "JSON Schema" in messages[0]["content"] else sky

    return Agent(reply, name=name)


async def openai_sdk(*, streams, structured):
    import openai

    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    options = {
        "model": "margin",
        "tools": [{"type": "function", "name": "weather", "parameters": parameters}],
    }
    options |= {"text_format": Forecast} if structured else {}
    items = [{"role": "user", "content": QUESTION}]
    async with openai.AsyncOpenAI() as client:
        while True:
            if streams:
                async with client.responses.stream(input=items, **options) as stream:
                    response = await stream.get_final_response()
            else:
                response = await client.responses.parse(input=items, **options)
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                return response.output_parsed or response.output_text
            items += response.output
            for call in calls:
                output = weather(**json.loads(call.arguments))
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})


async def agents_sdk(*, streams, structured):
    import agents

    tools, output_type = [agents.function_tool(weather)], Forecast if structured else None
    agent = agents.Agent("guide", instructions="Help.", model="margin", tools=tools, output_type=output_type)
    if not streams:
        return (await agents.Runner.run(agent, QUESTION)).final_output
    run = agents.Runner.run_streamed(agent, QUESTION)
    async for _ in run.stream_events():
        pass
    return run.final_output


async def pydantic_ai(*, streams, structured):
    import pydantic_ai

    agent = pydantic_ai.Agent("openai:margin", tools=[weather], output_type=Forecast if structured else str)
    if not streams:
        return (await agent.run(QUESTION)).output
    async with agent.run_stream(QUESTION) as run:
        return await run.get_output()


async def main():
    router = Router([model("a", "Rome"), model("b", "Oslo"), model("c", "Oslo")], store=":memory:")
    listening = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    server = uvicorn.Server(uvicorn.Config(create_app(router), log_level="warning"))
    threading.Thread(target=server.run, args=[[listening]], daemon=True).start()
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="unused", OPENAI_AGENTS_DISABLE_TRACING="1")
    failed = False
    for client in (openai_sdk, agents_sdk, pydantic_ai):
        for streams in (False, True):
            for structured in (False, True):
                answer = await client(streams=streams, structured=structured)
                failed |= answer != (Forecast(sky=SKY) if structured else SKY)
                print(f"{client.__name__:12} {streams=!s:5} {structured=!s:5} {answer!r}")
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text.splitlines()
    print(*(line for line in metrics if line.startswith("margin_requests_total")), sep="\n")
    return failed


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
