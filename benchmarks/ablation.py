"""What is each of the learner's mechanisms worth? Turn it off, and play the same streams again.

    python -m benchmarks.ablation --traces TRACE ... --prose FILE ... --records FILE ... [--only WORD ...]

Each mechanism is tried in the situations that it is meant for. The noise is twice the standard error over the
pools, and a mechanism that beats it in none of them is marked.
"""

import argparse
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from statistics import fmean, stdev
from unittest.mock import patch

import numpy as np

from benchmarks import prose, recorded, records
from benchmarks.vote import DEAR, TURN, accuracies, cloned, play, streams, with_the_best_turning_bad
from margin_agents.evaluation import read_trace
from margin_agents.learning.agents.accuracy import AccuracyTracker
from margin_agents.learning.agents.drift import ChangeDetector
from margin_agents.learning.linear.weights import AgentWeights
from margin_agents.learning.routing.cost_controller import WORTH_A_CALL
from margin_agents.learning.scorers.answers import WEIGHTS
from margin_agents.learning.scorers.fields.vote import FieldVote
from margin_agents.learning.scorers.replies import ReplyWeights
from margin_agents.learning.scorers.vote import LearnedVote

POOLS, LENGTH = 4, 500
"""Prose and records are slower to play, so their streams are shorter."""
MAX_ERROR = 0.1
ACCORDS = [name for name in FieldVote.SHARED if name.endswith("accord")]


def quality(probability, right):
    """Give the accuracy and the Brier score in points, so that more is better for both."""
    probability, right = np.array(probability), np.array(right)
    return {"accuracy": 100 * right.mean(), "Brier": -100 * np.mean((probability - right) ** 2)}


def voted(stream, start=0, **options):
    played = play(stream, **options)
    return quality(played.probability[start:], played.right[start:])


def routed(stream, strategy, *, dear=False):
    """Give the accuracy less the price that the strategies put on their calls."""
    best = stream[0][np.argmax(accuracies(stream))].agent
    prices = {entry.agent: DEAR if dear and entry.agent == best else 1 for entry in stream[0]}
    played = play(stream, strategy=strategy, prices=prices)
    cost = sum(prices[agent] * calls for agent, calls in played.asked.items()) / fmean(prices.values())
    net = 100 * (fmean(played.right) - WORTH_A_CALL * cost / len(stream))
    return {"net accuracy": net, **quality(played.probability, played.right)}


def abstaining(stream):
    played = play(stream, max_error=MAX_ERROR)
    answered = [
        right for right, abstained in zip(played.right, played.abstained, strict=True) if not abstained
    ]
    excess = max(1 - fmean(answered) - MAX_ERROR, 0) if answered else 0
    return {"answered": 100 * len(answered) / len(stream), "error over max_error": -100 * excess}


def easy_first(stream):
    groups = {task[0].group for task in stream}
    ease = {g: fmean(entry.correct for task in stream for entry in task if entry.group == g) for g in groups}
    return sorted(stream, key=lambda task: -ease[task[0].group])


def replied(stream, *, thumbs):
    return quality(*prose.play(*stream, "open", thumbs))


def merged(stream):
    share, (probability, right), (of_record, all_right) = records.play(*stream, per_field=True)
    of_fields, of_records = quality(probability, right)["Brier"], quality(of_record, all_right)["Brier"]
    return {"fields right": share, "Brier of fields": of_fields, "Brier of records": of_records}


SITUATIONS = {
    "truths": ("traces", voted),
    "no feedback": ("traces", partial(voted, graded=0)),
    "clones without feedback": ("traces", lambda s: voted(cloned(s), graded=0)),
    "the best turns bad": ("traces", lambda s: voted(with_the_best_turning_bad(s), TURN)),
    "max_error, easy tasks first": ("traces", lambda s: abstaining(easy_first(s))),
    "cascade": ("traces", partial(routed, strategy="cascade")),
    "cascade, the best is dear": ("traces", partial(routed, strategy="cascade", dear=True)),
    "route, the best turns bad": ("traces", lambda s: routed(with_the_best_turning_bad(s), "route")),
    "prose": ("prose", partial(replied, thumbs=False)),
    "prose with thumbs": ("prose", partial(replied, thumbs=True)),
    "records": ("records", merged),
}


def off(name, value):
    return partial(patch, f"margin_agents.learning.{name}", value)


@contextmanager
def with_fresh_priors(*patches):
    with ExitStack() as stack:
        for cached in (AgentWeights._prior, AgentWeights._drift):
            cached.cache_clear()
            stack.callback(cached.cache_clear)
        for patched in patches:
            stack.enter_context(patched)
        yield


