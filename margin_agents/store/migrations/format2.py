"""The steps to formats 1 and 2."""

from typing import Any

from sqlalchemy import Connection

from margin_agents.store.migrations.sql import rewrite_learners, run


def create_tables(connection: Connection) -> None:
    run(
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


def name_the_weights(connection: Connection) -> None:
    """Only the states are written anew, so this is quick however many decisions there are.

    A running worker of format 1 never looks at the format again. Each of its writes names one of the
    renamed columns, and so fails whole. Each starts with the scopes, as we do, so none deadlocks with us.
    """
    run(
        connection,
        """
        ALTER TABLE margin_format ADD COLUMN steps INTEGER;
        ALTER TABLE margin_scopes RENAME COLUMN state TO learner;
        ALTER TABLE margin_checkpoints RENAME COLUMN state TO learner;
        ALTER TABLE margin_decisions RENAME COLUMN ballot TO observation
        """,
    )
    rewrite_learners(connection, _with_names)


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


def count_spending(connection: Connection) -> None:
    run(
        connection,
        """
        CREATE TABLE margin_spending (
            day TEXT NOT NULL, scope TEXT NOT NULL, amount BIGINT NOT NULL, budget TEXT NOT NULL,
            PRIMARY KEY (day, scope))
        """,
    )


def keep_tallies(connection: Connection) -> None:
    """The decisions that are there have no state yet, and are counted after the last step."""
    run(
        connection,
        """
        CREATE TABLE margin_tallies (
            scope TEXT NOT NULL, width INTEGER NOT NULL, hour BIGINT NOT NULL, part BIGINT NOT NULL,
            sums TEXT NOT NULL, PRIMARY KEY (scope, width, hour, part));
        ALTER TABLE margin_decisions ADD COLUMN state TEXT;
        CREATE INDEX margin_decisions_by_state ON margin_decisions (scope, state, time)
        """,
    )
