import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cnnserve
from cnnserve.serving import series
from cnnserve.serving.batcher import Batcher
from cnnserve.serving.ledger import Ledger
from cnnserve.serving.metrics import ModelMeters


class Doubler:
    """A batcher whose network doubles its rows, and can be held up."""

    def __init__(self, most_rows=8, thread=None):
        self.batches, self.free, self.ledger = [], threading.Event(), Ledger()
        self.free.set()
        meters = ModelMeters(self.ledger, "m", "1", cnnserve.load("amplitude").network)
        self.batcher = Batcher(self.run, most_rows, thread, meters)

    def run(self, rows):
        self.batches.append(rows.tolist())
        self.free.wait(10)
        if (rows < 0).any():
            raise ValueError("a negative row")
        return 2 * rows

    async def doubled(self, *rows, alone=False):
        output, first = await self.batcher.submit(np.array(rows), alone)
        return output[first : first + len(rows)].tolist()

    def metric(self, of):
        return series.totals([self.ledger])[of.name, "m", "1"][-1]


@pytest.fixture(params=["on the loop", "on a thread"])
def doubler(request):
    with ThreadPoolExecutor(1) as thread:
        yield Doubler(thread=thread if request.param == "on a thread" else None)


def together(*calls):
    async def gather():
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather())


def test_a_lone_job_goes_alone_on_any_event_loop(doubler):
    assert [asyncio.run(doubler.doubled(number)) for number in (1, 2)] == [[2], [4]]
    assert doubler.batches == [[1], [2]]


def test_waiting_jobs_share_batches_in_order_and_none_is_split(doubler):
    jobs = [(1, 2, 3), (4, 5, 6, 7), (8, 9), tuple(range(10, 20)), (20,)]
    assert together(*(doubler.doubled(*rows) for rows in jobs)) == [[2 * row for row in rows] for rows in jobs]
    assert doubler.batches == [[1, 2, 3, 4, 5, 6, 7], [8, 9], list(range(10, 20)), [20]]
    assert (doubler.metric(series.BATCH_SIZE), doubler.metric(series.QUEUE_DEPTH)) == (20, 0)


def test_jobs_gather_while_the_network_is_busy_and_a_withdrawn_one_is_not_run():
    async def scenario(doubler):
        doubler.free.clear()
        first = asyncio.create_task(doubler.doubled(1))
        while not doubler.batches:
            await asyncio.sleep(0.001)
        later = [asyncio.create_task(doubler.doubled(number)) for number in (2, 3, 4)]
        await asyncio.sleep(0)
        assert doubler.metric(series.QUEUE_DEPTH) == 3
        first.cancel()
        later[1].cancel()
        doubler.free.set()
        assert [await later[0], await later[2]] == [[4], [8]]
        assert doubler.batches == [[1], [2, 4]]

    with ThreadPoolExecutor(1) as thread:
        asyncio.run(scenario(Doubler(thread=thread)))


def test_a_failure_reaches_its_caller_and_the_queue_goes_on(doubler):
    failed, answered = together(doubler.doubled(*[-1] * 8), doubler.doubled(5))
    assert (str(failed), answered) == ("a negative row", [10])


def test_only_the_jobs_at_fault_fail_and_no_row_runs_more_than_twice(doubler):
    outcomes = together(*(doubler.doubled(*rows) for rows in [(1, 2), (-1,), (3,), (4, -2)]))
    assert list(map(str, outcomes)) == ["[2, 4]", "a negative row", "[6]", "a negative row"]
    assert doubler.batches == [[1, 2, -1, 3, 4, -2], [1, 2], [-1], [3], [4, -2]]


def test_a_job_can_go_alone(doubler):
    together(*(doubler.doubled(number, alone=number == 3) for number in range(1, 6)))
    assert doubler.batches == [[1, 2], [3], [4, 5]]
