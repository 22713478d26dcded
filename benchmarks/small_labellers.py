"""How many of 24 made-up, model-labelled tickets small local models label readably, and rightly.

python benchmarks/small_labellers.py [--meanings] MODEL [MODEL ...]
"""

import csv
import sys
from pathlib import Path

from margin_agents import Agent, NoAnswerError, Router

MEANINGS = {
    "billing": "charges, refunds and invoices",
    "bug": "the software misbehaves",
    "shipping": "delivery of orders",
    "account": "login and profile",
}
with Path(__file__).with_name("tickets.csv").open(encoding="utf-8") as file:
    tickets = list(csv.DictReader(file))
choices = MEANINGS if "--meanings" in sys.argv else list(MEANINGS)

for model in (one for one in sys.argv[1:] if one != "--meanings"):
    router, readable, right = Router([Agent(model, temperature=0, max_tokens=40)], store=":memory:"), 0, 0
    for ticket in tickets:
        try:
            right += router.ask(ticket["text"], choices=choices).answer == ticket["label"]
            readable += 1
        except NoAnswerError:
            pass
    print(f"{model}: {readable} of {len(tickets)} readable, {right} right", flush=True)
