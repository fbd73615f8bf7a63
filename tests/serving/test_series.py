"""Our numbers in shared memory, as Prometheus gets them."""

import ast
import inspect

import prometheus_client
import prometheus_client.core
from prometheus_client.parser import text_string_to_metric_families

from cnnserve.serving import series
from cnnserve.serving.ledger import Ledger
from cnnserve.serving.metrics import WorkerMeters


def scraped(ledgers):
    families = text_string_to_metric_families(series.exposition(ledgers).decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_a_histogram_reads_as_prometheus_clients_own_does():
    registry, ledger = prometheus_client.CollectorRegistry(), Ledger()
    name, meters = "cnnserve_request_duration_seconds", WorkerMeters(ledger)
    theirs = prometheus_client.Histogram(name, "", ["model"], registry=registry, buckets=series.DURATION.bounds)
    for seconds in (0, 0.001, 0.0011, 0.3, 1, 29, 500):
        theirs.labels('a "b"\n').observe(seconds)
        meters.count_request('a "b"\n', 200, seconds)

    def lines(text):
        return {
            line
            for line in text.decode().splitlines()
            if line.startswith(name) and "_created" not in line and 'model=""' not in line
        }

    assert lines(series.exposition([ledger])) == lines(prometheus_client.generate_latest(registry))


def test_only_prometheus_clients_public_names_are_used():
    tree = ast.parse(inspect.getsource(series))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "prometheus" in node.module]
    public = {*prometheus_client.__all__, *prometheus_client.core.__all__, "Collector"}
    assert imports and {alias.name for node in imports for alias in node.names} <= public
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node.attr.startswith("_")]
    assert {ast.unparse(node.value) for node in attributes} == {"self"}


def test_workers_are_summed_and_a_replacement_carries_on_the_counts():
    memories = [bytearray(2**16), bytearray(2**16)]
    for memory in memories:
        meters = WorkerMeters(Ledger(memory))
        meters.count_request("m", 200, 0.1)
        meters.measure_process()
        meters.show_load_failing("m", True)
    readers = [Ledger(memory) for memory in memories]
    assert (scraped(readers)["cnnserve_workers",], scraped(readers)["cnnserve_model_load_failing", "m"]) == (2, 1)
    Ledger(memories[0]).clear_gauges()
    assert scraped(readers)["cnnserve_workers",] == 1
    WorkerMeters(Ledger(memories[0])).count_request("m", 200, 0.1)
    assert scraped(readers)["cnnserve_requests_total", "200", "m"] == 3


def test_a_key_that_a_killed_worker_left_half_written_is_passed_over():
    memory = bytearray(2**12)
    Ledger(memory).counters(("whole",))[0] = 5
    end = memory.rindex(b"\n") + 1
    memory[end : end + 30] = b'[1,0,"a long name, cut short i'
    Ledger(memory).counters(("next",))[0] = 6
    assert {key: numbers[0] for key, numbers in Ledger(memory).items()} == {("whole",): 5, ("next",): 6}


def test_a_full_ledger_fails_no_caller(caplog):
    ledger = Ledger(memory := bytearray(2**10))
    for number in range(100):
        ledger.counters((f"series {number}",))[0] += number
    assert "no room for more metrics" in caplog.text
    assert Ledger(memory).get(("series 9",))[0] == 9
