"""The tables of format 1. A change here needs a new format number and a migration: see docs/store.md."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, Table, Text

FORMAT = 1

metadata = MetaData()

formats = Table("margin_format", metadata, Column("version", Integer, primary_key=True, autoincrement=False))

scopes = Table(
    "margin_scopes",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_event", BigInteger, nullable=False),
    # Drawn anew at each write, so that a process can tell whether its copy of the state is current.
    Column("revision", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
)

decisions = Table(
    "margin_decisions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("scope", Text, nullable=False),
    Column("key", Text),
    Column("time", Double, nullable=False),
    Column("ballot", Text, nullable=False),
    Column("record", Text, nullable=False),
    Index("margin_decisions_by_key", "key"),
    Index("margin_decisions_by_time", "scope", "time"),
)

events = Table(
    "margin_events",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("type", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("decision", Text),
    Column("given", Text, nullable=False),
    # Comparing a truth may need an extra or the user's own kind, so the result is kept for rebuilds.
    Column("grades", Text),
    Index("margin_events_by_decision", "decision"),
)

checkpoints = Table(
    "margin_checkpoints",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("state", Text, nullable=False),
)
