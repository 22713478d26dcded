"""What is known of each field: who is good at it, and how often nobody is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from margin_agents.answers.comparison.fields.slots import IN
from margin_agents.learning.features import VoteFeatures
from margin_agents.learning.linear.logit import Array
from margin_agents.learning.scorers.fields.options import NONE, Flags, Options

MOST_FIELDS = 200
"""Keys can be data, so there may be no end of names."""
MEMORY = 100
DRIFT = 0.002


class Weight(NamedTuple):
    mean: float = 0.0
    variance: float = 0.1

    def after(self, gradient: float, curvature: float, prior: Weight) -> Weight:
        variance = 1 / (1 / self.variance + curvature)
        mean = (self.mean + variance * gradient) * (1 - DRIFT / 2)
        return Weight(round(mean, 6), round(variance + DRIFT * (prior.variance - variance), 6))


class Skill(NamedTuple):
    """This is how good one agent is at one field."""

    weight: Weight = Weight()
    outcomes: int = 0
    accuracy: float = 0.0


NEW_OFFSET = Weight(variance=0.5)


class Field(NamedTuple):
    offset: Weight = NEW_OFFSET
    """This adds to the score of "none of them" or, for an item, to the score that it belongs in its list."""
    skills: Mapping[int, Skill] = {}
    outcomes: int = 0
    last_outcome: int = 0

    def weights(self, votes: Sequence[VoteFeatures]) -> list[float]:
        """Give the weight of each vote, and last the offset."""
        return [*(self.skills.get(vote.agent, Skill()).weight.mean for vote in votes), self.offset.mean]

    def without(self, gone: Collection[int]) -> Field:
        return self._replace(
            skills={agent: skill for agent, skill in self.skills.items() if agent not in gone}
        )


@dataclass(frozen=True)
class KnownFields:
    by_name: Mapping[str, Field] = field(default_factory=dict)
    """The keys are digests of the names, since what was learned outlasts the decisions and their text."""

    def scores(self, options: Options) -> Array:
        names = [slot.learned_as for slot in options.slots]
        weights = {name: self.by_name.get(name, Field()).weights(options.votes) for name in set(names)}
        scores: Array = np.einsum("sov,sv->so", _features(options), [weights[name] for name in names])
        return scores

    def after(
        self, options: Options, chances: Array, observed: Array, graded: Flags, now: int
    ) -> KnownFields:
        """`graded` are the slots that teach. A field's many items in one record count as one outcome."""
        features = _features(options)
        expected, right = (np.einsum("so,sov->sv", by_option, features) for by_option in (chances, observed))
        slots = defaultdict(list)
        for index in np.flatnonzero(graded).tolist():
            slots[options.slots[index].learned_as].append(index)
        fields = dict(self.by_name)
        for name, own in slots.items():
            means = np.mean(
                [right[own], right[own] - expected[own], expected[own] * (1 - expected[own])], axis=1
            )
            *of_votes, (_, gradient, curvature) = means.T.tolist()
            old = fields.get(name, Field())
            skills = dict(old.skills)
            for vote, (share, slope, bend) in zip(options.votes, of_votes, strict=True):
                weight, outcomes, accuracy = skills.get(vote.agent, Skill())
                accuracy += (share - accuracy) / min(outcomes + 1, MEMORY)
                skills[vote.agent] = Skill(
                    weight.after(slope, bend, Weight()), outcomes + 1, round(accuracy, 6)
                )
            fields[name] = Field(
                old.offset.after(gradient, curvature, NEW_OFFSET), skills, old.outcomes + 1, now
            )
        # A name that came once, as data does, goes before a field that is seen less lately but often.
        kept = sorted(
            fields, key=lambda name: fields[name].last_outcome + 20 * min(fields[name].outcomes, 10)
        )
        return KnownFields({name: fields[name] for name in kept[-MOST_FIELDS:]})

    def without(self, gone: Collection[int]) -> KnownFields:
        return KnownFields({name: known.without(gone) for name, known in self.by_name.items()})


def _features(options: Options) -> Array:
    """Give the features of the votes, and last that of the offset."""
    offset = np.eye(options.counts.shape[1])[np.where(options.is_item, IN, NONE)]
    return np.concatenate([options.behind, offset[..., None]], axis=-1)
