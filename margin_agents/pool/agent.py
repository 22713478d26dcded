"""An agent: one model, and how it is to be asked."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    Secret,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from margin_agents._util.options import problem_in, refuse_unknown
from margin_agents.errors import InputError
from margin_agents.pool.params import PARAMS, Count, check_params

if TYPE_CHECKING:
    from langchain_core.language_models import LanguageModelInput
    from langchain_core.runnables import Runnable

Model: TypeAlias = "str | Callable[..., Any] | Runnable[LanguageModelInput, Any]"

OLLAMA = "ollama_chat/"
EMBEDDED = "embedded/"
Confidence = Literal["verbalized", "consistency", "logprob", "distribution"]
Text = Annotated[str, Field(min_length=1)]


class Agent(BaseModel):
    """An agent is a member of a pool: a model, and how it is to be asked. See docs/models.md.

    >>> Agent("ollama/qwen3:8b", confidence="consistency", samples=5, num_ctx=8192)
    Agent('ollama_chat/qwen3:8b', confidence='consistency', samples=5)

    Args:
        model: This is a LiteLLM name, `embedded/<Hugging Face id>`, a LangChain chat model or decision model,
            or a function from a list of OpenAI-style messages to the reply's text.
        name: Trust is kept under this name. The default is the model's name, and a function needs one.
        confidence: `"verbalized"` asks the model how sure it is, `"consistency"` measures how far its samples
            agree, and `"logprob"` uses the probabilities of the answer's tokens. `"distribution"` asks it as
            a decision model, where LiteLLM or Ollama doesn't list it as one.
        samples: Consistency is measured on this many samples.
        agreement: `"majority"` answers with the most common sample, and `"first"` with the first one.
        api_base: The model is at this address. The default comes from the provider's environment variable.
        api_key: This key is sent to the model. See docs/models.md#keys.
        timeout: The agent has this many seconds for all its samples and retries, without time spent in a
            queue or on a download. The default is 120, or 300 for a local model.
        retries: A call to a LiteLLM or Ollama model is repeated this often after a passing error.
        cost: One call costs this many dollars. The default is the reported cost, or LiteLLM's price.
        version: Change this when the model behind the name changes, and it earns its trust anew.
        num_ctx: This is the context size of an Ollama model, in tokens.
        shadow: The agent is asked and graded, but never wins, sways or delays a decision.
        prior: You expect the agent to be right this often. That fades over its first 25 to 50 outcomes.
        extra: These further arguments go to the provider unchecked, and are hidden like a key.
        params: These are model parameters, such as `temperature`. See docs/models.md#agent-options.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)

    model: Any
    name: Text
    confidence: Confidence
    samples: Count
    agreement: Literal["majority", "first"]
    api_base: str | None
    api_key: SecretStr | None
    timeout: Annotated[float, Field(gt=0)]
    retries: Annotated[int, Field(ge=0)]
    cost: Annotated[float, Field(ge=0)] | None
    version: Annotated[str, Field(coerce_numbers_to_str=True)] | None
    num_ctx: Count | None
    shadow: bool
    prior: Annotated[float, Field(gt=0, lt=1, examples=[0.9])] | None
    extra: Secret[dict[str, Any]]
    params: dict[str, Any]

    def __init__(
        self,
        model: Model,
        *,
        name: str | None = None,
        confidence: Confidence = "verbalized",
        samples: int = 5,
        agreement: Literal["majority", "first"] = "majority",
        api_base: str | None = None,
        api_key: str | SecretStr | None = None,
        timeout: float | None = None,
        retries: int = 2,
        cost: float | None = None,
        version: str | None = None,
        num_ctx: int | None = None,
        shadow: bool = False,
        prior: float | None = None,
        extra: Mapping[str, Any] | None = None,
        **params: Any,
    ) -> None:
        given = {option: value for option, value in locals().items() if option in Agent.model_fields}
        model = _canonical(model)
        name = _default_name(model) if name is None else name
        if timeout is None:
            timeout = 300 if isinstance(model, str) and model.startswith((OLLAMA, EMBEDDED)) else 120
        given |= {"model": model, "name": name, "timeout": timeout, "extra": extra or {}}
        given |= {"api_base": api_base or None, "api_key": api_key or None}
        try:
            super().__init__(**given)
            return
        except ValidationError as error:
            problem = problem_in(error, Agent.model_fields)
        # This is raised out here, so that pydantic's error, which holds the key, is not chained to it.
        raise InputError(f"Agent {name!r}: {problem}")

    @field_validator("params")
    @classmethod
    def _check_params(cls, params: dict[str, Any]) -> dict[str, Any]:
        refuse_unknown(params, sorted({*PARAMS, *Agent.model_fields} - {"params"}))
        return check_params(params)

    @field_validator("api_key")
    @classmethod
    def _strip_key(cls, key: SecretStr | None) -> SecretStr | None:
        return key and SecretStr(key.get_secret_value().strip())

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        route = self.model if isinstance(self.model, str) else ""
        if self.confidence == "consistency" and self.samples < 2:
            raise ValueError("consistency needs samples=2 or more.")
        if self.confidence == "consistency" and self.params.get("temperature") == 0:
            raise ValueError("at temperature 0 all samples agree. Raise it, or use confidence='verbalized'.")
        is_served = is_langchain(self.model) or (route and not route.startswith(EMBEDDED))
        if self.confidence == "distribution" and not is_served:
            raise ValueError(
                "confidence='distribution' is for a decision model of LiteLLM, Ollama or LangChain. "
                "Make a classifier of your own a subclass of LangChain's BaseDecisionModel."
            )
        if (self.api_base or self.api_key) and (not route or route.startswith(EMBEDDED)):
            raise ValueError("api_base and api_key are for LiteLLM names. Leave them out.")
        if self.num_ctx and not route.startswith(OLLAMA):
            raise ValueError(f"num_ctx is for {OLLAMA} models. Leave it out.")
        if self.api_base and not route.startswith(OLLAMA) and not re.match(r"(?i)https?://.", self.api_base):
            raise ValueError("api_base must start with http:// or https://.")
        return self

    @property
    def calls(self) -> int:
        """One ask takes at most so many calls, not counting retries."""
        return self.samples if self.confidence == "consistency" else 1

    def __repr__(self) -> str:
        sampling = f", confidence='consistency', samples={self.samples}" if self.calls > 1 else ""
        return f"Agent({self.name!r}{sampling}{', shadow=True' if self.shadow else ''})"

    __str__ = __repr__

    def __hash__(self) -> int:
        return hash(self.name)


