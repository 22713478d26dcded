"""The labelled rows of a file, as worked examples for the prompts of similar ones."""

from functools import cached_property
from typing import Any

from margin_agents.batch.files import TaskFile
from margin_agents.batch.task import Question
from margin_agents.learning.student.index import index_for
from margin_agents.learning.student.student import MOST_EXAMPLES, NEIGHBOURS
from margin_agents.pool.task import Solved, examples_for
from margin_agents.router.options import RouterOptions

USUAL_COUNT = 6


class Examples:
    """Each labelled row is read once at most, since reading may be a paid call to `embed`."""

    def __init__(self, file: TaskFile, options: RouterOptions) -> None:
        count, embed = options["examples"], options["embed"]
        self._count = (USUAL_COUNT if count is None else count) if file.labels else 0
        questions = (task for task in file.tasks if isinstance(task, Question) and self._count)
        labelled = {task.prompt: task.truth for task in questions if task.truth is not None}
        self._solved = list(map(Solved._make, labelled.items()))[:: len(labelled) // MOST_EXAMPLES + 1]
        self._index = index_for(embed)

    def like(self, prompt: str) -> list[Solved]:
        if not self._solved:
            return []
        reading = self._readings[prompt] if prompt in self._readings else self._index.read([prompt])[0]
        similar = map(self._solved.__getitem__, self._index.nearest(reading, NEIGHBOURS).slots)
        return examples_for(prompt, similar, self._count)

    @cached_property
    def _readings(self) -> dict[str, Any]:
        """The index is filled on first use, since a resumed run may ask nothing."""
        prompts = [solved.task for solved in self._solved]
        readings = self._index.read(prompts)
        for slot, reading in enumerate(readings):
            self._index.add(slot, reading)
        return dict(zip(prompts, readings, strict=True))
