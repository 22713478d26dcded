import asyncio

import pytest

from margin_agents._util.batches import Batches


async def test_a_latecomer_waits_for_the_next_run_and_a_cancelled_one_harms_nobody():
    runs, may_end = [], asyncio.Event()

    async def work(name, items):
        runs.append(items)
        await may_end.wait()
        if "bad" in items:
            raise ValueError(name)
        return len(items)

    batches = Batches(work)
    early = [asyncio.create_task(batches.join("x", item)) for item in "ab"]
    while not runs:
        await asyncio.sleep(0)
    late = [asyncio.create_task(batches.join("x", item)) for item in "cd"]
    await asyncio.sleep(0)
    early[0].cancel()
    late[0].cancel()
    may_end.set()
    assert await asyncio.gather(early[1], late[1]) == [2, 1]
    assert runs == [["a", "b"], ["d"]]
    with pytest.raises(ValueError, match="x"):
        await batches.join("x", "bad")
    assert await batches.join("x", "e") == 1
