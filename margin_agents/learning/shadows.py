"""The grade of an answer that had no vote, where the feedback doesn't name it."""

from margin_agents.learning.observation import PASS_MARK, Grades, Observation, Vote
from margin_agents.learning.scorers.vote import group_grades


def shadow_grade(
    vote: Vote, observation: Observation, grades: Grades, chance: float | None = None
) -> float | None:
    """If nobody is known to be right, it counts by its own `chance`. Leaving it out would bias its record."""
    if vote.agent in grades.known:
        return grades.known[vote.agent]
    if observation.unit == "field":
        return None
    by_group = group_grades(observation.votes, grades.known)
    if vote.group in by_group or not (by_group and observation.exclusive):
        return by_group.get(vote.group)
    return 0.0 if max(by_group.values()) >= PASS_MARK else chance
