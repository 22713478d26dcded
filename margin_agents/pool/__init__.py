"""Calls models: through LiteLLM, on Ollama, in process, or as functions and LangChain chat models."""

from margin_agents.pool.agent import Agent
from margin_agents.pool.backends.ollama_host import default_models
from margin_agents.pool.params import PARAMS
from margin_agents.pool.pool import Pool
from margin_agents.pool.task import Request

__all__ = ["PARAMS", "Agent", "Pool", "Request", "default_models"]
