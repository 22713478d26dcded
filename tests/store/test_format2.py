"""Every release must open the store that the second one wrote."""

import json
from datetime import date

import pytest

from margin_agents import FeedbackConflictError, Router
from margin_agents.store import spending
from tests.support.released import DATA, assert_opens_whole, write_format
from tests.support.simulation import counts, learned

WRITTEN = json.loads((DATA / "format2.json").read_text())

pytestmark = pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def router(address):
    write_format(2, address)
    router = Router(store=address)
    yield router
    router.close()


def test_it_opens_whole_and_its_log_rebuilds_its_state(router):
    assert spending.by_scope(router._store.database, date(2026, 1, 1)) == {"paid": 72_000_000}
    assert_opens_whole(router, WRITTEN)


def test_it_goes_on_learning(router):
    with pytest.raises(FeedbackConflictError):
        router.feedback(key="record", truth={"total": 5})
    assert router.feedback(key="record", truth={"lines": {0: {"n": 1}}}) == 1
    assert router.feedback(key="undone", truth="Rome") == router.feedback(key="prose", correct=False) == 1
    router.feedback(key="routed", truth=4)
    assert (counts(router, "paid")["new"], learned(router, "paid")["new"].shadow) == (5, True)
    assert router.status("text").scopes[0].awaiting_review == 0
