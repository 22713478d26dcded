"""A small seeded stream of each kind of work, played through a router.

`tests/data/predictions.json` has what the router predicted on them. After a change that is meant to alter
predictions, record them again with `python -m tests.support.streams`.
"""

import json
import random
from functools import partial
from pathlib import Path

from margin_agents import Agent, Response, Router
from tests.support.invoices import invoices

RECORDED = Path(__file__).parents[1] / "data" / "predictions.json"
TASKS = 90
ACCURACY = {"ada": 0.85, "bo": 0.7, "cy": 0.55, "di": 0.5}
COST = {"ada": 0.01, "bo": 0.002, "cy": 0.001, "di": 0.001}
COLOURS = ["red", "green", "blue", "yellow"]
FRAMES = ["It is {}.", "The door was painted {} last spring.", "As far as anybody recalls, the door is {}."]


def answers_to_one_task(rng):
    truth = rng.choice(COLOURS)
    given = {agent: truth if rng.random() < own else rng.choice(COLOURS) for agent, own in ACCURACY.items()}
    stated = {agent: round(rng.uniform(0.6, 0.9) + 0.1 * (given[agent] == truth), 2) for agent in given}
    return truth, {agent: (given[agent], stated[agent]) for agent in given}


def teach(router, decision, feedback, truth):
    if feedback == "truth":
        router.feedback(decision.id, truth=truth)
    elif feedback == "thumbs":
        router.feedback(decision.id, correct=truth in decision.answer)
    elif feedback == "outcomes":
        router.feedback(decision.id, outcomes={own.agent: truth in own.answer for own in decision.responses})


def decided(feedback, *, prose=False, verified=False, choices=None, **options):
    router, rng = Router(seed=1, **options), random.Random(1)
    for _ in range(TASKS):
        truth, given = answers_to_one_task(rng)
        responses = [
            Response(agent=agent, answer=rng.choice(FRAMES).format(said) if prose else said, confidence=sure)
            for agent, (said, sure) in given.items()
        ]
        # This verifier can't tell whether "red" is right.
        verifier = (
            (lambda _, said, truth=truth: None if said == "red" else said == truth) if verified else None
        )
        decision = router.decide(
            responses,
            task="Which colour?",
            kind="open" if prose else "text",
            choices=choices,
            verifier=verifier,
        )
        teach(router, decision, feedback, truth)
        yield decision


def asked(feedback, *, kind="text", **options):
    rng, given = random.Random(2), {}

    async def reply(agent, messages):
        return "Answer: {}\nConfidence: {:.0%}".format(*given[agent])

    pool = [Agent(partial(reply, agent), name=agent, cost=COST[agent]) for agent in ACCURACY]
    router = Router(pool, seed=2, **options)
    for _ in range(TASKS):
        truth, latest = answers_to_one_task(rng)
        given.update(latest)
        decision = router.ask("Which colour?", kind=kind)
        teach(router, decision, feedback, truth)
        yield decision


def records(feedback, **options):
    router = Router(seed=3, **options)
    for truth, responses in invoices(TASKS, ada={"total": 0.5}, bo={"date": 0.5}, cy={"number": 0.4}):
        verifier = (
            (lambda _, said, truth=truth: json.loads(said) == truth) if feedback == "verifier" else None
        )
        decision = router.decide(responses, per_field=True, verifier=verifier)
        if feedback == "truth":
            router.feedback(decision.id, truth=truth)
        elif feedback == "thumbs":
            router.feedback(decision.id, correct=decision.value == truth)
        yield decision


STREAMS = {
    "short answers with truths": partial(decided, "truth"),
    "short answers with thumbs": partial(decided, "thumbs"),
    "short answers without feedback": partial(decided, None),
    "short answers with a verifier": partial(decided, None, verified=True, max_error=0.2),
    "labels under max_error": partial(decided, "truth", choices=COLOURS, max_error=0.05),
    "labels under an audit": partial(decided, "truth", choices=COLOURS, audit=0.5),
    "the paper's vote": partial(decided, "truth", vote="margin"),
    "prose with outcomes": partial(decided, "outcomes", prose=True),
    "prose with thumbs": partial(decided, "thumbs", prose=True),
    "records with truths": partial(records, "truth", max_error=0.1),
    "records with thumbs": partial(records, "thumbs"),
    "records with a verifier": partial(records, "verifier"),
    "a cascade": partial(asked, "truth", strategy="cascade"),
    "a cascade with a cost target": partial(asked, "truth", strategy="cascade", cost_target=0.004),
    "a route": partial(asked, "truth", strategy="route"),
    "a route of prose with thumbs": partial(asked, "thumbs", kind="open", strategy="route"),
}


def predictions(name):
    """Each decision as its winner, the number of answers, whether it abstained, and its probability."""
    return [
        [decision.agent, len(decision.responses), int(decision.abstained), round(decision.probability, 6)]
        for decision in STREAMS[name]()
    ]


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(predictions(name))}" for name in STREAMS]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
