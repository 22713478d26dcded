"""What the processes of the crash test run."""

import sys
import time
from contextlib import suppress

import psycopg  # noqa: F401 - imported once, for all that are forked from here
from sqlalchemy.dialects import postgresql, sqlite  # noqa: F401

from margin_agents import Agent, BudgetError, Router, StoreError
from margin_agents.store import Store, migrations, upkeep


def send_feedback(address, ids, receipts, marker):
    """With a `marker`, it stops after a migration's last step, makes that file and waits to be killed."""
    if marker:
        migrations.STEPS.append((migrations.FORMAT, lambda connection: marker.touch() or time.sleep(600)))
    router = None
    with receipts.open("a", buffering=1) as acknowledged:
        for decision in ids[len(receipts.read_text().splitlines()) :]:
            for _ in range(600):
                try:
                    router = router or Router(store=address)
                    news = router.feedback(decision, truth={"name": "Ada", "n": 2})
                    acknowledged.write(f"{decision} {news}\n")
                    break
                except StoreError:
                    time.sleep(0.1)
            else:
                sys.exit("the store stayed away")


def forget(address, key, marker=None, stops=None):
    """It `stops` before the commit or before the files are rewritten, makes `marker` and hangs."""

    def hang(*_):
        marker.touch()
        time.sleep(600)

    if stops == "commit":
        save = Store.save
        Store.save = lambda *arguments: save(*arguments) or hang()
    elif stops == "files":
        upkeep.drop_unused_options = hang
    for _ in range(600):
        with suppress(StoreError):
            Router(store=address).forget(key=key)
            return
        time.sleep(0.1)
    sys.exit("the store stayed away")


def spend(address, bills, budget, price):
    """Asks until the budget is spent. The provider writes a line in `bills` for each call that it begins."""

    def paid(messages):
        with bills.open("a") as file:
            file.write("call\n")
        time.sleep(0.02)
        return "Answer: 4"

    router = Router([Agent(paid, name=name, cost=price) for name in "ab"], store=address, budget=budget)
    with suppress(BudgetError):
        while True:
            router.ask("?")
