"""A pool as a decision model. `MarginClassifier` and the server share it."""

from margin_agents.questions.answering import Answers, Classifier
from margin_agents.questions.feedback import is_about_questions, teach_answers
from margin_agents.questions.reading import question_of

__all__ = ["Answers", "Classifier", "is_about_questions", "question_of", "teach_answers"]
