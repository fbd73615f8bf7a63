"""From a batch's logits to answers. The array work is done once for the whole batch, when first needed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.card import Card, Floats
from cnnserve.errors import BadInputError
from cnnserve.inputs.normalize import normalize
from cnnserve.inputs.prepared import Prepared, Rows
from cnnserve.runtime.model import Model, Tensors

Result = dict[str, Any]
Ranking = tuple[list[list[int]], list[list[float]]]
Doubles = NDArray[np.float64]

OVERFLOW = "the input's values are so large that the model overflows: check their unit"
_DIGITS = 6


def softmax(logits: NDArray[Any], temperature: float) -> Doubles:
    odds = logits.astype(np.float64)
    odds -= np.maximum.reduce(odds, 1, keepdims=True)
    odds /= temperature
    np.exp(odds, out=odds)
    odds /= np.add.reduce(odds, 1, keepdims=True)
    return odds


def logits_of(model: Model, rows: Rows, run: Callable[[Floats], Floats] | None = None) -> Floats:
    """Runs any number of rows, a batch at a time: straight on the model, unless `run` is another way to it."""
    spec, size = model.require_card().input, model.batch_rows
    return np.concatenate(
        [(run or model.logits)(normalize(spec, rows[at : at + size])) for at in range(0, len(rows), size)]
    )


class Scores:
    def __init__(self, outputs: Tensors, card: Card | None) -> None:
        self.outputs = outputs
        self.card: Card = card  # type: ignore[assignment]  # without one, only `outputs` is read
        self._probabilities: Doubles | None = None
        self._finite: NDArray[np.bool_] | None = None
        self._rankings: dict[int, Ranking] = {}

    @property
    def probabilities(self) -> Doubles:
        if self._probabilities is None:
            logits = self.outputs[0]
            if not np.isfinite(logits).all():  # one caller's overflow must not touch the other rows
                self._finite = np.asarray(np.isfinite(logits).all(axis=1))
                logits = np.where(self._finite[:, np.newaxis], logits, 0)
            self._probabilities = softmax(logits, self.card.calibration.temperature)
        return self._probabilities

    def result(self, prepared: Prepared, row: int, top_k: int) -> Result:
        """The answer for the input whose rows begin at `row`."""
        if prepared.spans is None and not prepared.blank:
            ranking = self._rankings.get(top_k) or self._rank(top_k)
            if self._finite is not None:
                self._require_finite(row, 1)
            result = self._summary(ranking[0][row], ranking[1][row])
        else:
            indices, shares = _ranked(self.overall(prepared, row)[np.newaxis], top_k)
            result = self._summary(indices[0], shares[0])
            result["uncertain"] |= prepared.blank
            if prepared.spans and prepared.spans.peaks is not None:  # beats may differ with no doubt about any
                sureness = self.probabilities[row : row + len(prepared.rows)].max(axis=1).mean()
                result["uncertain"] = bool(sureness < self.card.calibration.uncertain_below)
        if prepared.sample_rate:
            result["sample_rate"] = prepared.sample_rate
        if prepared.spans:
            result["windows"] = self._windows(prepared, row)
        return result

    def predictions(self, rows: slice) -> list[tuple[int, float]]:
        """Each row's top class and its probability."""
        indices, shares = self._rankings.get(1) or self._rank(1)
        self._require_finite(rows.start, rows.stop - rows.start)
        return [(indices[row][0], shares[row][0]) for row in range(rows.start, rows.stop)]

    def overall(self, prepared: Prepared, row: int) -> Doubles:
        """An input's probabilities: the mean over its windows. A blank picture favours no class."""
        own = self.probabilities[row : row + len(prepared.rows)]
        self._require_finite(row, len(own))
        return np.full(own.shape[1], 1 / own.shape[1]) if prepared.blank else np.asarray(own.mean(axis=0))

    def overall_logits(self, prepared: Prepared, row: int) -> NDArray[Any]:
        overall = self.overall(prepared, row)
        if prepared.spans is None and not prepared.blank:
            return np.asarray(self.outputs[0][row])
        return np.asarray(np.log(overall.clip(min=1e-30)) * self.card.calibration.temperature, np.float32)

    def _rank(self, top_k: int) -> Ranking:
        return self._rankings.setdefault(top_k, _ranked(self.probabilities, top_k))

    def _require_finite(self, row: int, count: int) -> None:
        if self._finite is not None and not self._finite[row : row + count].all():
            raise BadInputError(OVERFLOW)

    def _summary(self, indices: list[int], shares: list[float]) -> Result:
        labels = self.card.labels
        top = [{"label": labels[at], "index": at, "probability": shares[rank]} for rank, at in enumerate(indices)]
        return {**top[0], "uncertain": shares[0] < self.card.calibration.uncertain_below, "top": top}

    def _windows(self, prepared: Prepared, row: int) -> list[Result]:
        assert prepared.spans
        own, spans, labels = self.probabilities[row : row + len(prepared.rows)], prepared.spans, self.card.labels
        columns = spans.starts, spans.ends, own.argmax(axis=1), own.max(axis=1).round(_DIGITS)
        windows = [
            {"start": start, "end": end, "label": labels[index], "index": index, "probability": share}
            for start, end, index, share in zip(*(column.tolist() for column in columns), strict=True)
        ]
        if spans.peaks is not None:
            for window, peak in zip(windows, spans.peaks.tolist(), strict=True):
                window["peak"] = peak
        return windows


def _ranked(probabilities: Doubles, top_k: int) -> Ranking:
    falling = -probabilities
    order = falling.argsort(axis=1, kind="stable")[:, :top_k]
    falling.sort(axis=1)
    return order.tolist(), (np.rint(falling[:, :top_k] * -(10.0**_DIGITS)) / 10.0**_DIGITS).tolist()
