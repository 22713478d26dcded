"""Between values in memory and the JSON in the store's rows.

Reading skips the names that it doesn't know, and gives missing ones their defaults. So a field can be
added here without a migration.
"""

from margin_agents.store.codec.decisions import (
    WITH_A_TASK,
    WITH_AN_EMPTY_TASK,
    WITH_DIGESTS,
    decision_rows,
    digests_of,
    field_names,
    labelled_task,
    labels_in,
    read_record,
    read_unanswered,
    unanswered_text,
)
from margin_agents.store.codec.events import (
    FROM_A_JUDGE,
    feedback_rows,
    grades_data,
    read_grades,
    read_rates,
    reset_agent,
    shadow_index,
)
from margin_agents.store.codec.observations import observation_data, read_observation
from margin_agents.store.codec.plain import Unreadable, digest, dumps, loaded
from margin_agents.store.codec.tallies import read_tally, tally_text

__all__ = [
    "FROM_A_JUDGE",
    "WITH_AN_EMPTY_TASK",
    "WITH_A_TASK",
    "WITH_DIGESTS",
    "Unreadable",
    "decision_rows",
    "digest",
    "digests_of",
    "dumps",
    "feedback_rows",
    "field_names",
    "grades_data",
    "labelled_task",
    "labels_in",
    "loaded",
    "observation_data",
    "read_grades",
    "read_observation",
    "read_rates",
    "read_record",
    "read_tally",
    "read_unanswered",
    "reset_agent",
    "shadow_index",
    "tally_text",
    "unanswered_text",
]
