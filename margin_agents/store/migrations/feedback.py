"""The step that tells a verifier's grades from a person's, and lets silence be counted."""

import json
import secrets
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from margin_agents.store.migrations.sql import DAMAGE, dumps, pages, run, run_for_each

_COLUMNS = """
    ALTER TABLE margin_decisions ADD COLUMN probability DOUBLE PRECISION;
    ALTER TABLE margin_decisions ADD COLUMN picked INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE margin_events ADD COLUMN about TEXT;
    CREATE INDEX margin_events_by_about ON margin_events (about) WHERE about IS NOT NULL
"""
_BY_A_VERIFIER_ALONE = """
    EXISTS (SELECT 1 FROM margin_events AS own
        WHERE own.decision = {0} AND own.given LIKE '%"by"_"verifier"%')
    AND NOT EXISTS (SELECT 1 FROM margin_events AS own
        WHERE own.decision = {0} AND own.type IN ('addition', 'correction'))
"""
_REWRITE_DECISION = """
    UPDATE margin_decisions SET observation = :observation, probability = :probability, picked = :picked
    WHERE id = :id
"""
_REWRITE_EVENT = "UPDATE margin_events SET grades = :grades WHERE scope = :scope AND number = :number"
_ADD_TALLY = "INSERT INTO margin_tallies VALUES (:scope, 0, :hour, :part, :sums)"


def tell_sources_apart(connection: Connection) -> None:
    run(connection, _COLUMNS)
    _rewrite_decisions(connection)
    is_verified = _BY_A_VERIFIER_ALONE.format("margin_events.decision")
    for page in pages(connection, "margin_events", ["scope", "number"], "grades", is_verified):
        rows = []
        for row in page:
            with suppress(*DAMAGE):
                grades = json.loads(row.grades)
                grades |= {"source": "verifier", "by_verifier": list(grades["known"])}
                rows.append(row._asdict() | {"grades": dumps(grades)})
        run_for_each(connection, _REWRITE_EVENT, rows)
    is_verified = _BY_A_VERIFIER_ALONE.format("margin_decisions.id")
    run_for_each(connection, f"UPDATE margin_decisions SET graded_at = NULL WHERE {is_verified}", [{}])


def _rewrite_decisions(connection: Connection) -> None:
    for page in pages(connection, "margin_decisions", ["id"], "scope, time, state, observation, record"):
        rows, tallies = [], []
        for row in page:
            with suppress(*DAMAGE):
                seen, decision = json.loads(row.observation), json.loads(row.record)["decision"]
                _note_the_verifier(seen, decision)
                is_heard = not decision.get("abstained") and seen["drawn"] is not False
                columns = {"observation": dumps(seen), "picked": int(bool(seen["drawn"]))}
                rows.append(
                    {"id": row.id, "probability": seen["probability"] if is_heard else None, **columns}
                )
                if (
                    decision.get("abstained")
                    and row.state in ("right", "wrong")
                    and seen["drawn"] is not False
                ):
                    sums = {"graded:abstained": 1, "grades:abstained": 10**9 * (row.state == "right")}
                    place = {"scope": row.scope, "hour": int(row.time // 3600), "part": secrets.randbits(62)}
                    tallies.append(place | {"sums": dumps({"": sums})})
        run_for_each(connection, _REWRITE_DECISION, rows)
        run_for_each(connection, _ADD_TALLY, tallies)


def _note_the_verifier(seen: dict[str, Any], decision: dict[str, Any]) -> None:
    """A verifier's grade of a merged record was kept only in the place of its probability."""
    if seen.get("shown") and (decision.get("verified") or decision["probability"] != seen["probability"]):
        seen["checked"] = [[None, seen["probability"], [["verifier", "", decision["probability"]]]]]
        seen["verified"] = True
