"""A graph that is ready to run: loaded, checked against its card, warmed and timed."""

import math
import time
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.card import Card, reference_inputs
from cnnserve.engine.devices import Placement
from cnnserve.engine.fixed_sizes import SIZES, FixedSizes
from cnnserve.engine.inside import Inside
from cnnserve.engine.onnx_file import OnnxFile
from cnnserve.engine.row_trial import keeps_rows_apart
from cnnserve.engine.session import Session, Tensors
from cnnserve.errors import BadModelError, NoCardError, first_line

_QUICK_SECONDS = 0.0005  # a row. Below this, handing it to a thread costs about as much as running it
_QUICK_BATCH_SECONDS, _BATCH_SECONDS = 0.005, 0.25  # a quick network's batch holds up a server's event loop
_MOST_BATCH_ROWS = 128
_MOST_BATCH_VALUES = 2_000_000  # 13 photos: on the CPU, more are no quicker, and a network's working memory grows
_TOLERANCE = {"float32": 0.002, "int8": 0.04}  # of the reference logits' range


class Network:
    def __init__(self, file: OnnxFile, placement: Placement, float32_file: OnnxFile | None = None) -> None:
        """`float32_file` is the one that an int8 `file` was made from."""
        self.card, self.placement = file.card, placement
        self.file, self.float32_file = file, float32_file or file
        self.precision = self.card.precision if self.card else "float32"
        new_session = partial(Session, file.content, placement.device, placement.threads)
        session = new_session()
        self._runner: Session | FixedSizes = session
        self.input = session.input
        self.input_type = self.input.dtype
        self.input_shape = (-1, *self.card.input.shape) if self.card else self.input.shape
        self.outputs = session.outputs[:1] if self.card else session.outputs
        self.output_names = [output.name for output in self.outputs]
        has_detector = self.card and self.card.detector
        self._computed = [output.name for output in session.outputs[:2]] if has_detector else self.output_names

        # Rows of different callers can share a batch only if the batch size alone is free.
        self.can_batch = self.input_shape[0] == -1 and -1 not in self.input_shape[1:]
        try:
            self.row_seconds = self._warm()
        except BadModelError:
            raise
        except Exception as error:
            raise BadModelError(f"it fails on a trial input: {first_line(error)}") from error
        if self.card and self.card.provenance.recipe is None:  # an imported graph could be anything
            self.can_batch = keeps_rows_apart(self)
        self.is_quick = self.can_batch and placement.device == "cpu" and self.row_seconds < _QUICK_SECONDS
        self.batch_rows = self._largest_batch()
        if placement.device == "cuda" and self.can_batch:
            self._runner, self.batch_rows = FixedSizes(new_session), SIZES[-1]
            self._warm_each_size()

    def run(self, batch: NDArray[Any]) -> Tensors:
        """`outputs`, and after them the detector's if the card has one."""
        return self._runner.run(batch, self._computed)

    def require_card(self) -> Card:
        if self.card is None:
            raise NoCardError(
                "this model has no card, so its labels and preprocessing are unknown until `cnnserve import` adds one",
                "without one, send tensors to /v2",
            )
        return self.card

    @cached_property
    def inside(self) -> Inside:
        """Made on first use. It has a session of its own, since more outputs would keep layers from being fused."""
        return Inside(self.float32_file, self.require_card(), self.output_names[0])

    def _largest_batch(self) -> int:
        if not self.can_batch:
            return 1
        in_time = (_QUICK_BATCH_SECONDS if self.is_quick else _BATCH_SECONDS) / self.row_seconds
        in_memory = _MOST_BATCH_VALUES / max(1, math.prod(self.input_shape[1:]))
        return max(1, int(min(in_time, in_memory, _MOST_BATCH_ROWS)))

    def _warm(self) -> float:
        """Returns the seconds that one row takes."""
        if self.card:
            row = self._replay_reference(self.card)[:1]
        elif -1 in self.input_shape[1:]:
            return 1.0  # no input is known to fit, so it cannot be timed
        else:
            row = np.zeros([abs(size) for size in self.input_shape], self.input_type)
            self.can_batch = self.can_batch and self._answers_by_row(row)
        quickest = math.inf
        for _ in range(5):
            started = time.perf_counter()
            self.run(row)
            quickest = min(quickest, time.perf_counter() - started)
            if quickest > 2 * _QUICK_SECONDS:
                break
        return quickest

    def _warm_each_size(self) -> None:
        try:
            for size in SIZES:
                self.run(np.zeros((size, *self.input_shape[1:]), self.input_type))
        except Exception as error:  # such as too little memory on the GPU
            raise BadModelError(f"it fails on a batch of {size}: {first_line(error)}") from error

    def _answers_by_row(self, row: NDArray[Any]) -> bool:
        return all(output.shape[:1] == (3,) for output in self.run(row.repeat(3, axis=0)))

    def _replay_reference(self, card: Card) -> Floats:
        """Proves that this machine computes what the exporter did. Returns the inputs."""
        expected = np.array(card.reference.logits)
        rows = reference_inputs(card.reference.seed, len(expected), card.input.shape)
        logits, *distances = self.run(rows)
        if card.detector and [each.shape for each in distances] != [(len(rows), len(card.detector.views))]:
            raise BadModelError("its card has a detector, but its second output is not that detector's")
        if logits.shape != expected.shape:
            raise BadModelError(f"its output has shape {logits.shape}, but its card has {len(card.labels)} labels")
        gap, allowed = np.abs(logits - expected).max(), _TOLERANCE[card.precision] * max(1, np.ptp(expected))
        if not gap <= allowed:  # NaN fails too
            raise BadModelError(f"its outputs here differ by {gap:.3g} from those that its card recorded at export")
        return rows
