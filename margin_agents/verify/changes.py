"""A change to a project is the whole new text of each file, or `None` for a file that is deleted."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

Name = TypeVar("Name", str, Path)
Changes = Mapping[Path, str | None]


def texts_in(changes: Mapping[Name, str | None]) -> dict[Name, str]:
    return {name: text for name, text in changes.items() if text is not None}


def by_path(changes: Mapping[str, str | None]) -> Changes:
    return {Path(name): text for name, text in changes.items()}


def renames_in(changes: Mapping[Name, str | None], before: Callable[[Name], str | None]) -> dict[Name, Name]:
    """Give the old name of each renamed file. As in git, it is a deleted one that shares half its lines."""
    deleted = {
        name: old for name, new in changes.items() if new is None and (old := before(name)) is not None
    }
    made = {name: text for name, text in texts_in(changes).items() if deleted and before(name) is None}
    shares = [(_shared(deleted[old], made[new]), new, old) for old in deleted for new in made]
    renames: dict[Name, Name] = {}
    for share, target, source in sorted(shares, reverse=True):
        if share >= 0.5 and target not in renames and source not in renames.values():
            renames[target] = source
    return renames


def _shared(old: str, new: str) -> float:
    before, after = (Counter(filter(str.strip, text.splitlines())) for text in (old, new))
    return (before & after).total() / max(before.total(), after.total()) if before or after else 1
