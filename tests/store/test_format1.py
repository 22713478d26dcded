"""Every release must open the store that the first one wrote. Never make format1.db anew."""

import json
import shutil
from pathlib import Path

import pytest

from margin_agents import FeedbackConflictError, InputError, Router
from margin_agents.store import upkeep
from tests.simulation import counts, learned, responses

DATA = Path(__file__).parents[1] / "data"
WRITTEN = json.loads((DATA / "format1.json").read_text())


@pytest.fixture
def router(tmp_path):
    return Router(store=shutil.copy(DATA / "format1.db", tmp_path))


def holds(now, then):
    """Later releases may add fields, and other processors round differently."""
    if isinstance(then, dict):
        return all(holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return all(holds(*pair) for pair in zip(now, then, strict=True))
    return now == pytest.approx(then)


def test_it_opens_whole(router):
    assert holds(router.status().model_dump(), WRITTEN["status"])
    for key, decision in WRITTEN["decisions"].items():
        assert holds(router.decisions(key)[0].model_dump(), decision)


def test_its_log_rebuilds_its_state(router):
    for scope in router._store.scopes():
        upkeep.rebuild(router._store, scope)
    assert holds(router.status().model_dump(), WRITTEN["status"])


def test_it_goes_on_learning(router):
    assert router.feedback(key="added", truth="Rome") == 0
    with pytest.raises(FeedbackConflictError):
        router.feedback(key="corrected", truth="Lima")
    with pytest.raises(InputError):
        router.feedback(key="label", truth="no such label")
    router.feedback(key="waiting", truth="Oslo")
    router.feedback(key="extracted", truth={"name": "Ada", "n": 2})
    assert counts(router) == {"a": 16, "b": 16, "c": 1}
    assert learned(router, "json")["a"].accuracy == 1
    assert router.decide(responses(a="x")).evidence == 16
