"""A chat over your documents, in LangGraph, that learns from thumbs and from a model as the judge.

Needs `pip install langgraph`. The last model named is also the judge. The store is chat.db in this folder.

python examples/rag_chat.py ollama_chat/qwen3:8b openai/gpt-4o-mini
"""

import sys

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from margin_agents import Agent, Router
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


judge = Router([Agent(MODELS[-1], temperature=0, max_tokens=60)])


async def is_grounded(task: str, answer: str, messages: list[dict]) -> bool:
    """A verifier that names `messages` gets the whole conversation, and so the retrieved passage."""
    passage = messages[0]["content"].partition("Passage: ")[2]
    question = f"Passage: {passage}\nReply: {answer}\nIs the reply true, by the passage?"
    return (await judge.aask(question, choices=["yes", "no"])).answer == "yes"


def chat_graph(llm: ChatMargin):
    def reply(state: MessagesState) -> dict:
        passage = retrieve(state["messages"][-1].text)
        system = f"Answer in one sentence, from the passage alone. Passage: {passage}"
        return {"messages": llm.invoke([("system", system), *state["messages"]])}

    return StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(InMemorySaver())


def talk(llm: ChatMargin, *, thumbs: bool) -> None:
    graph = chat_graph(llm)
    for question, hoped_for in CUSTOMER:
        message = graph.invoke({"messages": question}, {"configurable": {"thread_id": "7"}})["messages"][-1]
        decision = message.response_metadata["margin"]
        marks = [mark for mark in ("verified", "explored") if decision[mark]]
        print(f"> {question}\n{message.text}\n  {decision['agent']}, {decision['probability']:.0%}", *marks)
        if thumbs:
            llm.feedback(decision["id"], correct=hoped_for in message.text)


options = {"store": "chat.db", "temperature": 0, "max_tokens": 120}
print("With thumbs, which grade the shown reply:")
talk(ChatMargin(MODELS, **options), thumbs=True)
print("\nWith a judge, which grades every reply before one is shown:")
talk(ChatMargin(MODELS, verifier=is_grounded, **options), thumbs=False)
