"""What `run` knows of a task beyond its prompt."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from margin_agents.pool.task import Solved
from margin_agents.records import Response
from margin_agents.store.entries import Digests


class FileTask(NamedTuple):
    digest: str
    """`run` knows its decision again by this."""
    digests: Digests
    answers: Mapping[str, Response] = {}
    """These agents have answered it before, and aren't paid again."""
    examples: Sequence[Solved] = ()
