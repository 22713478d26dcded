"""The step to format 3, where users' text lies apart, and labels and schemas are stored once."""

import hashlib
import json
import zlib
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from margin_agents.store.migrations.sql import DAMAGE, dumps, pages, rewrite_learners, run, run_for_each

_TABLES = """
    CREATE TABLE margin_texts (
        decision TEXT NOT NULL, event BIGINT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (decision, event));
    CREATE TABLE margin_options (digest TEXT NOT NULL, options TEXT NOT NULL, PRIMARY KEY (digest));
    ALTER TABLE margin_scopes ADD COLUMN unlearned INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE margin_decisions ADD COLUMN user_digest TEXT;
    ALTER TABLE margin_decisions ADD COLUMN options TEXT;
    ALTER TABLE margin_decisions ADD COLUMN graded_at DOUBLE PRECISION;
    ALTER TABLE margin_decisions ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
    DROP INDEX margin_decisions_by_key
"""
_INDEXES = """
    CREATE INDEX margin_decisions_by_key ON margin_decisions ("key", graded_at) WHERE "key" IS NOT NULL;
    CREATE INDEX margin_decisions_by_user ON margin_decisions (user_digest) WHERE user_digest IS NOT NULL;
    CREATE INDEX margin_decisions_by_options ON margin_decisions (options) WHERE options IS NOT NULL;
    CREATE INDEX margin_resets ON margin_events (scope) WHERE type = 'reset'
"""
# The planner's statistics would keep samples of the text, and compressing a learner slows every outcome.
_FOR_POSTGRESQL = """
    ALTER TABLE margin_texts ALTER COLUMN text SET STATISTICS 0;
    ALTER TABLE margin_options ALTER COLUMN options SET STATISTICS 0;
    ALTER TABLE margin_scopes ALTER COLUMN learner SET STORAGE EXTERNAL
"""
_REWRITE_DECISION = """
    UPDATE margin_decisions SET observation = :observation, record = :record, options = :options,
        graded_at = (SELECT min(time) FROM margin_events WHERE decision = margin_decisions.id
            AND coalesce(margin_decisions.state, '') NOT IN ('waiting', 'passed_over'))
    WHERE id = :id
"""
_REWRITE_EVENT = (
    "UPDATE margin_events SET given = :given, grades = :grades WHERE scope = :scope AND number = :number"
)
# An amendment outlasts a decision that was pruned, and its truth has nothing left to belong to.
_ADD_TEXT = "INSERT INTO margin_texts SELECT id, :event, :text FROM margin_decisions WHERE id = :decision"
_ADD_OPTIONS = "INSERT INTO margin_options VALUES (:digest, :options) ON CONFLICT DO NOTHING"


def set_text_apart(connection: Connection) -> None:
    run(connection, _TABLES)
    if connection.dialect.name == "postgresql":
        run(connection, _FOR_POSTGRESQL)
    rewrite_learners(connection, _learner)
    _rewrite_decisions(connection)
    _rewrite_events(connection)
    run(connection, _INDEXES)


def _learner(learner: dict[str, Any]) -> dict[str, Any]:
    if fields := learner.get("fields"):
        fields["known"] = {_field_digest(name): known for name, known in fields["known"].items()}
    # Format 1 did not count the answers under each max_error, and they are taken to be many.
    abstention = learner["abstention"]
    abstention["answers"] = dict.fromkeys(abstention["debts"], 300) | abstention.get("answers", {})
    learner.setdefault("taught", {learner.pop("unit", "answer"): learner["outcomes"]})
    return learner


def _rewrite_decisions(connection: Connection) -> None:
    for page in pages(connection, "margin_decisions", ["id"], "observation, record"):
        rows, texts, shared = [], [], {}
        for row in page:
            with suppress(*DAMAGE):
                record, observation = json.loads(row.record), json.loads(row.observation)
                _fill_in_format_1(record)
                text = _take_text(record) | _take_names(observation)
                options, digest = record.pop("kind_options"), None
                if options is None:
                    record["own_kind"] = True
                elif options:
                    digest = hashlib.sha256(dumps(options).encode()).hexdigest()[:32]
                    shared[digest] = {"digest": digest, "options": dumps(options)}
                parted = {"record": dumps(record), "observation": dumps(observation), "options": digest}
                rows.append({"id": row.id, **parted})
                texts.append({"decision": row.id, "event": 0, "text": dumps(text)})
        run_for_each(connection, _REWRITE_DECISION, rows)
        run_for_each(connection, _ADD_TEXT, texts)
        run_for_each(connection, _ADD_OPTIONS, list(shared.values()))


def _rewrite_events(connection: Connection) -> None:
    columns, graded = "decision, given, grades", "grades IS NOT NULL"
    for page in pages(connection, "margin_events", ["scope", "number"], columns, graded):
        rows, texts = [], []
        for row in page:
            with suppress(*DAMAGE):
                given, grades = json.loads(row.given), json.loads(row.grades)
                _take_names(given)  # That of an import is an observation.
                text = {"given": given.pop("truth", None), "truth": grades.pop("truth", None)}
                rows.append(row._asdict() | {"given": dumps(given), "grades": dumps(grades)})
                if text["given"] is not None or text["truth"] is not None:
                    texts.append({"decision": row.decision, "event": row.number, "text": dumps(text)})
        run_for_each(connection, _REWRITE_EVENT, rows)
        run_for_each(connection, _ADD_TEXT, texts)


def _fill_in_format_1(record: dict[str, Any]) -> None:
    """There, the key that `run` made up was also the digest, and only a cascade left agents unasked."""
    decision = record["decision"]
    if (decision.get("key") or "").startswith("run/"):
        record.setdefault("digest", decision["key"])
    if not any("weight" in response for response in decision["responses"]):
        record.setdefault("spared", "cascade")


def _take_text(record: dict[str, Any]) -> dict[str, Any]:
    decision = record["decision"]
    text = _take(decision, "answer", "fields", "text", "warnings")
    text["responses"] = [
        _take(own, "answer", "samples", "text", "tool_calls") for own in decision["responses"]
    ]
    text["failures"] = [_take(own, "error", "cut_off") for own in decision.setdefault("failures", [])]
    return {"decision": text, "task": record.pop("task")}


def _take_names(observation: dict[str, Any]) -> dict[str, Any]:
    if not (slots := observation.get("slots")):
        return {}
    observation["slots"] = [
        [parent, role, "", "", size, compared, _field_digest(name)]
        for parent, role, _, name, size, compared in slots
    ]
    return {"names": [slot[2:4] for slot in slots]}


def _take(data: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: data.pop(name) for name in names if name in data}


def _field_digest(name: str) -> str:
    return f"{zlib.crc32(name.encode(errors='replace')):08x}"
