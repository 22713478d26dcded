"""A reviewer's place. It is in the address, so the server keeps nothing about anyone."""

import hmac
import re
from typing import NamedTuple, Self

from margin_agents.errors import InputError
from margin_agents.ui.rendering import Visit, link

SKIPPED, TAKEN = "s", "t"
"""`TAKEN` marks a decision that someone else has graded."""


class Queue(NamedTuple):
    ids: list[str]
    done: list[str]
    """Each decision behind the reviewer has a mark: skipped, taken, or the receipt for their grade."""

    @classmethod
    def of(cls, visit: Visit) -> Self:
        """An address can be passed on, so a grade is the visitor's only if their browser has signed it."""
        ids, done = (
            visit.query[name].split(".") if visit.query.get(name) else [] for name in ("queue", "done")
        )
        if len(done) > len(ids) or not all(
            re.fullmatch(r"[st]|[0-9]{1,18}-[0-9a-f]+", mark) for mark in done
        ):
            raise InputError("This link to a review is damaged. Open Review again.")
        queue = cls(ids, [])
        for mark in done:
            is_own = mark in (SKIPPED, TAKEN) or mark == queue.receipt(visit, version_in(mark))
            queue.done.append(mark if is_own else TAKEN)
        return queue

    @property
    def current(self) -> str | None:
        return next(iter(self.ids[len(self.done) :]), None)

    @property
    def graded(self) -> int:
        return sum(mark not in (SKIPPED, TAKEN) for mark in self.done)

    def receipt(self, visit: Visit, version: int) -> str:
        """Sign a grade of the current decision. `version` is the one that undo goes back to."""
        signature = hmac.new(visit.browser.encode(), f"{self.current} {version}".encode(), "sha256")
        return f"{version}-{signature.hexdigest()[:12]}"

    def address(self, scope: str | None, **more: object) -> str:
        return link("review", scope=scope, queue=".".join(self.ids), done=".".join(self.done), **more)


def version_in(receipt: str) -> int:
    return int(receipt.partition("-")[0])
