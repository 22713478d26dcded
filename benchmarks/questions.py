"""A request of ten questions to one 200 ms decision model, with a SQLite store, against the bare call.

Every request gets feedback, outside the timing, so that each question has a student to consult.
"""

import asyncio
import statistics
import sys
import time
from pathlib import Path

from langchain_core.decisions import Choice, Noul, Score

from benchmarks.ask_overhead import ROUNDS, WARM_UP, compare
from margin_agents import Agent
from margin_agents.langchain import MarginClassifier
from margin_agents.pool.backends.litellm import load_litellm

TARGET = 1.25
MODEL = "typesafe/jev-latest"
TEAMS = {"billing": "Payments and refunds", "bugs": "Faults", "sales": "Offers", "other": None}
QUESTIONS = {
    **{f"rule{n}": Noul(instructions=f"Does it break rule {n}?") for n in range(4)},
    **{f"team{n}": Choice(instructions=f"Who acts in step {n}?", criteria=TEAMS) for n in range(3)},
    **{
        f"mark{n}": Score(instructions=f"How bad is it in way {n}?", criteria=list("vwxyz")) for n in range(3)
    },
}
TRUTHS = {"noul": [True, False], "choice": list(TEAMS), "score": range(5)}


async def measure(address: str, folder: str) -> tuple[float, float]:
    litellm, options = load_litellm(), {"api_base": address, "api_key": "none"}
    classifier = MarginClassifier([Agent(MODEL, **options)], store=Path(folder) / "margin.db")
    sent = {name: question.model_dump(exclude_none=True) for name, question in QUESTIONS.items()}
    bare, ours = [], []
    for number in range(WARM_UP + ROUNDS):  # in turns, so that the machine's load falls on both alike
        state = f"Order {number} was charged twice, and I have waited {number} days for an answer. " * 4
        start = time.perf_counter()
        await litellm.asystemone(MODEL, state, sent, **options)
        bare.append(time.perf_counter() - start)
        await asyncio.sleep(0.05)  # LiteLLM logs after it returns; neither side pays for the other's
        start = time.perf_counter()
        response = await classifier.ainvoke({"state": state, "questions": QUESTIONS})
        ours.append(time.perf_counter() - start)
        truth = {name: TRUTHS[own.type][number % 3 // 2] for name, own in QUESTIONS.items()}
        assert await classifier.afeedback(response.request_id, truth=truth) == len(QUESTIONS)
        await asyncio.sleep(0.05)
    classifier.router.close()
    return statistics.median(bare[WARM_UP:]), statistics.median(ours[WARM_UP:])


if __name__ == "__main__":
    sys.exit(compare(measure, TARGET))
