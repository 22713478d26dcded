"""What a threshold means on a simulated, overconfident decision model, alone and behind the classifier.

    python benchmarks/threshold.py

Each ticket has a true chance of being urgent. The model states three times its log-odds, plus one.
"""

import math
import random
import sys
from statistics import fmean

from langchain_core.decisions import BaseDecisionModel, ClassifierResponse, Noul

from margin_agents.langchain import MarginClassifier

THRESHOLD, STAGES, MOST_OFF = 0.8, (200, 1200), 0.05
QUESTIONS = {"urgent": Noul(instructions="Does this need an answer today?")}


def sigmoid(log_odds):
    return 1 / (1 + math.exp(-log_odds))


def log_odds_of(ticket):
    return random.Random(ticket).gauss(0, 2)


class Overconfident(BaseDecisionModel):
    model: str = "overconfident"

    @property
    def _provider(self):
        return "simulated"

    def _classify(self, state, questions):
        answer = {"type": "noul", "noul": sigmoid(3 * log_odds_of(state) + 1)}
        return ClassifierResponse(model=self.model, answers=dict.fromkeys(questions, answer))


def main():
    model, draw, start = Overconfident(), random.Random(0), 0
    classifier = MarginClassifier([model], store=":memory:", seed=0)
    print(f"{'Tickets':10}{'Asked':18}Passed {THRESHOLD}  Their mean probability  Urgent")
    for end in STAGES:
        passed = {"the model": [], "MarginClassifier": []}
        for number in range(start, end):
            request = {"state": f"Ticket {number}", "questions": QUESTIONS}
            is_urgent = draw.random() < sigmoid(log_odds_of(request["state"]))
            for rows, asked in zip(passed.values(), (model, classifier), strict=True):
                response = asked.invoke(request)
                if (probability := response.nouls["urgent"].noul) >= THRESHOLD:
                    rows.append((probability, is_urgent))
            classifier.feedback(response.request_id, truth={"urgent": is_urgent})
        for name, rows in passed.items():
            stated, urgent = map(fmean, zip(*rows, strict=True))
            print(f"{f'{start + 1}-{end}':10}{name:18}{len(rows):10}{stated:24.0%}{urgent:8.0%}")
        start = end
    return abs(stated - urgent) > MOST_OFF


if __name__ == "__main__":
    sys.exit(main())
