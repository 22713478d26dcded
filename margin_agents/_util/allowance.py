"""A limit on spending in a day or a month."""

import re
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from margin_agents.errors import InputError

_FORM = re.compile(r"\s*\$?(\d{1,9}(?:\.\d*)?(?:e-\d\d?)?|\.\d+)\s*/\s*(day|month)\s*", re.I | re.ASCII)


class Limit(NamedTuple):
    dollars: float
    period: str

    @classmethod
    def of(cls, budget: object) -> "Limit":
        if not (isinstance(budget, str) and (found := _FORM.fullmatch(budget))):
            raise InputError(
                f"budget must be dollars and a period, as in '20/month' or '0.50/day', not {budget!r}."
            )
        return cls(float(found[1]), found[2].lower())

    def start(self, day: date) -> date:
        return day if self.period == "day" else day.replace(day=1)

    def end(self, day: date) -> date:
        return self.start(self.start(day) + timedelta(1 if self.period == "day" else 31))


def today() -> date:
    return datetime.now(UTC).date()
