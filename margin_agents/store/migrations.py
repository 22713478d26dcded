"""The steps that bring a store, new or old, to today's format. Append to them, and never change one.

A step spells out its own SQL and JSON, so that it does the same whatever becomes of the other modules.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, text

FIRST_TABLES = {f"margin_{name}" for name in ("format", "scopes", "decisions", "events", "checkpoints")}


def _run(connection: Connection, script: str) -> None:
    for statement in script.split(";"):
        connection.exec_driver_sql(statement)


def _create_tables(connection: Connection) -> None:
    _run(
        connection,
        """
        CREATE TABLE margin_format (version INTEGER NOT NULL, PRIMARY KEY (version));
        INSERT INTO margin_format VALUES (1);
        CREATE TABLE margin_scopes (
            name TEXT NOT NULL, last_event BIGINT NOT NULL, revision BIGINT NOT NULL, state TEXT NOT NULL,
            PRIMARY KEY (name));
        CREATE TABLE margin_decisions (
            id TEXT NOT NULL, scope TEXT NOT NULL, "key" TEXT, time DOUBLE PRECISION NOT NULL,
            ballot TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (id));
        CREATE INDEX margin_decisions_by_key ON margin_decisions ("key");
        CREATE INDEX margin_decisions_by_time ON margin_decisions (scope, time);
        CREATE TABLE margin_events (
            scope TEXT NOT NULL, number BIGINT NOT NULL, type TEXT NOT NULL, time DOUBLE PRECISION NOT NULL,
            decision TEXT, given TEXT NOT NULL, grades TEXT, PRIMARY KEY (scope, number));
        CREATE INDEX margin_events_by_decision ON margin_events (decision);
        CREATE TABLE margin_checkpoints (
            scope TEXT NOT NULL, number BIGINT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (scope, number))
        """,
    )


def _name_the_weights(connection: Connection) -> None:
    """Only the states are written anew, so this is quick however many decisions there are.

    A running worker of format 1 never looks at the format again. Each of its writes names one of the
    renamed columns, and so fails whole. Each starts with the scopes, as we do, so none deadlocks with us.
    """
    _run(
        connection,
        """
        ALTER TABLE margin_format ADD COLUMN steps INTEGER;
        ALTER TABLE margin_scopes RENAME COLUMN state TO learner;
        ALTER TABLE margin_checkpoints RENAME COLUMN state TO learner;
        ALTER TABLE margin_decisions RENAME COLUMN ballot TO observation
        """,
    )
    for table, keys in (("margin_scopes", ["name"]), ("margin_checkpoints", ["scope", "number"])):
        this_row = " AND ".join(f"{key} = :{key}" for key in keys)
        read = text(f"SELECT learner FROM {table} WHERE {this_row}")
        write = text(f"UPDATE {table} SET learner = :learner WHERE {this_row}")
        for row in connection.execute(text(f"SELECT {', '.join(keys)} FROM {table}")).mappings().all():
            # A damaged state stays as it is, for a rebuild to mend.
            with suppress(ValueError, TypeError, LookupError):
                named = _with_names(json.loads(connection.scalar(read, dict(row))))
                connection.execute(write, {**row, "learner": json.dumps(named, separators=(",", ":"))})


def _with_names(state: dict[str, Any]) -> dict[str, Any]:
    agents = [
        {"index": index, "agent": agent, "version": version, "source": source}
        | {"mean_logit": mean_logit, "last_outcome": last_outcome, "overall": overall, "bands": bands}
        for index, (agent, version, source, (overall, bands), mean_logit, last_outcome) in state["voters"]
    ]
    vote = state["vote"]
    indexes = vote.pop("voters")
    own = [f"{index}.{name}" for index in indexes for name in ("vote", "centered_logit")]
    of_probability = ["constant", "chance", "calibrated", "stated", "dissent", "unheard"]
    return {
        "settings": state["settings"],
        "outcomes": state["outcomes"],
        "agents": agents,
        "vote": {
            "agents": indexes,
            "weights": ["vote", "calibrated", "centered_logit", "none", *own],
            **vote,
        },
        "probability": {"weights": of_probability, **state["sureness"]},
        "abstention": state["budget"],
        "reports": state["reports"],
    }


def _count_spending(connection: Connection) -> None:
    _run(
        connection,
        """
        CREATE TABLE margin_spending (
            day TEXT NOT NULL, scope TEXT NOT NULL, amount BIGINT NOT NULL, budget TEXT NOT NULL,
            PRIMARY KEY (day, scope))
        """,
    )


def _keep_tallies(connection: Connection) -> None:
    """The decisions that are there get their state, and are counted, when somebody first asks for that."""
    _run(
        connection,
        """
        CREATE TABLE margin_tallies (
            scope TEXT NOT NULL, width INTEGER NOT NULL, hour BIGINT NOT NULL, part BIGINT NOT NULL,
            sums TEXT NOT NULL, PRIMARY KEY (scope, width, hour, part));
        ALTER TABLE margin_decisions ADD COLUMN state TEXT;
        CREATE INDEX margin_decisions_by_state ON margin_decisions (scope, state, time)
        """,
    )


STEPS: list[tuple[int, Callable[[Connection], None]]] = [
    (1, _create_tables),
    (2, _name_the_weights),
    (2, _count_spending),
    (2, _keep_tallies),
]
"""Each with the format that it leaves. One that only adds what older workers can ignore keeps the number."""
FORMAT = STEPS[-1][0]


def migrate(connection: Connection, done: int) -> None:
    """Take the steps after the first `done`, in the caller's transaction."""
    if done and connection.dialect.name == "postgresql":
        # Every write reads this table first, so those under way end, and later ones see the new format.
        connection.exec_driver_sql("LOCK TABLE margin_format")
    for _, step in STEPS[done:]:
        step(connection)
    connection.exec_driver_sql(f"UPDATE margin_format SET version = {FORMAT}, steps = {len(STEPS)}")
