import asyncio

import pytest

from cnnserve.effort import reserve
from cnnserve.errors import OverloadedError, TooLargeError
from cnnserve.memory import resident_memory, usable_memory
from cnnserve.serving.budget import Budget

MIB = 2**20


class Job:
    """A request that holds a body, and then works until it is told to end."""

    def __init__(self, budget, *needs, body=0):
        self.claim, self.working, self._end = budget.claim(), False, asyncio.Event()
        self.claim.hold(body * MIB)
        self.task = asyncio.create_task(self.claim.run(self._work, needs))

    async def _work(self, needs):
        for need in needs:
            reserve(need * MIB)
            await asyncio.sleep(0)
        self.working = True
        await self._end.wait()

    async def end(self):
        self._end.set()
        await self.task
        self.claim.hold_only(0)
        await settle()


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


def with_a_budget(test):
    """Of 160 MiB: 140 for large claims, which are those over 10."""
    return lambda: asyncio.run(test(Budget(160 * MIB, ceiling=2**50)))


@with_a_budget
async def test_two_that_each_need_more_halfway_do_not_deadlock(budget):
    jobs = [Job(budget, 60, 60), Job(budget, 60, 60)]
    await settle()
    first, second = sorted(jobs, key=lambda job: not job.working)
    assert (first.working, second.working) == (True, False)
    await first.end()
    await second.end()
    assert budget.taken == 0


@with_a_budget
async def test_small_claims_pass_a_huge_one_but_cannot_keep_it_waiting(budget):
    running, huge = Job(budget, 100), Job(budget, 135)
    await settle()
    later, small = Job(budget, 30), [Job(budget, 8) for _ in range(5)]
    await settle()
    assert [job.working for job in (huge, later, *small)] == [False, False, True, True, False, False, False]
    await running.end()
    assert (huge.working, later.working) == (True, False)


@with_a_budget
async def test_those_who_wait_never_hold_what_one_of_them_needs(budget):
    second = Job(budget, 50, body=40)
    second.task.cancel()
    running, first = Job(budget, 90), Job(budget, 120)
    await settle()
    with pytest.raises(OverloadedError):
        await second.claim.run(second._work, [50])
    second.claim.hold_only(0)
    await running.end()
    assert first.working


@with_a_budget
async def test_one_that_stops_waiting_makes_way(budget):
    _, huge, later = Job(budget, 100), Job(budget, 135), Job(budget, 30)
    await settle()
    huge.task.cancel()
    await settle()
    huge.claim.hold_only(0)
    await settle()
    assert later.working


@with_a_budget
async def test_what_can_never_fit_does_not_wait(budget):
    with pytest.raises(TooLargeError, match="150 MiB of memory, and a worker has 140 MiB"):
        await Job(budget, 100, body=50).task


def test_it_shrinks_by_what_the_process_gains():
    budget = Budget(2**40, ceiling=resident_memory() + 200 * MIB)
    gained = b"x" * (100 * MIB)
    budget.resize()
    assert budget.size == pytest.approx(200 * MIB - len(gained), rel=0.2)


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"memory.max": "max"}, None),
        ({"memory.max": "1000"}, 1000),
        ({"pod/memory.max": "1000", "pod/own/memory.max": "2000"}, 1000),
        ({"pod/own/memory.high": "500", "pod/own/memory.max": "2000"}, 500),
        ({"memory/memory.limit_in_bytes": "1000"}, 1000),
        ({"memory/old/memory.limit_in_bytes": "700", "memory/memory.limit_in_bytes": str(2**63)}, 700),
    ],
)
def test_the_lowest_cgroup_limit_bounds_the_machines_memory(tmp_path, files, limit):
    for name, content in (files | {"membership": "4:memory:/old\n0::/pod/own\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert usable_memory(tmp_path, tmp_path / "membership") == (limit or usable_memory(tmp_path / "absent"))
