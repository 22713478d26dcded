"""An agent with tools, whose outcome arrives later and from another process. Needs the `agents` extra.

Name models that can call tools. The store is support.db in this folder, so each run adds its steps.

python examples/agent_with_tools.py ollama_chat/qwen3:8b openai/gpt-4o-mini
"""

import subprocess
import sys

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from margin_agents.langchain import ChatMargin, MarginMiddleware

STORE, TICKET = "support.db", "ticket-42"


def look_up_order(number: int) -> str:
    """Say where an order is."""
    return f"Order {number} was lost in the post."


class Resolution(BaseModel):
    refund: bool


llm = ChatMargin(agents=sys.argv[1:] or ["ollama_chat/qwen3:8b", "ollama_chat/llama3.2"], store=STORE)
agent = create_agent(
    llm,
    tools=[look_up_order],
    system_prompt="Look the order up. Refund it if it is lost.",
    response_format=Resolution,
    middleware=[MarginMiddleware()],
    checkpointer=InMemorySaver(),
)
result = agent.invoke(
    {"messages": [("user", "Where is my order 1042?")]},
    {"configurable": {"thread_id": "customer-7", "margin_key": TICKET}},
)
print(result["structured_response"])

# Next week the ticket closes well. Whoever learns that needs the store and the key, but no model.
feedback = ["feedback", "--key", TICKET, "--right", "--store", STORE]
subprocess.run([sys.executable, "-m", "margin_agents.cli", *feedback], check=True)

for step in llm.router.decisions(TICKET):
    print(f"{step.kind} step, won by {step.agent}: outcome {step.winner.grade}")
