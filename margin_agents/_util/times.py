"""Moments and durations, as people write and read them. All are in UTC."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from margin_agents.errors import InputError

_AGO = re.compile(r"(\d{1,6}) ?([hdw])", re.I | re.ASCII)
_HOURS = {"h": 1, "d": 24, "w": 7 * 24}


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def minute(moment: str) -> str:
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M}"


def moment_of(since: object) -> float:
    """Read a time in the past, given as a date or as a period before now."""
    given = since.strip() if isinstance(since, str) else since
    with suppress(ValueError, OverflowError):
        if isinstance(given, str) and (ago := _AGO.fullmatch(given)):
            given = timedelta(hours=int(ago[1]) * _HOURS[ago[2].lower()])
        elif isinstance(given, str | date):
            given = datetime.fromisoformat(str(given))
        if isinstance(given, timedelta) and given > timedelta(0):
            return max(time.time() - given.total_seconds(), 0)
        if isinstance(given, datetime):
            moment = given.replace(tzinfo=given.tzinfo or UTC).timestamp()
            if moment <= time.time():
                return max(moment, 0)
    raise InputError(f"Give the period as 24h, 7d, 4w or a past date such as 2026-01-31, not {since!r}.")
