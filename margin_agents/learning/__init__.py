"""What a scope learns, and how feedback becomes something to learn from."""

from margin_agents.learning.ballot import ANY_VERSION, Ballot, Grades, Vote, votes_of
from margin_agents.learning.feedback import Case, Feedback
from margin_agents.learning.learner import Learner, Verdict, VoteRule

__all__ = [
    "ANY_VERSION",
    "Ballot",
    "Case",
    "Feedback",
    "Grades",
    "Learner",
    "Verdict",
    "Vote",
    "VoteRule",
    "votes_of",
]
