"""The models that turn votes into probabilities. Each sort of work has one."""

from collections.abc import Sequence
from typing import Any

from margin_agents.answers.comparison.evidence import Vote
from margin_agents.learning.scorers.base import Scorer
from margin_agents.learning.scorers.fields.scorer import FieldScorer
from margin_agents.learning.scorers.labels import LabelScorer
from margin_agents.learning.scorers.replies import ReplyScorer

SCORERS: tuple[type[Scorer[Any]], ...] = (FieldScorer, ReplyScorer, LabelScorer)
"""The first that takes a task's votes scores it."""


def scorer_for(votes: Sequence[Vote]) -> type[Scorer[Any]]:
    return next(scorer for scorer in SCORERS if scorer.takes(votes))
