"""What routers with a budget have spent, by day (UTC) and scope."""

from collections.abc import Callable, Sequence
from datetime import date

import sqlalchemy as sa

from margin_agents.store.database import Database
from margin_agents.store.schema import spending

_LOCK = 0x4D415248

_SINCE = sa.select(sa.func.sum(spending.c.amount)).where(spending.c.day >= sa.bindparam("since"))
_ADD = sa.text(
    f"INSERT INTO {spending.name} (day, scope, amount, budget) VALUES (:day, :scope, :amount, :budget) "
    f"ON CONFLICT (day, scope) DO UPDATE SET amount = {spending.name}.amount + :amount, budget = :budget"
)


def charge(
    database: Database, day: date, scope: str, budget: str, since: date, amount: Callable[[int], int]
) -> None:
    """Add the `amount`, which is told what all scopes have spent `since`. Nobody can spend in between."""
    with database.transaction([""]) as connection:  # No scope has that name.
        if database.shared:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
        if added := amount(int(connection.scalar(_SINCE, {"since": since.isoformat()}) or 0)):
            connection.execute(
                _ADD, {"day": day.isoformat(), "scope": scope, "amount": added, "budget": budget}
            )


def latest_budgets(database: Database, scopes: Sequence[str], since: date) -> dict[str, str]:
    """Give the budget under which each of these scopes last spent, if it has since then."""
    own = sa.select(spending).where(spending.c.scope.in_(scopes), spending.c.day >= since.isoformat())
    with database.connection() as connection:
        return {row.scope: row.budget for row in connection.execute(own.order_by(spending.c.day))}


def by_scope(database: Database, since: date) -> dict[str, int]:
    query = _SINCE.add_columns(spending.c.scope).group_by(spending.c.scope)
    with database.connection() as connection:
        return {scope: int(sum_) for sum_, scope in connection.execute(query, {"since": since.isoformat()})}
