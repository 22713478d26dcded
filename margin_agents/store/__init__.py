"""Decisions, outcomes and learned state, in memory, SQLite or PostgreSQL."""

from margin_agents.store.engines import MEMORY
from margin_agents.store.entries import DecisionRecord, NewGrades, StoredDecision
from margin_agents.store.store import Store

__all__ = ["MEMORY", "DecisionRecord", "NewGrades", "Store", "StoredDecision"]