def without_drift():
    return with_fresh_priors(off("linear.weights.AgentWeights.DRIFT", 0)())


def without_weights(model, *names):
    """A weight whose prior is 0, without any doubt, stays 0."""
    return lambda: with_fresh_priors(
        *(
            patch.dict(own, {name: (0, 0) for name in names if name in own})
            for own in (model.SHARED, model.OWN)
        )
    )


def own_chance(scores, signs):
    return 1 / (1 + np.exp(-signs[list(WEIGHTS).index("chance")]))


def watching_follow_ups(tracker, grades, waits, of_winner, after=AccuracyTracker.after):
    return after(tracker, grades, dict.fromkeys(grades, 1) | waits, of_winner)


CASCADES = ["cascade", "cascade, the best is dear"]
MECHANISMS = {
    "The learned vote": (off("scorers.vote.LearnedVote.after", lambda self, *_: self), ["truths"]),
    "Confidence beside the agent's usual one": (without_weights(LearnedVote, "centered_logit"), ["truths"]),
    "Confidence beside the pool's factor": (
        off("agents.roster.Roster.pool_factor", lambda *_: 1),
        ["truths"],
    ),
    "The final probability": (
        off("scorers.answers.AnswerScores._probability", own_chance),
        ["truths", "cascade"],
    ),
    "Forgetting": (without_drift, ["the best turns bad"]),
    "Dawid-Skene": (off("agents.roster.peer_weight", lambda _: 0), ["no feedback"]),
    "Clones share a vote": (
        off("agents.dawid_skene._shares", lambda votes, _: np.ones(votes.shape[1])),
        ["clones without feedback"],
    ),
    "The change detector": (
        off("agents.accuracy.DETECTOR", ChangeDetector(hazard=0)),
        ["route, the best turns bad"],
    ),
    "The detector skips follow-ups": (
        off("agents.accuracy.AccuracyTracker.after", watching_follow_ups),
        CASCADES[:1],
    ),
    "Outcomes on one task are correlated": (off("agents.accuracy.CORRELATION", 0), CASCADES),
    "A cascade learns whether voting helps": (off("agents.accuracy.Lead.helpfulness", 1), CASCADES[:1]),
    "A cascade opens with an agent that knows when it is wrong": (
        off("agents.state.AgentState.resolution", 0),
        CASCADES[1:],
    ),
    "An error in reserve": (off("abstention.RESERVE", 0), ["max_error, easy tasks first"]),
    "Abstentions forgive debt": (off("abstention.FORGIVENESS", 0), ["max_error, easy tasks first"]),
    "Agreement between replies": (without_weights(ReplyWeights, "agreement", "coverage"), ["prose"]),
    "A seldom graded agent counts as usual": (
        off("agents.roster.Roster._usual_accuracy", 0.5),
        ["prose with thumbs"],
    ),
    "Exploring": (off("exploration.BlindSpots.call_for_exploring", False), ["prose with thumbs"]),
    "A weight for each field": (off("scorers.fields.known.KnownFields.scores", lambda *_: 0), ["records"]),
    "Agreement in the rest of the record": (without_weights(FieldVote, *ACCORDS), ["records"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("traces", "prose", "records", "only"):
        parser.add_argument(f"--{option}", nargs="+", default=[])
    given = parser.parse_args()

    @cache
    def pools(source):
        if source == "traces":
            return [stream for path in given.traces for stream in streams(read_trace(path))]
        drawn = (list(recorded.pools(path))[:POOLS] for path in getattr(given, source))
        return [(pool, tasks[:LENGTH]) for own in drawn for pool, tasks in own]

    def played(situation):
        source, measure = SITUATIONS[situation]
        return list(map(measure, pools(source)))

    baseline = cache(played)
    for name, (turned_off, situations) in MECHANISMS.items():
        situations = [situation for situation in situations if pools(SITUATIONS[situation][0])]
        if not situations or (given.only and not any(word in name for word in given.only)):
            continue
        earns, figures = False, []
        for situation in situations:
            with_it = baseline(situation)
            with turned_off():
                without_it = played(situation)
            for measure in with_it[0]:
                gains = [on[measure] - gone[measure] for on, gone in zip(with_it, without_it, strict=True)]
                noise = 2 * stdev(gains) / len(gains) ** 0.5
                earns |= fmean(gains) > noise
                figures.append(f"{situation}: {measure} {fmean(gains):+.2f} ± {noise:.2f}")
        print(f"{name}{'' if earns else ' (WITHIN THE NOISE)'}", *figures, sep="\n    ", flush=True)


if __name__ == "__main__":
    main()