def is_langchain(model: object) -> bool:
    # Whoever holds a chat model has imported LangChain already; nobody else should have to wait for it.
    runnables = sys.modules.get("langchain_core.runnables.base")
    return runnables is not None and isinstance(model, runnables.Runnable)


def _canonical(model: Model) -> Model:
    if not isinstance(model, str):
        if callable(model) or is_langchain(model):
            return model
        raise InputError(
            f"An agent's model can't be of type {type(model).__name__}. Give a name such as "
            "'openai/gpt-4o-mini', a LangChain chat model, or a function."
        )
    # LiteLLM's ollama/ route reports cut-off replies as complete.
    name = re.sub(r"^ollama/", OLLAMA, model.strip())
    if not name or name.endswith("/"):
        raise InputError(f"{model!r} names no model. Write it like 'ollama_chat/qwen3:8b'.")
    return name.removesuffix(":latest") if name.startswith(OLLAMA) else name


def _default_name(model: Model) -> str:
    if isinstance(model, str):
        return model
    if is_langchain(model):
        for attribute in ("model_name", "model", "model_id"):
            if isinstance(name := getattr(model, attribute, None), str) and name:
                return name
    raise InputError(
        "This agent needs a name, under which its trust is kept. Write Agent(model, name='my-model')."
    )
