"""A LangChain decision model as a back end."""

from typing import Any

from langchain_core.decisions import BaseDecisionModel, Choice, Noul, Score
from langchain_core.messages import HumanMessage

from margin_agents._util.text import as_written
from margin_agents._util.threads import call_function
from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.base import Backend, Reply, questionnaire_of
from margin_agents.pool.backends.langchain import outside_the_run
from margin_agents.pool.task import Task

_CLASSES: dict[str, Any] = {"noul": Noul, "choice": Choice, "score": Score}


def is_decision_model(model: object) -> bool:
    """`with_retry` and `with_config` wrap a model as `bound`, and `with_fallbacks` as `runnable`."""
    inner = getattr(model, "bound", None) or getattr(model, "runnable", None)
    return isinstance(model, BaseDecisionModel) or (inner is not None and is_decision_model(inner))


class ClassifierBackend(Backend):
    bound_to_loop = True

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.decides = True

    def model_names(self) -> tuple[str, str]:
        model = self.agent.model
        return getattr(model, "_provider", "langchain"), getattr(model, "model", self.agent.name)

    async def reply(self, task: Task) -> Reply:
        questionnaire, model = questionnaire_of(task), self.agent.model
        state, sent = questionnaire.state, questionnaire.as_sent()["questions"]
        if questionnaire.attachments:  # Some providers take media only in a message.
            parts = [{"type": "text", "text": as_written(state)}, *map(dict, questionnaire.attachments)]
            state = HumanMessage(list(parts))
        request = {
            "state": state,
            "questions": {name: _CLASSES[own["type"]](**own) for name, own in sent.items()},
        }
        # LangChain would run a blocking model on the loop's default executor, which LiteLLM needs.
        only_blocks = getattr(type(model), "_aclassify", None) is BaseDecisionModel._aclassify  # noqa: SLF001
        with outside_the_run():
            response = await call_function(model.invoke if only_blocks else model.ainvoke, request)
        usage = response.usage or {}
        return Reply(
            answers={name: dict(answer) for name, answer in response.answers.items()},
            model=response.model,
            input_tokens=usage.get("input_tokens"),
            output_tokens=usage.get("output_tokens"),
        )
