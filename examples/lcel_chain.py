"""An LCEL chain on a pool: sort a support ticket, draft a reply, and learn from the right queue.

python examples/lcel_chain.py ollama_chat/qwen3:8b openai/gpt-4o-mini
"""

import sys
from typing import Literal

from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from pydantic import BaseModel

from margin_agents.langchain import ChatMargin


class Triage(BaseModel):
    queue: Literal["billing", "shipping", "technical"]


# This line was: llm = ChatOpenAI(model="gpt-4o-mini", max_tokens=200)
llm = ChatMargin(agents=sys.argv[1:] or ["ollama_chat/qwen3:8b", "ollama_chat/llama3.2"], max_tokens=200)

sort = ChatPromptTemplate([("user", "Which queue is this support ticket for?\n\n{ticket}")])
draft = ChatPromptTemplate(
    [("system", "You work in {queue} support. Reply in one sentence."), ("user", "{ticket}")]
)
queue = sort | llm.with_structured_output(Triage) | (lambda triage: triage.queue)
chain = RunnablePassthrough.assign(queue=queue).assign(reply=draft | llm | StrOutputParser())

result = chain.invoke(
    {"ticket": "I was charged twice for my order."}, {"configurable": {"margin_key": "ticket-17"}}
)
print(f"Queue: {result['queue']}\nReply: {result['reply']}")

# The truth grades the structured step. The drafted reply has no one truth, and stays ungraded.
llm.feedback(key="ticket-17", truth=Triage(queue="billing"))
for agent in llm.router.status("json").scopes[0].agents:
    print(f"{agent.agent}: {agent.outcomes} outcome, accuracy now {agent.accuracy:.2f}")
