"""Every release must open the store that the first one wrote."""

import json
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from margin_agents import FeedbackConflictError, InputError, Router, StoreError
from margin_agents.store import migrations, schema, upkeep
from tests.support.released import DATA, connected, everything, holds, write_format
from tests.support.simulation import counts, learned, responses

WRITTEN = json.loads((DATA / "format1.json").read_text())
FIRST_RELEASE = "b1a1965"

pytestmark = pytest.mark.parametrize("address", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def old(address):
    write_format(1, address)
    return address


def migrated(address):
    router = Router(store=address)
    router._store.database.migrate()
    return router


@pytest.fixture
def router(old):
    router = migrated(old)
    yield router
    router.close()


def test_it_opens_whole(router):
    assert holds(router.status().model_dump(), WRITTEN["status"])
    for key, decision in WRITTEN["decisions"].items():
        assert holds(router.decisions(key)[0].model_dump(), decision)


def test_each_learned_weight_keeps_its_value_and_its_meaning(old):
    with connected(old) as connection:
        then = json.loads(connection.scalar(sa.text("SELECT state FROM margin_scopes WHERE name = 'text'")))
    now = Router(store=old)._store.learner("text")
    weights = dict(zip(now.scorer().plain.vote.weights, now.scorer().plain.vote.model.mean, strict=True))
    shared, own = ["vote", "calibrated", "centered_logit", "none"], ["1.vote", "1.centered_logit"]
    assert [weights[name] for name in shared + own] == then["vote"]["mean"][:4] + then["vote"]["mean"][-2:]
    assert set(now.scorer().plain.probability.mean) >= set(then["sureness"]["mean"])
    assert (list(now.budget.recent), now.budget.debts) == (then["budget"]["recent"], then["budget"]["debts"])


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
    assert router.feedback(key="added", truth="Lima", replace=True) == 1
    assert counts(router) == {"a": 16, "b": 16, "c": 1}
    assert learned(router, "json")["a"].accuracy == 1
    assert router.decide(responses(a="x")).evidence == 16


def test_the_key_that_run_made_up_becomes_the_digest(old):
    with connected(old) as connection:
        connection.exec_driver_sql(
            """UPDATE margin_decisions SET record = replace(record, '"waiting"', '"run/1"')"""
        )
    assert migrated(old)._store.find("key", "waiting")[0].record.digest == "run/1"


def test_the_queries_know_the_tables_as_the_steps_leave_them(router, address):
    found = everything(address)
    assert all(found[table.name][0] == table.c.keys() for table in schema.TABLES)


def test_routers_that_start_at_once_migrate_it_once(old):
    with ThreadPoolExecutor(6) as threads:
        routers = list(threads.map(lambda _: migrated(old), range(6)))
    assert all(holds(router.status().model_dump(), WRITTEN["status"]) for router in routers)


def test_a_step_that_fails_leaves_format_1_as_it_was(old, monkeypatch):
    before = everything(old)
    failing = (2, lambda connection: connection.exec_driver_sql("SELECT nonsense"))
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, failing])
    with pytest.raises(StoreError, match="older format"):
        Router(store=old).decide(responses(a="x"))
    assert everything(old) == before


def test_a_damaged_state_is_migrated_for_a_rebuild_to_mend(old):
    with connected(old) as connection:
        connection.exec_driver_sql("UPDATE margin_scopes SET state = '{' WHERE name = 'text'")
    router = Router(store=old)
    with pytest.raises(StoreError, match="store rebuild"):
        router.status()
    upkeep.rebuild(router._store, "text")
    assert holds(router.status().model_dump(), WRITTEN["status"])


def test_a_step_that_keeps_the_format_shuts_no_worker_out(router, address, monkeypatch):
    adding = (
        migrations.FORMAT,
        lambda connection: connection.exec_driver_sql("CREATE TABLE margin_more (n INT)"),
    )
    with monkeypatch.context() as later:
        later.setattr(migrations, "STEPS", [*migrations.STEPS, adding])
        for _ in range(2):
            migrated(address)
    for one in (router, Router(store=address)):
        assert one.feedback(one.decide(responses(a="x")).id, correct=True) == 1
    with connected(address) as connection:
        assert sa.inspect(connection).has_table("margin_more")


@pytest.mark.parametrize(
    "change",
    [
        "SELECT 1",
        "UPDATE margin_scopes SET learner = '[]', revision = 0",
        "UPDATE margin_decisions SET record = '[]'",
        "ALTER TABLE margin_decisions RENAME COLUMN record TO other",
        "DROP TABLE margin_events",
    ],
)
def test_a_store_from_a_newer_release_is_called_that_by_a_running_worker_too(router, address, change):
    with connected(address) as connection:
        connection.exec_driver_sql(change)
        connection.exec_driver_sql(f"UPDATE margin_format SET version = {migrations.FORMAT + 1}")
    for use in (
        lambda: Router(store=address),
        lambda: router.decide(responses(a="x")),
        lambda: router.feedback(key="waiting", truth="Oslo"),
        lambda: router.feedback(WRITTEN["decisions"]["waiting"]["id"], truth="Oslo"),
        lambda: upkeep.reset(router._store, "text", "a"),
    ):
        with pytest.raises(StoreError, match="newer release"):
            use()


OLD_WORKER = """
import itertools, sys
from margin_agents import Response, Router, StoreError
from margin_agents.learning import Ballot, Grades, Vote
from margin_agents.store import upkeep

router, given = Router(store=sys.argv[1]), [Response(agent="a", answer="x")]
store, waiting = router._store, router.decide(given)
try:
    for count in itertools.count(1):
        router.feedback(router.decide(given).id, correct=True)
        print(count, flush=True)
except StoreError:
    input()
for use in (
    lambda: router.decide(given),
    lambda: router.decide(given, scope="new"),
    lambda: router.feedback(waiting.id, correct=True),
    lambda: upkeep.rebuild(store, "text"),
    lambda: upkeep.reset(store, "text", "a"),
    lambda: upkeep.prune(store, "text", 1e12),
    lambda: store.warm_start("text", [(Ballot((Vote("a", 0, 0.5),)), Grades({"a": 1}))]),
):
    try:
        use()
        sys.exit("it wrote")
    except StoreError as error:
        assert "damaged" not in str(error), error
"""


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = ["git", "archive", "-o", folder / "it.tar", FIRST_RELEASE, "margin_agents", "prompts"]
    if subprocess.run(archive, cwd=DATA.parents[1]).returncode:
        pytest.skip("the clone lacks the repository's history")
    with tarfile.open(folder / "it.tar") as files:
        files.extractall(folder, filter="data")
    return folder


def test_a_running_worker_of_the_first_release_loses_nothing_and_then_writes_nothing(address, first_release):
    command, pipe = [sys.executable, "-c", OLD_WORKER, address], subprocess.PIPE
    with subprocess.Popen(command, cwd=first_release, stdin=pipe, stdout=pipe, text=True) as worker:
        try:
            for _ in range(20):
                assert worker.stdout.readline()
            assert Router(store=address).status().scopes[0].outcomes >= 20
            for _ in range(20):
                assert worker.stdout.readline()
            router = migrated(address)
            after_migration = everything(address)
            worker.stdin.write("\n")
            worker.stdin.close()
            acknowledged = 40 + len(worker.stdout.readlines())
            assert worker.wait() == 0
        finally:
            worker.kill()
    assert everything(address) == after_migration
    assert counts(router) == {"a": acknowledged}
