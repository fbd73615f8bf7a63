"""Counting what a worker does. Every label value comes from a model file or from this code, never from a request."""

import threading
import time
from bisect import bisect_left
from collections.abc import Iterable

import psutil

from cnnserve.answers.answer import Answer
from cnnserve.answers.scores import Ranking
from cnnserve.card import Card
from cnnserve.engine.network import Network
from cnnserve.serving import series
from cnnserve.serving.budget import Budget
from cnnserve.serving.ledger import Ledger, Numbers

_MOST_LABELS = 32
_ALERTED_STATUSES = 429, 500, 503
_ROWS_RANKED_AT_ONCE = 256
_OTHER = "(other)"


def _observe(histogram: Numbers, bounds: tuple[float, ...], amount: float) -> None:
    histogram[bisect_left(bounds, amount)] += 1
    histogram[-1] += amount


class WorkerMeters:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._cpu_counted = ledger, 0.0
        self._by_outcome: dict[tuple[str, int], tuple[Numbers, Numbers]] = {}
        self.expect_requests("")  # those that never reach a model

    def count_request(self, model: str, status: int, seconds: float) -> None:
        requests, duration = self._by_outcome.get((model, status)) or self._look_up(model, status)
        requests[0] += 1
        _observe(duration, series.DURATION.bounds, seconds)

    def expect_requests(self, model: str) -> None:
        """Starts its errors at zero: Prometheus sees no increase in a series that first appears with a burst in it."""
        for status in _ALERTED_STATUSES:
            self._look_up(model, status)

    def count_load_failure(self, model: str) -> None:
        series.LOAD_FAILURES.numbers(self._ledger, model)[0] += 1

    def show_load_failing(self, model: str, failing: bool) -> None:
        series.LOAD_FAILING.numbers(self._ledger, model)[0] = failing

    def measure_process(self) -> None:
        series.WORKERS.numbers(self._ledger)[0] = 1
        cpu = time.process_time()
        series.CPU.numbers(self._ledger)[0] += max(0, cpu - self._cpu_counted)  # the clock starts again in a fork
        self._cpu_counted = cpu
        series.MEMORY.numbers(self._ledger)[0] = psutil.Process().memory_info().rss

    def show_budget(self, budget: Budget) -> None:
        series.MEMORY_BUDGET.numbers(self._ledger)[0] = budget.size
        series.MEMORY_CLAIMED.numbers(self._ledger)[0] = budget.taken
        series.MEMORY_WAITING.numbers(self._ledger)[0] = len(budget.waiting)

    def _look_up(self, model: str, status: int) -> tuple[Numbers, Numbers]:
        found = series.REQUESTS.numbers(self._ledger, model, str(status)), series.DURATION.numbers(self._ledger, model)
        self._by_outcome[model, status] = found
        return found


class ModelMeters:
    """One model version's series, looked up once."""

    def __init__(self, ledger: Ledger, name: str, version: str, network: Network) -> None:
        self._ledger, self._own = ledger, (name, version)
        self._card, self._placed = network.card, (network.placement.device, network.precision)
        self._labels = _bounded_labels(network.card) if network.card else []
        self._decode = self._numbers(series.STAGE, "decode")
        self._queue = self._numbers(series.STAGE, "queue")
        self._inference = self._numbers(series.STAGE, "inference")
        self._batch_size = self._numbers(series.BATCH_SIZE)
        self._queue_depth = self._numbers(series.QUEUE_DEPTH)
        self._confidence = self._numbers(series.CONFIDENCE)
        self._uncertain = self._numbers(series.UNCERTAIN)
        self._unfamiliar = self._numbers(series.UNFAMILIAR)
        self._predictions = [self._numbers(series.PREDICTIONS, label) for label in self._labels]
        self._counting_predictions = threading.Lock()  # a long signal's are counted on a thread

    def show(self, in_service: bool) -> None:
        """Series are never removed, so those of a retired model go to zero."""
        self._numbers(series.MODEL_INFO, *self._placed)[0] = in_service
        if self._card and (baseline := self._card.baseline):
            self._numbers(series.BASELINE_CONFIDENCE)[0] = baseline.mean_confidence * in_service
            shares = dict.fromkeys(self._labels, 0.0)
            for label, share in zip(self._labels, baseline.class_shares, strict=True):
                shares[label] += share
            for label, share in shares.items():
                self._numbers(series.BASELINE_SHARE, label)[0] = share * in_service

    def count_decoding(self, seconds: float) -> None:
        self._decode[0] += seconds

    def count_waiting(self, jobs: int) -> None:
        """Negative as they leave the queue."""
        self._queue_depth[0] += jobs

    def count_batch(self, rows: int, queue_seconds: float, inference_seconds: float) -> None:
        self._queue[0] += queue_seconds
        self._inference[0] += inference_seconds
        _observe(self._batch_size, series.BATCH_SIZE.bounds, rows)

    def count_answer(self, answer: Answer) -> None:
        if answer.prepared.spans:
            for start in range(0, len(answer.scores), _ROWS_RANKED_AT_ONCE):
                ranking = answer.scores.by_row()[start : start + _ROWS_RANKED_AT_ONCE].ranked(1)
                self.count_predictions(ranking, range(len(ranking.indices)))
        else:
            self.count_predictions(answer.scores.ranked(answer.prepared.top_k), (answer.row,))

    def count_predictions(self, ranking: Ranking, rows: Iterable[int]) -> None:
        for row in rows:
            with self._counting_predictions:
                self._predictions[ranking.indices[row][0]][0] += 1
                _observe(self._confidence, series.CONFIDENCE.bounds, ranking.probabilities[row][0])
                if ranking.uncertain[row]:
                    self._uncertain[0] += 1
                    if ranking.unfamiliar and ranking.unfamiliar[row]:
                        self._unfamiliar[0] += 1

    def count_captured(self, outcome: str, inputs: int = 1) -> None:
        with self._counting_predictions:
            self._numbers(series.CAPTURED, outcome)[0] += inputs

    def count_shadowed(self, outcome: str, predictions: int) -> None:
        self._numbers(series.SHADOWED, outcome)[0] += predictions

    def _numbers(self, of: series.Series, *more_labels: str) -> Numbers:
        return of.numbers(self._ledger, *self._own, *more_labels)


def _bounded_labels(card: Card) -> list[str]:
    """The commonest labels keep their names, and the rest share one."""
    shares = card.baseline.class_shares if card.baseline else [0.0] * len(card.labels)
    commonest = set(sorted(range(len(shares)), key=lambda index: -shares[index])[:_MOST_LABELS])
    return [label if index in commonest else _OTHER for index, label in enumerate(card.labels)]
