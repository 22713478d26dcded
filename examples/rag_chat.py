"""A chat over your documents, in LangGraph, that learns from thumbs and from a model as the judge.

Needs `pip install langgraph`. The last model named is also the judge. The store is chat.db in this folder.

python examples/rag_chat.py ollama_chat/qwen3:8b openai/gpt-4o-mini
"""

import sys

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from margin_agents import Agent
from margin_agents.langchain import ChatMargin

MODELS = sys.argv[1:] or ["ollama_chat/llama3.2", "ollama_chat/qwen3:8b"]
PASSAGES = [
    "Returns are free within 30 days of delivery.",
    "Shipping to Norway costs 12 euros and takes four days.",
    "The warranty on lamps lasts two years, and doesn't cover bulbs.",
]
# Each question comes with what its asker hopes to read. That stands in for a person's thumb.
CUSTOMER = [
    ("How long is the warranty on lamps?", "years"),
    ("What does shipping to Norway cost?", "12"),
    ("Within how many days are returns free?", "30"),
]


def retrieve(question: str) -> str:
    words = set(question.lower().split())
    return max(PASSAGES, key=lambda passage: len(words & set(passage.lower().split())))


def chat_graph(llm: ChatMargin):
    def reply(state: MessagesState) -> dict:
        passage = retrieve(state["messages"][-1].text)
        system = f"Answer in one sentence, from the passage alone. Passage: {passage}"
        return {"messages": llm.invoke([("system", system), *state["messages"]])}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(InMemorySaver())


def talk(llm: ChatMargin) -> None:
    graph = chat_graph(llm)
    for question, hoped_for in CUSTOMER:
        message = graph.invoke({"messages": question}, {"configurable": {"thread_id": "7"}})["messages"][-1]
        decision = message.response_metadata["margin"]
        print(f"> {question}\n{message.text}\n  {decision['agent']}, {decision['probability']:.0%}")
        llm.feedback(decision["id"], correct=hoped_for in message.text)


# The judge sees the whole conversation, and so the retrieved passage.
judge = Agent(MODELS[-1], temperature=0, max_tokens=20)
llm = ChatMargin(MODELS, judges=[judge], store="chat.db", temperature=0, max_tokens=120)
talk(llm)
for check in llm.router.status().scopes[0].checks:
    print(f"\nThumbs were compared with {check.compared} of the judge's grades.", end=" ")
    print(f"A reply's odds are {check.odds_ratio:.1f} times as high after its pass as after its fail.")
