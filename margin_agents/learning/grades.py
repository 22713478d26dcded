"""What feedback implies. The learner, `status` and replay all go by these rules."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from margin_agents.answers.comparison.evidence import PASS_MARK, Grades, Vote
from margin_agents.answers.comparison.fields.grading import marks_if_right
from margin_agents.learning.observation import Checked, Observation


def implied_grades(
    observation: Observation, grades: Grades, chances: Mapping[str, float | None]
) -> dict[str, float]:
    """Give each agent's grade, where the feedback states or implies one.

    A thumb speaks of every answer, and any feedback speaks of the shadows. An answer shares the grade of
    those that it agrees with, and is wrong if a different one is right. If the others are only known to be
    wrong, it counts by its chance in `chances`. Leaving it out would grade an agent only where it agrees.
    """
    speaks_of_all = grades.winner_only or grades.doubts_record
    everyone = (*observation.votes, *observation.shadows)
    to_infer = everyone if speaks_of_all else observation.shadows
    by_group = group_grades(observation.votes, grades.known) if to_infer else {}
    implied: dict[str, float | None] = {}
    for vote in to_infer:
        if vote.group in by_group:
            implied[vote.agent] = by_group[vote.group]
        elif by_group and observation.exclusive:
            implied[vote.agent] = 0.0 if max(by_group.values()) >= PASS_MARK else chances.get(vote.agent)
        elif vote.column and grades.doubts_record:
            implied[vote.agent] = chances.get(vote.agent)
    implied |= {vote.agent: 0.0 for vote in everyone if not vote.fits} | grades.known
    return {vote.agent: grade for vote in everyone if (grade := implied.get(vote.agent)) is not None}


def group_grades(votes: Sequence[Vote], known: Mapping[str, float]) -> dict[int, float]:
    """Give the mean grade of each graded answer. A share of fields is no grade of a whole answer."""
    grades = defaultdict(list)
    for vote in votes:
        if vote.agent in known and not vote.column:
            grades[vote.group].append(known[vote.agent])
    return {group: sum(own) / len(own) for group, own in grades.items()}


def grade_of_choice(observation: Observation, grades: Grades) -> float | None:
    """Grade the vote's own choice, whatever the checks did. A merged record gets its share of fields."""
    if observation.shown:
        return grades.marks.share(observation.shown) if grades.marks else None
    if observation.winner is None:
        return None
    return grades.known.get(observation.votes[observation.winner].agent)


def outcome_of_probability(observation: Observation, grades: Grades) -> float | None:
    """Say whether that came true which the probability was about. For a record, that is all of it."""
    if not observation.shown:
        returned = observation.returned
        return None if returned is None else grades.known.get(observation.votes[returned].agent)
    if grades.thumb is not None:
        return float(grades.thumb)
    if grades.marks and grades.marks.right.keys() >= marks_if_right(observation.shown).right.keys():
        return float(grade_of_choice(observation, grades) == 1)
    return None


def outcomes_of_checked(observation: Observation, grades: Grades) -> Iterator[tuple[Checked, float]]:
    """Give each checked answer of which the feedback says whether it was right, with that outcome."""
    implied = implied_grades(observation, grades, {})
    for checked in observation.checked:
        vote = None if checked.vote is None else observation.votes[checked.vote]
        if vote is None:
            outcome = outcome_of_probability(observation, grades)
        elif vote.column and grades.marks:
            outcome = float(grades.marks.share(vote.column) == 1)
        else:
            outcome = implied.get(vote.agent)
        if outcome is not None:
            yield checked, outcome
