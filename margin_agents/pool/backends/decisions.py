"""What LiteLLM's and Ollama's decision models have in common."""

from collections.abc import Mapping
from typing import Any

from margin_agents.pool.attachments import image_url
from margin_agents.pool.backends.base import CallError, Reply
from margin_agents.pool.prices import cost_in
from margin_agents.pool.questions import Questionnaire


def images_in(questionnaire: Questionnaire) -> list[str]:
    """Give their URLs. The protocols take no other sort of attachment."""
    if any(part.get("type") != "image_url" for part in questionnaire.attachments):
        raise CallError("a decision model can be sent no attachment but an image", "rejected")
    return list(map(image_url, questionnaire.attachments))


def reply_of(body: Mapping[str, Any], listed_cost: float | None) -> Reply:
    """Read the body of a reply from `/v1/systemone`."""
    answers, usage = body.get("answers"), body.get("usage") or {}
    if not isinstance(answers, Mapping):
        raise CallError("the reply has no answers", "unreadable")
    return Reply(
        answers={name: answer for name, answer in answers.items() if isinstance(answer, Mapping)},
        model=body.get("model"),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        **cost_in(usage, listed_cost),
    )
