"""The metrics that there are, and their exposition to Prometheus, summed over all workers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from cnnserve.serving.ledger import Key, Ledger, Numbers

EXPOSITION_TYPE = CONTENT_TYPE_PLAIN_0_0_4


@dataclass(frozen=True)
class Series:
    name: str
    kind: Literal["counter", "histogram", "summed gauge", "highest gauge"]
    meaning: str
    labels: tuple[str, ...] = ()
    bounds: tuple[float, ...] = ()  # a histogram's numbers are a count for each bound, one for beyond, and the sum

    def numbers(self, ledger: Ledger, *label_values: str) -> Numbers:
        key = self.name, *label_values
        if self.kind.endswith("gauge"):
            return ledger.gauges(key)
        return ledger.counters(key, len(self.bounds) + 2 if self.bounds else 1)


_MODEL, _VERSION = ("model",), ("model", "version")
_SECONDS = 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30

REQUESTS = Series("requests", "counter", "Inference requests answered, by HTTP status.", (*_MODEL, "code"))
DURATION = Series(
    "request_duration_seconds", "histogram", "Time from a request's headers to its answer.", _MODEL, _SECONDS
)
STAGE = Series("stage_seconds", "counter", "Time spent decoding, queueing and in inference.", (*_VERSION, "stage"))
BATCH_SIZE = Series(
    "batch_size", "histogram", "Rows in each run of the network.", _VERSION, (1, 2, 4, 8, 16, 32, 64, 128)
)
QUEUE_DEPTH = Series("queue_depth", "summed gauge", "Jobs waiting for the network.", _VERSION)
PREDICTIONS = Series("predictions", "counter", "Images, windows and beats classified, by label.", (*_VERSION, "label"))
UNCERTAIN = Series("uncertain_predictions", "counter", "Predictions that were uncertain.", _VERSION)
UNFAMILIAR = Series("unfamiliar_predictions", "counter", "Predictions on input unlike the training data.", _VERSION)
CONFIDENCE = Series("confidence", "histogram", "Probability of the top class.", _VERSION, (0.25, 0.5, 0.75, 0.9, 0.99))
BASELINE_SHARE = Series(
    "baseline_class_share", "highest gauge", "A label's share on validation data.", (*_VERSION, "label")
)
BASELINE_CONFIDENCE = Series("baseline_confidence", "highest gauge", "Mean confidence on validation data.", _VERSION)
SHADOWED = Series("shadow_predictions", "counter", "A shadow's predictions, by agreement.", (*_VERSION, "outcome"))
CAPTURED = Series("captured_inputs", "counter", "Inputs offered for capture, by outcome.", (*_VERSION, "outcome"))
MODEL_INFO = Series(
    "model_info", "highest gauge", "1 for each model version in service.", (*_VERSION, "device", "precision")
)
LOAD_FAILURES = Series("model_load_failures", "counter", "Attempts to load a model file that failed.", _MODEL)
LOAD_FAILING = Series(
    "model_load_failing", "highest gauge", "1 while a model has a file that cannot be loaded.", _MODEL
)
CPU = Series("process_cpu_seconds", "counter", "CPU time of all workers.")
MEMORY = Series("process_resident_memory_bytes", "summed gauge", "Resident memory of all workers.")
MEMORY_BUDGET = Series("memory_budget_bytes", "summed gauge", "Memory that the workers have for requests.")
MEMORY_CLAIMED = Series("memory_claimed_bytes", "summed gauge", "The part of it that requests have claimed.")
MEMORY_WAITING = Series("memory_waiting_requests", "summed gauge", "Requests waiting for memory.")
WORKERS = Series("workers", "summed gauge", "Live worker processes.")

_BY_NAME = {each.name: each for each in list(globals().values()) if isinstance(each, Series)}


def totals(ledgers: Sequence[Ledger]) -> dict[Key, list[float]]:
    """By a series' name and its label values."""
    by_worker = defaultdict(list)
    for ledger in ledgers:
        for key, numbers in ledger.items():
            if key[0] in _BY_NAME:
                by_worker[key].append(numbers.tolist())
    combined = {}
    for key, lists in by_worker.items():
        combine = max if _BY_NAME[key[0]].kind == "highest gauge" else sum
        combined[key] = [float(combine(column)) for column in zip(*lists, strict=True)]
    return combined


def exposition(ledgers: Sequence[Ledger]) -> bytes:
    return generate_latest(_LedgerCollector(ledgers))


class _LedgerCollector(Collector):
    def __init__(self, ledgers: Sequence[Ledger]) -> None:
        self._ledgers = ledgers

    def collect(self) -> Iterator[Metric]:
        by_series = defaultdict(list)
        for (name, *label_values), numbers in totals(self._ledgers).items():
            by_series[name].append((label_values, numbers))
        for name, series in _BY_NAME.items():
            yield _family(series, by_series[name])


def _family(series: Series, samples: list[tuple[list[str], list[float]]]) -> Metric:
    name = f"cnnserve_{series.name}"
    if series.kind == "histogram":
        histogram = HistogramMetricFamily(name, series.meaning, labels=series.labels)
        bounds = [*(str(float(bound)) for bound in series.bounds), "+Inf"]
        for label_values, (*counts, total) in samples:
            histogram.add_metric(label_values, list(zip(bounds, accumulate(counts), strict=True)), total)
        return histogram
    family_type = CounterMetricFamily if series.kind == "counter" else GaugeMetricFamily
    family = family_type(name, series.meaning, labels=series.labels)
    for label_values, (value,) in samples:
        family.add_metric(label_values, value)
    return family
