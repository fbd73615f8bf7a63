"""Prometheus metrics. Every label value comes from a model file or from this code, never from a request.

With several workers, PROMETHEUS_MULTIPROC_DIR must be set before this module is imported.
"""

import collections
import os
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from cnnserve.card import Card

disable_created_metrics()  # type: ignore[no-untyped-call]
_REGISTRY = CollectorRegistry()
_MOST_LABELS = 32
_OTHER = "(other)"
_VERSIONED = ("model", "version")


Prediction = tuple[int, float]  # a class and its probability


class _Histogram(Histogram):
    def observe_all(self, amounts: Sequence[float]) -> None:
        self._sum.inc(sum(amounts))
        for bucket, count in collections.Counter(map(partial(bisect_left, self._upper_bounds), amounts)).items():
            self._buckets[bucket].inc(count)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"cnnserve_{name}_total", meaning, labels, registry=_REGISTRY)


def _highest(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"cnnserve_{name}", meaning, labels, registry=_REGISTRY, multiprocess_mode="livemax")


def _summed(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"cnnserve_{name}", meaning, labels, registry=_REGISTRY, multiprocess_mode="livesum")


def _histogram(name: str, meaning: str, buckets: list[float], *labels: str) -> _Histogram:
    return _Histogram(f"cnnserve_{name}", meaning, labels, registry=_REGISTRY, buckets=buckets)


_SECONDS = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30]
_REQUESTS = _counter("requests", "Inference requests answered, by HTTP status.", "model", "code")
_DURATION = _histogram("request_duration_seconds", "Time from a request's headers to its answer.", _SECONDS, "model")
_STAGE = _counter("stage_seconds", "Time spent decoding, queueing and in inference.", *_VERSIONED, "stage")
_BATCH = _histogram("batch_size", "Rows in each run of the network.", [1, 2, 4, 8, 16, 32, 64, 128], *_VERSIONED)
_QUEUE = _summed("queue_depth", "Jobs waiting for the network.", *_VERSIONED)
_PREDICTIONS = _counter("predictions", "Images, windows and beats classified, by label.", *_VERSIONED, "label")
_UNCERTAIN = _counter("uncertain_predictions", "Predictions below the card's threshold.", *_VERSIONED)
_CONFIDENCE = _histogram("confidence", "Probability of the top class.", [0.25, 0.5, 0.75, 0.9, 0.99], *_VERSIONED)
_BASELINE_SHARE = _highest("baseline_class_share", "A label's share on validation data.", *_VERSIONED, "label")
_BASELINE_CONFIDENCE = _highest("baseline_confidence", "Mean confidence on validation data.", *_VERSIONED)
_INFO = _highest("model_info", "1 for each model version in service.", *_VERSIONED, "device", "precision")
_CPU = _counter("process_cpu_seconds", "CPU time of all workers.")
_MEMORY = _summed("process_resident_memory_bytes", "Resident memory of all workers.")
_WORKERS = _summed("workers", "Live worker processes.")
SHADOWED = _counter("shadow_predictions", "A shadow's predictions, by agreement.", *_VERSIONED, "outcome")
LOAD_FAILURES = _counter("model_load_failures", "Attempts to load a model file that failed.", "model")
LOAD_FAILING = _highest("model_load_failing", "1 while a model has a file that cannot be loaded.", "model")


# A request's six updates, each under a lock and with several workers into a file, would cost as much as decoding a
# digit. So items are noted beside the function that counts them, which later gets them all at once.
_noted: collections.deque[tuple[Callable[[list[Any]], None], Any]] = collections.deque()


def publish_noted() -> None:
    groups = collections.defaultdict(list)
    while _noted:
        count, item = _noted.popleft()
        groups[count].append(item)
    for count, items in groups.items():
        count(items)


def note_request(model: str, status: int, seconds: float) -> None:
    _noted.append((_request_counter(model, status), seconds))


