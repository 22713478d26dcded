"""Extract invoices field by field, and have a person check only the fields that are in doubt.

ollama pull smollm2:135m && ollama pull smollm2:360m && ollama pull smollm2:1.7b
python examples/invoices.py
"""

from pydantic import BaseModel

from margin_agents import Agent, NoAnswerError, Router


class Line(BaseModel):
    item: str
    quantity: int


class Invoice(BaseModel):
    number: int
    vendor: str
    lines: list[Line]
    total: float


# Each text, and what a reviewer said of it. A truth needs only the fields that were looked at.
INVOICES = {
    "Invoice 1041 from Birch Paper. 3 notebooks and 10 pencils. Total due: 24.50.": {
        "number": 1041,
        "vendor": "Birch Paper",
        "total": 24.5,
    },
    "Harbour Tools, invoice no. 77, for order 5120: 2 hammers. Net 30.00, tax 6.00, total 36.00.": {
        "number": 77,
        "total": 36,
    },
    "To: Elm Cafe. From: Lowland Dairy. Invoice 903. 12 milk, 4 butter. Please pay 41.20.": {
        "vendor": "Lowland Dairy",
        "lines": [{"item": "milk", "quantity": 12}, {"item": "butter", "quantity": 4}],
    },
}

models = ["ollama_chat/smollm2:135m", "ollama_chat/smollm2:360m", "ollama_chat/smollm2:1.7b"]
router = Router([Agent(model, temperature=0, max_tokens=200) for model in models], max_error=0.3)

for text, reviewed in INVOICES.items():
    try:
        decision = router.ask(f"Extract this invoice.\n\n{text}", schema=Invoice, per_field=True)
    except NoAnswerError as error:
        print(error)
        continue
    print(repr(decision.value))
    for field in decision.fields:
        if field.doubtful:
            print(f"  check {field.path}: {field.value!r} is right with probability {field.probability:.0%}")
    router.feedback(decision.id, truth=reviewed)

for agent in router.status().scopes[0].agents:
    print(agent.agent, ", ".join(f"{field.name} {field.accuracy:.0%}" for field in agent.fields))
