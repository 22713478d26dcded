"""From a question in the shape of `/v1/systemone` to the labels that a pool votes on."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from margin_agents._util.text import as_written
from margin_agents.answers.kinds.choice import Choice
from margin_agents.errors import InputError
from margin_agents.pool.questions import MOST_LEVELS, MOST_OPTIONS, Question
from margin_agents.records import with_whole_characters

YES, NO = "yes", "no"
LEVELS = ascii_uppercase[:MOST_LEVELS]
"""A level is known by a letter, since a chat model would mix its number up with one in its description."""


class QuestionKind(Choice):
    """Chat models are asked as this kind. The task itself holds the question and its labels."""

    def prompt_names(self) -> tuple[str, str]:
        return "question", "confidence"


def question_of(name: str, given: Mapping[str, Any]) -> Question:
    given = with_whole_characters(dict(given))
    type_, instructions, criteria = given.get("type"), given.get("instructions") or "", given.get("criteria")
    problem = "its type must be noul, with criteria for true and false if any, choice, or score"
    match type_, criteria:
        case "noul", None | dict() if set(criteria or ()) <= {"true", "false"}:
            meanings = {YES: (criteria or {}).get("true"), NO: (criteria or {}).get("false")}
            if as_written(instructions).strip() or any(meanings.values()):
                return Question("noul", instructions, _as_texts(meanings))
            problem = "it asks nothing. Give it instructions"
        case "choice", dict() if 1 <= len(criteria) <= MOST_OPTIONS:
            return Question("choice", instructions, _as_texts(criteria))
        case "choice", _:
            problem = f"a choice needs 1 to {MOST_OPTIONS} options, each with its description or none"
        case "score", list() if 2 <= len(criteria) <= MOST_LEVELS:
            return Question("score", instructions, _as_texts(dict(zip(LEVELS, criteria, strict=False))))
        case "score", _:
            problem = f"a score needs a list of 2 to {MOST_LEVELS} levels"
        case "box", _:
            problem = "a pool can't vote on a box. Put that question to the model itself"
    raise InputError(f"The question {name[:80]!r} can't be asked: {problem}.")


def _as_texts(meanings: Mapping[str, Any]) -> dict[str, str]:
    return {label: "" if meaning is None else as_written(meaning) for label, meaning in meanings.items()}
