"""Shared by the benchmarks on recorded replies: random pools, and how well a probability ranks.

A file is gzipped JSON Lines, a line for each task: its `text`, for records its `truth`, and `replies`, which
maps each agent to its `answer` and to whether that was `correct`.
"""

import gzip
import json
import random

from scipy.stats import mannwhitneyu

from margin_agents import Response

POOLS, SIZE, LENGTH = 8, 5, 1000


def pools(path):
    """Each pool's agents, and its tasks in a random order. An agent must have replied to most tasks."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        tasks = list(map(json.loads, file))
    agents = sorted({agent for task in tasks for agent in task["replies"]})
    agents = [one for one in agents if sum(bool(responses(task, [one])) for task in tasks) > 0.8 * len(tasks)]
    for seed in range(POOLS):
        rng = random.Random(seed)
        pool = rng.sample(agents, SIZE)
        usable = [task for task in tasks if task["replies"].keys() >= set(pool) and responses(task, pool)]
        yield pool, rng.sample(usable, min(LENGTH, len(usable)))


def responses(task, pool):
    given = ((agent, task["replies"].get(agent, {}).get("answer") or "") for agent in pool)
    return [Response(agent=agent, answer=answer) for agent, answer in given if answer.strip()]


def auroc(probability, right):
    hits, misses = probability[right == 1], probability[right == 0]
    return 100 * mannwhitneyu(hits, misses).statistic / len(hits) / len(misses)
