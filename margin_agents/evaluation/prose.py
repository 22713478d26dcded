"""A trace of long replies gets the likenesses that a router would have worked out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from margin_agents.answers.comparison.terms import terms_of
from margin_agents.answers.kinds.text import Open
from margin_agents.evaluation.trace import Entry, Trace, votes_in
from margin_agents.records import Response

SENTENCE = 8
"""An answer is prose from this many words on. In a script without spaces, characters and pairs count."""
SAMPLED_TASKS = 200


def with_likenesses(trace: Trace, prompts: Iterable[str]) -> Trace:
    """`prompts` are the texts of the tasks. An export has its likenesses already."""
    if any(entry.likeness for entry in trace.rows):
        return replace(trace, tasks=[_all_or_none(task) for task in trace.tasks])
    if not _is_prose(trace):
        return trace
    return replace(trace, tasks=list(map(_compared, trace.tasks, prompts)))


def _is_prose(trace: Trace) -> bool:
    """Most tasks have an answer of a sentence or more, and right answers can differ."""
    sample = trace.tasks[:: len(trace.tasks) // SAMPLED_TASKS + 1]
    long = sum(any(_is_sentence(entry.answer or "") for entry in task) for task in sample)
    return long > len(sample) / 2 and not (trace.exclusive and trace.comparable)


def _is_sentence(answer: str) -> bool:
    terms = chain.from_iterable(terms_of(answer).values())
    return not answer.startswith(("{", "[")) and sum(map(str.isalpha, terms)) >= SENTENCE


def _compared(task: Sequence[Entry], prompt: str) -> list[Entry]:
    responses = [Response(agent=entry.agent, answer=entry.answer or "") for entry in task]
    likenesses = Open().comparison(prompt).likenesses(responses, [vote.group for vote in votes_in(task)])
    return [entry._replace(likeness=likenesses[entry.agent]) for entry in task]


def _all_or_none(task: Sequence[Entry]) -> Sequence[Entry]:
    return (
        task if all(entry.likeness for entry in task) else [entry._replace(likeness=None) for entry in task]
    )