@cache
def _request_counter(model: str, status: int) -> Callable[[list[float]], None]:
    requests, duration = _REQUESTS.labels(model, str(status)), _DURATION.labels(model)

    def count(seconds: list[float]) -> None:
        requests.inc(len(seconds))
        duration.observe_all(seconds)

    return count


class ModelMeters:
    """One model version's series, looked up once."""

    def __init__(self, name: str, version: str, card: Card | None, device: str, precision: str) -> None:
        own = name, version
        self.decode, self.queue, self.inference = (
            _STAGE.labels(*own, each) for each in ("decode", "queue", "inference")
        )
        self.batch_size, self.queue_depth = _BATCH.labels(*own), _QUEUE.labels(*own)
        self._confidence, self._uncertain = _CONFIDENCE.labels(*own), _UNCERTAIN.labels(*own)
        self._uncertain_below = card.calibration.uncertain_below if card else 0
        labels = _bounded_labels(card) if card else []
        self._predictions = [_PREDICTIONS.labels(*own, label) for label in labels]
        self._standing = {_INFO.labels(*own, device, precision): 1.0}
        if card and card.baseline:
            self._standing[_BASELINE_CONFIDENCE.labels(*own)] = card.baseline.mean_confidence
            for label, share in zip(labels, card.baseline.class_shares, strict=True):
                gauge = _BASELINE_SHARE.labels(*own, label)
                self._standing[gauge] = self._standing.get(gauge, 0) + share

    def show(self, in_service: bool) -> None:
        """Series cannot be removed with several workers, so those of a retired model go to zero."""
        for gauge, value in self._standing.items():
            gauge.set(value if in_service else 0)

    def note_prediction(self, prediction: Prediction) -> None:
        _noted.append((self.count_predictions, prediction))

    def count_predictions(self, predictions: list[Prediction]) -> None:
        indices, probabilities = zip(*predictions, strict=True)
        for index, count in collections.Counter(indices).items():
            self._predictions[index].inc(count)
        self._confidence.observe_all(probabilities)
        if uncertain := bisect_left(sorted(probabilities), self._uncertain_below):
            self._uncertain.inc(uncertain)


def _bounded_labels(card: Card) -> list[str]:
    """The commonest labels keep their names, and the rest share one."""
    shares = card.baseline.class_shares if card.baseline else [0.0] * len(card.labels)
    named = set(sorted(range(len(shares)), key=lambda index: -shares[index])[:_MOST_LABELS])
    return [label if index in named else _OTHER for index, label in enumerate(card.labels)]


class ProcessMeter:
    """prometheus-client's own process collector sees one worker only."""

    def __init__(self) -> None:
        self._process, self._cpu_counted = psutil.Process(), 0.0
        _WORKERS.set(1)

    def update(self) -> None:
        cpu = time.process_time()
        _CPU.inc(cpu - self._cpu_counted)
        self._cpu_counted = cpu
        _MEMORY.set(self._process.memory_info().rss)


def exposition() -> bytes:
    return generate_latest(_all_workers())


def model_totals() -> dict[tuple[str, ...], float]:
    """By model, version, and either the stage or the metric's name."""
    samples = (sample for family in _all_workers().collect() for sample in family.samples if "version" in sample.labels)
    return {
        (labels["model"], labels["version"], labels.get("stage") or name.removeprefix("cnnserve_")): value
        for name, labels, value, *_ in samples
    }


def _all_workers() -> CollectorRegistry:
    if not (folder := os.environ.get("PROMETHEUS_MULTIPROC_DIR")):
        return _REGISTRY
    for pid in {int(file.stem.rpartition("_")[2]) for file in Path(folder).glob("gauge_live*.db")}:
        if not psutil.pid_exists(pid):
            with suppress(FileNotFoundError):  # another worker's scrape got there first
                mark_process_dead(pid)  # type: ignore[no-untyped-call]
    everyone = CollectorRegistry()
    MultiProcessCollector(everyone)  # type: ignore[no-untyped-call]
    return everyone
