"""One task's slots as arrays. Their axes are: slot, option, and then vote or feature."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from margin_agents.answers.comparison.fields.slots import EMPTY, FIRST_VALUE, IN, LIST, OBJECT, OUT, Column
from margin_agents.learning.features import VoteFeatures
from margin_agents.learning.linear.logit import Array

Flags = NDArray[np.bool_]
NONE = -1
"""The last option is that none of the given values is right."""
USUAL_ACCORD = 0.7


class Options:
    """A slot's options are its groups, and "none of them"."""

    def __init__(self, columns: Sequence[Column], votes: Sequence[VoteFeatures], unheard: int) -> None:
        self.columns, self.votes, self.unheard, self.slots = columns, votes, unheard, columns[0].slots
        groups = np.array([column.groups for column in columns]).T
        self.behind: Array = (groups[:, None, :] == np.arange(max(groups.max(), LIST) + 2)[:, None]) * 1.0
        self.counts: Array = self.behind.sum(axis=2)
        self.voted: Flags = self.counts > 0
        self.is_item: Flags = np.array([slot.role == "item" for slot in self.slots])
        self.possible: Flags = self.voted.copy()
        self.possible[:, NONE] = ~self.is_item
        self.possible[self.is_item, OUT] = self.possible[self.is_item, IN] = True
        # That a value is an object, or a list, is taken for granted unless someone differs.
        self.granted: Flags = (
            ~self.is_item & (self.voted.sum(axis=1) == 1) & self.voted[:, [OBJECT, LIST]].any(axis=1)
        )
        self.possible[self.granted, NONE] = False
        self.counted: Flags = ~self.granted & np.array([slot.compared for slot in self.slots])

    @cached_property
    def accords(self) -> Array:
        """For each slot, this says how far each agent agrees with the others in the record's other fields."""
        fields = (self.counted & ~self.is_item)[:, None]
        present = self.behind.sum(axis=1) * fields
        agreeing = np.einsum("so,sov->sv", self.counts - 1, self.behind) * fields
        others = (present.sum(axis=1, keepdims=True) - 1) * present
        weight = 2 * len(self.votes)  # An imagined usual record steadies a short one.
        accords: Array = (agreeing.sum(axis=0) - agreeing + weight * USUAL_ACCORD) / (
            others.sum(axis=0) - others + weight
        )
        return accords - USUAL_ACCORD

    @cached_property
    def shared(self) -> dict[str, Array]:
        """Each shared feature goes by slot and option."""
        item, value = self.is_item[:, None] * 1.0, ~self.is_item[:, None] * 1.0
        none, empty, belongs = (np.eye(self.counts.shape[1])[group] for group in (NONE, EMPTY, IN))
        accord = self.accords.mean(axis=1, keepdims=True)
        size = np.log1p([[slot.size] for slot in self.slots])
        voters = self.counts.sum(axis=1, keepdims=True)
        ahead = np.einsum("sov,sv->so", self.behind, self.accords - accord)
        plain = np.arange(self.counts.shape[1]) >= FIRST_VALUE
        return {
            "vote": value * self.counts,
            "calibrated": self.behind @ [vote.calibrated - 0.5 for vote in self.votes],
            "centered_logit": self.behind @ [vote.centered_logit for vote in self.votes],
            "accord": value * ahead,
            "unfit": self.behind @ [not column.fits for column in self.columns],
            "long_vote": size * self.counts * plain,
            "empty": value * empty,
            "empty_vote": value * empty * self.counts,
            "none": value * none,
            "none_voters": value * none * voters,
            "none_distinct": value * none * (self.voted.sum(axis=1, keepdims=True) - 1),
            "none_size": none * size,
            "none_accord": value * none * accord,
            "none_unheard": value * none * self.unheard / (self.unheard + len(self.votes)),
            "item": item * belongs,
            "item_vote": item * self.counts,
            "item_share": item * self.counts / np.maximum(voters, 1),
            "item_accord": item * ahead,
            "item_record_accord": item * belongs * accord,
        }

    @cached_property
    def own(self) -> dict[str, Array]:
        """Each feature of an agent's own goes by slot, option and vote."""
        item = self.is_item[:, None, None]
        first = (np.arange(self.counts.shape[1]) == EMPTY)[:, None]  # For an item, this is OUT.
        return {
            "vote": self.behind,
            "empty_vote": self.behind * first * ~item,
            "item_vote": self.behind * ~first * item,
        }
