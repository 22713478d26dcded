"""What the student is worth on recorded labelling work, beside the best agent and a scikit-learn classifier.

    python benchmarks/labelling.py FILE [FILE ...] [--only NAME] [--embed MODEL] [--seed N]

It needs `pip install scikit-learn`, and for a Hugging Face model under `--embed` the extra `embedded`.
A file is as in recorded.py, and each task also has its `truth`. The pool is the three best agents. Every
label is chosen before its truth is seen, from a cold start, in the rounds that a router plays.
"""

import argparse
import gzip
import json
import random
import sys
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from margin_agents.answers.comparison.evidence import Grades
from margin_agents.evaluation.prequential import RecordedScope
from margin_agents.evaluation.trace import Entry, Labelled, grades_of
from margin_agents.learning.learner import Learner
from margin_agents.learning.student.student import Student
from margin_agents.router import Router

HELD_OUT = 500


def read(path, seed):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        tasks = list(map(json.loads, file))
    agents = sorted(
        tasks[0]["replies"], key=lambda agent: -sum(t["replies"][agent]["correct"] for t in tasks)
    )
    labels = tuple(sorted({task["truth"] for task in tasks}))
    usable = [
        task for task in tasks if any(task["replies"][agent]["answer"] in labels for agent in agents[:3])
    ]
    return random.Random(seed).sample(usable, len(usable)), agents[:3], labels


def entries(task, pool, labelled, told):
    replies = {
        agent: task["replies"][agent]
        for agent in pool
        if task["replies"][agent]["answer"] in labelled.choices
    }
    labelled = labelled._replace(grades={told: 1})
    return [
        Entry(
            "",
            agent,
            reply.get("confidence", 0.5),
            float(reply["answer"] == told),
            reply["answer"],
            source="verbalized" if "confidence" in reply else "unstated",
            labelled=labelled,
        )
        for agent, reply in replies.items()
    ]


def new_scope(pool, embed=None, **options):
    scope = RecordedScope(Learner(), Router(**options).options, dict.fromkeys(pool, 1))
    scope._student = Student(embed)
    return scope


def embedder(name, texts):
    """Give each text the mean of its tokens' vectors. They are all worked out at once, which is faster."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    texts, vectors = sorted(set(texts), key=len), {}
    for start in range(0, len(texts), 64):
        batch = texts[start : start + 64]
        tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            sums = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        vectors |= zip(batch, sums.numpy(), strict=True)
    return lambda texts: [vectors[text] for text in texts]


def play(
    tasks,
    pool,
    labels,
    scope=None,
    *,
    text=True,
    noise=0.0,
    thumbs=False,
    plain=False,
    taught=True,
    **options,
):
    """Give whether each answer was right, and the calls per task."""
    rng, right, calls, scope = random.Random(1), [], 0, scope or new_scope(pool, **options)
    for task in tasks:
        others = [label for label in labels if label != task["truth"]] if rng.random() < noise else None
        told = rng.choice(others) if others else task["truth"]
        given = entries(task, pool, Labelled(labels, text=task["text"] * text), told)
        given = [entry._replace(labelled=None) for entry in given] if plain else given
        played = scope.decide(given, rng.random(), exclusive=True, audited=False)
        answer = played.voters[played.observation.winner].answer
        right.append(answer == task["truth"])
        calls += len(played.asked)
        shown = {entry.agent: entry.correct for entry in played.voters if entry.answer == answer}
        grades = (
            Grades(shown, winner_only=len(shown) < len(played.voters)) if thumbs else grades_of(played.graded)
        )
        if taught:
            scope.learn(played, "outcome", grades)
    return right, calls / len(tasks)


def classifier(train, test):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, letters), LinearSVC())
    model.fit([task["text"] for task in train], [task["truth"] for task in train])
    return model.score([task["text"] for task in test], [task["truth"] for task in test])


def beside_classifier(tasks, pool, labels):
    """Both learn from the same first tasks, and are scored on the same last ones, which teach neither."""
    scope, test = new_scope(pool), tasks[-HELD_OUT:]
    for start, count in pairwise((0, 100, 1000, len(tasks) - HELD_OUT)):
        play(tasks[start:count], pool, labels, scope)
        ours = fmean(play(test, pool, labels, scope, taught=False)[0])
        yield count, 100 * ours, 100 * classifier(tasks[:count], test)


def new_labels_late(tasks, labels):
    """Put the tasks of every other label after all the rest."""
    return sorted(tasks, key=lambda task: labels.index(task["truth"]) % 2)


VARIANTS = {
    "plain vote": {"plain": True},
    "without text": {"text": False},
    "default": {},
    "10% wrong labels": {"noise": 0.1},
    "thumbs, plain vote": {"thumbs": True, "plain": True},
    "thumbs": {"thumbs": True},
    "cascade": {"strategy": "cascade"},
    "route": {"strategy": "route"},
}


def measure(path, only, embed, seed):
    (tasks, pool, labels), holds = read(path, seed), True
    best = fmean(task["replies"][pool[0]]["correct"] for task in tasks)
    print(f"{Path(path).name}: {len(tasks):,} tasks, {len(labels)} labels, best agent {100 * best:.1f}")
    for name in (name for name in VARIANTS if not only or name in only):
        right, calls = play(tasks, pool, labels, **VARIANTS[name])
        print(f"  {name}: {100 * (fmean(right) - best):+.1f} on {calls:.2f} calls", flush=True)
    if embed:
        right, _ = play(tasks, pool, labels, embed=embedder(embed, [task["text"] for task in tasks]))
        print(f"  with the embedding: {100 * (fmean(right) - best):+.1f}", flush=True)
    for count, ours, theirs in (
        beside_classifier(tasks, pool, labels) if not only or "scikit-learn" in only else ()
    ):
        print(f"  after {count:,} outcomes: {ours:.1f}, and scikit-learn {theirs:.1f}", flush=True)
        holds &= ours > theirs
    if not only or "new labels" in only:
        shifted = new_labels_late(tasks, labels)
        start = sum(labels.index(task["truth"]) % 2 == 0 for task in tasks)
        ours, plain = (
            fmean(play(shifted[: start + 200], pool, labels, plain=own)[0][start:]) for own in (False, True)
        )
        print(f"  new labels: {100 * (ours - plain):+.1f} against the plain vote, in their first 200 tasks")
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument(
        "--only", action="append", choices=[*VARIANTS, "scikit-learn", "new labels", "embedding"]
    )
    parser.add_argument("--embed")
    parser.add_argument("--seed", type=int, default=0, help="It sets the order of the tasks.")
    arguments = parser.parse_args()
    held = [measure(path, arguments.only, arguments.embed, arguments.seed) for path in arguments.files]
    sys.exit(not all(held))
