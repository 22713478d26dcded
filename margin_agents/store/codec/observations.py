"""What learning needs of a decision, as JSON. It holds none of the users' text."""

from collections.abc import Mapping, Sequence
from typing import Any

from margin_agents.answers.comparison.evidence import Likeness, Vote
from margin_agents.answers.comparison.fields.slots import Column, Slot
from margin_agents.learning.observation import Check, Checked, Observation, Posterior, Shortlist
from margin_agents.learning.routing.cost_controller import Pace
from margin_agents.store.codec.plain import fields_of, known_in, listed, loaded

OBSERVATION = ("exclusive", "unheard", "winner", "probability", "max_error", "abstained", "drawn")
CHECKED = ("preferred", "verified")
VOTE = (
    "agent",
    "group",
    "confidence",
    "source",
    "version",
    "peer_score",
    "follow_up",
    "fits",
    "checksum",
    "prior",
    "label",
    "probabilities",
)
"""A vote is stored as a list in this order, so a new field goes at the end."""
LIKENESS = ("size", "refuses", "calls_tools", "faults")
"""These lie beside its `shares`, which are stored in the order of the votes."""
SLOT = ("parent", "role", "key", "name", "size", "compared", "digest")
"""A slot is stored as a list, like a vote."""
SHORTLIST = ("size", "is_ordered", "labels", "scores", "frequencies", "confusions")
"""So is a shortlist."""


def observation_data(observation: Observation) -> dict[str, Any]:
    likenesses = [
        {
            "shares": [own.shares.get(other.agent, 0) for other in observation.votes],
            **fields_of(own, LIKENESS),
        }
        for vote in observation.votes
        if (own := vote.likeness)
    ]
    data = {"votes": _votes_data(observation.votes), **fields_of(observation, OBSERVATION)}
    if observation.shadows:
        data["shadows"] = _votes_data(observation.shadows)
        data["shadows_before_outcome"] = observation.shadows_before_outcome
    if observation.checked:
        data |= fields_of(observation, CHECKED) | {"checked": list(map(_checked_data, observation.checked))}
    if observation.posterior:
        data["posterior"] = observation.posterior
    if observation.pace:
        data["pace"] = observation.pace
    if observation.shortlist:
        data["shortlist"] = listed(observation.shortlist, SHORTLIST)
    if columns := [vote.column for vote in observation.votes if vote.column]:
        data["slots"] = [listed(slot.nameless(), SLOT) for slot in columns[0].slots]
        data["columns"] = list(map(_column_data, columns))
        data["shown"] = observation.shown and _column_data(observation.shown)
    return data | ({"likenesses": likenesses} if likenesses else {})


def _votes_data(votes: Sequence[Vote]) -> list[list[Any]]:
    return [listed(vote, VOTE) for vote in votes]


def read_votes(data: Sequence[Sequence[Any]]) -> list[Vote]:
    votes = []
    for values in data:
        fields = dict(zip(VOTE, values, strict=False))
        fields["probabilities"] = tuple(map(tuple, fields.get("probabilities", ())))
        votes.append(Vote(**fields))
    return votes


def _checked_data(checked: Checked) -> list[Any]:
    return [checked.vote, checked.prior, [[*check, grade] for check, grade in checked.grades.items()]]


def _read_checked(vote: int | None, prior: float, grades: Sequence[Sequence[Any]]) -> Checked:
    return Checked(vote, prior, {Check(role, name): grade for role, name, grade in grades})


def _column_data(column: Column) -> dict[str, Any]:
    return {"groups": column.groups, "places": list(column.places.items()), "fits": column.fits}


def _read_column(slots: tuple[Slot, ...], data: Mapping[str, Any]) -> Column:
    return Column(slots, tuple(data["groups"]), dict(data["places"]), data["fits"])


def read_observation(text: str, names: Sequence[Sequence[str]] = ()) -> Observation:
    """`names` has the key and the name of each slot. Learning does without them."""
    with loaded(text, "a decision") as data:
        votes = read_votes(data["votes"])
        for index, own in enumerate(data.get("likenesses", ())):
            shares = {vote.agent: share for vote, share in zip(votes, own["shares"], strict=True) if share}
            votes[index] = votes[index]._replace(likeness=Likeness(shares, **known_in(own, LIKENESS)))
        slots = tuple(Slot(**dict(zip(SLOT, values, strict=False))) for values in data.get("slots", ()))
        if names:
            named = zip(slots, names, strict=True)
            slots = tuple(slot._replace(key=key, name=name, digest="") for slot, (key, name) in named)
        for index, column in enumerate(data.get("columns", ())):
            votes[index] = votes[index]._replace(column=_read_column(slots, column))
        shown = _read_column(slots, data["shown"]) if data.get("shown") else None
        return Observation(
            tuple(votes),
            shown=shown,
            shadows=tuple(read_votes(data.get("shadows", ()))),
            shadows_before_outcome=data.get("shadows_before_outcome"),
            pace=Pace(*data["pace"]) if "pace" in data else None,
            shortlist=Shortlist(*data["shortlist"][: len(SHORTLIST)]) if "shortlist" in data else None,
            posterior=Posterior(*data["posterior"]) if "posterior" in data else None,
            checked=tuple(_read_checked(*own) for own in data.get("checked", ())),
            **known_in(data, (*OBSERVATION, *CHECKED)),
        )
