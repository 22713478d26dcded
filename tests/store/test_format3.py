"""Every release must open the store that the third one wrote."""

import json
from datetime import date

import pytest

from margin_agents import FeedbackConflictError, InputError, Response, Router
from margin_agents.reporting import activity
from margin_agents.store import views
from tests.support.released import DATA, assert_opens_whole, write_format
from tests.support.simulation import counts

WRITTEN = json.loads((DATA / "format3.json").read_text())
WRITTEN_ON = date(2026, 12, 30)

pytestmark = pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def router(address, monkeypatch):
    monkeypatch.setattr(activity, "today", lambda: WRITTEN_ON)  # A budget shows what was spent today.
    write_format(3, address)
    router = Router(store=address)
    yield router
    router.close()


def test_it_opens_whole_and_its_log_rebuilds_its_state(router):
    messages, is_cut = router._store.find("key", "chat")[0].record.conversation
    said = ["You sell lamps.", "What is this one?", "A red lamp.", "And the blue one?"]
    assert ([message["content"].strip() for message in messages], is_cut) == (said, True)
    assert_opens_whole(router, WRITTEN)


def test_it_keeps_what_its_student_knew_and_its_asks_without_an_answer(router):
    guess = [Response(agent="a", answer="billing", confidence=0.9)]
    labels = ["billing", "refund", "delivery"]
    assert (
        router.decide(guess, choices=labels, task="I want my money back.", scope="tickets").answer == "refund"
    )
    [ask] = views.newest_unanswered(router._store, "text", None, 10)
    assert (ask.key, ask.task) == ("unanswered", "Is anyone there?")


def test_it_goes_on_learning_and_forgetting(router):
    with pytest.raises(FeedbackConflictError):
        router.feedback(key="record", truth={"total": 5})
    with pytest.raises(InputError):
        router.feedback(key="same labels", truth="Lima")
    assert (
        router.feedback(key="undone", truth="Rome") == router.feedback(key="same labels", truth="Oslo") == 1
    )
    assert counts(router, "choice") == {"a": 2, "b": 2}
    assert (router.forget(user="ann"), counts(router, "choice")) == (2, {})
