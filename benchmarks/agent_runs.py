"""Ten-step runs through `create_agent`, with simulated models that are 97%, 90% and 78% right at each step.

    python benchmarks/agent_runs.py [RUNS] [SEEDS]

Each step is a call with a number and a reason in the model's own words. A model that errs gives one of three
wrong numbers, independently of the others. A run succeeds if all ten calls that were run were right, and
that is all the feedback it gets. The person, where there is one, knows the right call. Every run counts,
from the first on, and the best model is scored on the same draws.
"""

import asyncio
import random
import sys
from collections import Counter

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from margin_agents import Agent
from margin_agents.langchain import ChatMargin, MarginMiddleware

STEPS, APPROVE_BELOW = 10, 0.9
SKILLS = {"small": 0.78, "medium": 0.9, "large": 0.97}
LEAD, WITH_PERSON, MOST_ASKED = 0.08, 0.95, 0.1
OPENINGS = ["The customer says", "Our records show", "It appears", "The carrier confirms", "I found"]
ENDINGS = ["the parcel was lost", "it never arrived", "the box was damaged", "delivery failed twice"]


@tool
async def refund(amount: int, reason: str) -> str:
    """Refund one item of the order."""
    return str(amount)


def right_amount(run, step):
    return random.Random(f"{run} {step}").randrange(10, 500)


def arguments_of(name, run, step):
    draw = random.Random(f"{name} {run} {step}")
    error = 0 if draw.random() < SKILLS[name] else draw.randint(1, 3)
    return {
        "amount": right_amount(run, step) + error,
        "reason": f"{draw.choice(OPENINGS)} {draw.choice(ENDINGS)}.",
    }


def model(name):
    async def reply(messages, tools):
        run = next(message["content"] for message in messages if message["role"] == "user")
        step = sum(message["role"] == "tool" for message in messages)
        if step == STEPS:
            return f"All the items are refunded, since {random.Random(name + run).choice(ENDINGS)}."
        return {"tool_calls": [{"function": {"name": "refund", "arguments": arguments_of(name, run, step)}}]}

    return Agent(reply, name=name)


def amounts_in(state):
    return [int(message.text) for message in state["messages"] if message.type == "tool"]


async def play(seed, runs, approve_below):
    llm, counts = ChatMargin(list(map(model, SKILLS)), store=":memory:", seed=seed), Counter()
    saver = InMemorySaver() if approve_below else None
    agent = create_agent(llm, [refund], middleware=[MarginMiddleware(approve_below)], checkpointer=saver)
    for number in range(runs):
        run = f"Order {seed}-{number}"
        options = {"config": {"configurable": {"thread_id": run}}} | ({"durability": "exit"} if saver else {})
        right = [right_amount(run, step) for step in range(STEPS)]
        state = await agent.ainvoke({"messages": run}, **options)
        while "__interrupt__" in state:
            [call], amount = state["__interrupt__"][0].value["action_requests"], right[len(amounts_in(state))]
            edited = {"name": "refund", "args": call["args"] | {"amount": amount}}
            decision = (
                {"type": "approve"}
                if edited["args"] == call["args"]
                else {"type": "edit", "edited_action": edited}
            )
            state = await agent.ainvoke(Command(resume={"decisions": [decision]}), **options)
            counts["asked"] += 1
        await llm.afeedback(key=state["margin_key"], correct=amounts_in(state) == right)
        counts["pool"] += amounts_in(state) == right
        counts["best"] += [arguments_of("large", run, step)["amount"] for step in range(STEPS)] == right
    return counts


def main(runs=300, seeds=2):
    def shares(approve_below):
        counts = sum((asyncio.run(play(seed, runs, approve_below)) for seed in range(seeds)), Counter())
        return [counts[name] / runs / seeds for name in ("best", "pool", "asked")]

    best, pool, _ = shares(0)
    print(f"{seeds} x {runs} runs. The best model finishes {best:.1%}.")
    print(f"Taught by run outcomes, the pool finishes {pool:.1%}. Target: {LEAD:.0%} more.", flush=True)
    _, helped, asked = shares(APPROVE_BELOW)
    print(
        f"With a person below {APPROVE_BELOW}, it finishes {helped:.1%}, and asks on {asked / STEPS:.1%} "
        f"of the steps. Targets: {WITH_PERSON:.0%}, and at most {MOST_ASKED:.0%}."
    )
    return pool < best + LEAD or helped < WITH_PERSON or asked / STEPS > MOST_ASKED


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
