"""Questions, and a decision model that runs in process."""

from typing import Any

from langchain_core.decisions import BaseDecisionModel, Choice, ClassifierResponse, Noul, Score

from margin_agents import Agent

QUESTIONS = {
    "urgent": Noul(instructions="Is it urgent?"),
    "team": Choice(
        instructions="Whose is it?", criteria={"billing": "Payments", "bugs": None, "sales": "Offers"}
    ),
    "anger": Score(instructions="How angry?", criteria=["Calm", "Cross", "Furious"]),
}
TICKET = {"state": "I was charged twice.", "questions": QUESTIONS}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="


class Scripted(BaseDecisionModel):
    model: str = "scripted"
    first: Any = 0.8
    """This is the first option's probability, or a function that gives it from the state."""
    seen: list = []  # noqa: RUF012

    @property
    def _provider(self):
        return "test"

    def _classify(self, state, questions):
        self.seen.append((state, questions))
        first, answers = self.first(state) if callable(self.first) else self.first, {}
        for name, question in questions.items():
            keys = list(question.criteria or "") if question.type == "choice" else []
            keys = list(range(len(question.criteria))) if question.type == "score" else keys
            chances = {key: (1 - first) / (len(keys) - 1) if at else first for at, key in enumerate(keys)}
            answers[name] = {
                "type": question.type,
                "noul": first,
                "probabilities": chances,
                "confidence": 0.01,
            }
            answers[name] |= {
                "choice": str(max(chances, key=chances.get, default="")),
                "score": 0,
                "legend": {},
            }
        return ClassifierResponse(model=self.model, answers=answers, usage={"input_tokens": 100})


def chatting(name="chat", seen=None, **options):
    """A chat model that gives the last label."""

    def reply(messages):
        content = messages[-1]["content"]
        if seen is not None:
            seen.append(content)
        text = content if isinstance(content, str) else content[-1]["text"]
        last = next((own for own in ("sales", "C", "no") if f'"{own}"' in text.rpartition("Labels:")[2]), "?")
        return f"Answer: {last}\nConfidence: 90%"

    return Agent(reply, name=name, **options)
