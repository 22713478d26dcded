"""The tables as the migrations leave them, for building queries. docs/store.md says what they hold."""

from sqlalchemy import column, table

scopes = table(
    "margin_scopes",
    column("name"),
    column("last_event"),
    # Drawn anew at each write, so that a process can tell whether its copy of the learner is current.
    column("revision"),
    column("learner"),
    # So many of the latest events came after the learner was saved.
    column("unlearned"),
)
decisions = table(
    "margin_decisions",
    *map(column, ("id", "scope", "key", "time", "observation", "record", "state")),
    *map(column, ("user_digest", "options", "graded_at", "revision")),
    # These tell who reports. Only a decision whose answer was given, and could teach, has a probability.
    *map(column, ("probability", "picked")),
)
# Comparing a truth may need an extra or the user's own kind, so the grades are kept for relearning.
events = table(
    "margin_events",
    *map(column, ("scope", "number", "type", "time", "decision", "given", "grades")),
    # A hint or a verdict is about a decision, but is no part of that decision's feedback.
    column("about"),
)
checkpoints = table("margin_checkpoints", *map(column, ("scope", "number", "learner")))
texts = table("margin_texts", *map(column, ("decision", "event", "text")))
options = table("margin_options", *map(column, ("digest", "options")))
unanswered = table("margin_unanswered", *map(column, ("id", "scope", "key", "time", "user_digest", "text")))

spending = table("margin_spending", *map(column, ("day", "scope", "amount", "budget")))
tallies = table("margin_tallies", *map(column, ("scope", "width", "hour", "part", "sums")))

TABLES = (scopes, decisions, events, checkpoints, texts, options, unanswered, spending, tallies)

NO_EVENT = 0
"""The `event` of a decision's own text. Its other rows hold the truths that its events brought."""
