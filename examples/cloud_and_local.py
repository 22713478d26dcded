"""Cloud and local models in one pool, sorting support tickets. A model that fails is reported and left out.

export OPENAI_API_KEY=... ANTHROPIC_API_KEY=...
ollama pull smollm2:1.7b
python examples/cloud_and_local.py
"""

import asyncio

from margin_agents import Agent, Router

TEAMS = ["billing", "shipping", "technical"]
TICKETS = {
    "I was charged twice this month.": "billing",
    "The app closes whenever I open the camera.": "technical",
    "My parcel has been in transit for three weeks.": "shipping",
}

router = Router(
    [
        Agent("openai/gpt-4o-mini", timeout=30),
        Agent("anthropic/claude-haiku-4-5", timeout=30),
        Agent("ollama_chat/smollm2:1.7b", confidence="consistency", samples=3, max_tokens=32),
    ],
    scope="tickets",
)


async def triage(ticket: str, right_team: str) -> None:
    decision = await router.aask(f"Which team should handle this ticket? {ticket}", choices=TEAMS)
    cost = "unknown" if decision.cost is None else f"${decision.cost:.5f}"
    print(f"{ticket} -> {decision.answer} ({decision.probability:.0%}, cost {cost})")
    for failure in decision.failures:
        print(f"  {failure.agent} has no vote: {failure.error}")
    await router.afeedback(decision.id, truth=right_team)


async def main() -> None:
    await asyncio.gather(*(triage(ticket, team) for ticket, team in TICKETS.items()))


asyncio.run(main())
