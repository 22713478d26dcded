"""Checks on the names that callers give to scopes and decisions."""

from margin_agents.errors import InputError

MAX_LABEL = 500


def check_label(label: object, what: str) -> None:
    """Scopes, keys and ids go into a database's index and onto terminals."""
    if isinstance(label, str) and not label.strip():
        raise InputError(
            f"{what} can't be blank. Give 1 to {MAX_LABEL} printable characters, or leave it out."
        )
    if not (isinstance(label, str) and len(label) <= MAX_LABEL and label.isprintable()):
        raise InputError(f"{what} must be 1 to {MAX_LABEL} printable characters, not {repr(label)[:80]}.")


def id_or_key(decision_id: str | None, key: str | None) -> tuple[str, str]:
    if key is not None and decision_id is None:
        check_label(key, "A key")
        return "key", key
    if key is None and decision_id is not None:
        check_label(decision_id, "A decision's id")
        return "id", decision_id
    if key is None:
        raise InputError(
            "Say which decision the feedback is about, by its id or by key=. "
            "A reply that was cut off has no id, and takes no feedback."
        )
    raise InputError("Name the decision by its id or by its key, and not by both.")
