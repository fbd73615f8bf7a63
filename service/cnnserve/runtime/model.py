"""A model file, loaded, checked against its card, warmed and timed."""

import logging
import math
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.card import METADATA_KEY, Card, Floats, parse_card, reference_inputs
from cnnserve.errors import BadModelError, NoCardError, UsageError, about, first_line
from cnnserve.logs import log
from cnnserve.runtime.session import Placement, open_session
from cnnserve.settings import BUNDLED_MODELS

Tensors = list[NDArray[Any]]

_ELEMENT_TYPES = {"float": "float32", "double": "float64"}
_LIGHT_SECONDS = 0.0005  # below this, handing a row to a thread costs about as much as running it
_BATCH_SECONDS = {True: 0.005, False: 0.25}  # by lightness: a light model's batch holds up the event loop
_MOST_BATCH_ROWS = 128
_MOST_BATCH_VALUES = 2_000_000  # 13 photos: on the CPU, more are no quicker, and a network's working memory grows
_CUDA_BATCHES = (1, 2, 4, 8, 16, 32, 64)
_TOLERANCE = {"float32": 0.002, "int8": 0.04}  # of the reference logits' range


class Model:
    def __init__(self, path: Path, placement: Placement) -> None:
        self.float32_path, self.device = path, placement.device
        self._session = open_session(path, placement)
        self.card = card_of(self._session)
        inputs, self.outputs = self._session.get_inputs(), self._session.get_outputs()[: 1 if self.card else None]
        if len(inputs) != 1 or not inputs[0].shape:
            raise BadModelError(f"a classifier has one input tensor, but it has {len(inputs)} inputs")
        self.input, self.output_names = inputs[0], [output.name for output in self.outputs]
        self.input_name, self.input_type = self.input.name, element_type(self.input)
        declared = [None, *self.card.input.shape] if self.card else self.input.shape
        self.input_shape = [size if isinstance(size, int) else -1 for size in declared]  # -1 where it is free
        self.precision = self.card.precision if self.card else "float32"
        # Rows of different requests can share a batch only if the batch size alone is free.
        self.batches = self.input_shape[0] == -1 and -1 not in self.input_shape[1:]
        self._padded_sizes = _CUDA_BATCHES if self.device == "cuda" and self.batches else ()
        try:
            self.row_seconds = self._warm()
        except BadModelError:
            raise
        except Exception as error:
            raise BadModelError(f"it fails on a trial input: {first_line(error)}") from error
        self.light = self.batches and self.device == "cpu" and self.row_seconds < _LIGHT_SECONDS
        self.batch_rows = max(self._padded_sizes, default=self._rows_that_fit()) if self.batches else 1

    def run(self, batch: NDArray[Any]) -> Tensors:
        """On CUDA the batch is padded to a warmed size, because each new shape starts a search for kernels."""
        rows = len(batch)
        if self._padded_sizes and (size := next((each for each in self._padded_sizes if each >= rows), rows)) > rows:
            return [out[:rows] for out in self.run(np.pad(batch, [(0, size - rows)] + [(0, 0)] * (batch.ndim - 1)))]
        outputs: Tensors = self._session.run(self.output_names, {self.input_name: batch})
        return outputs

    def logits(self, batch: Floats) -> Floats:
        return self.run(batch)[0]

    def require_card(self) -> Card:
        if self.card is None:
            raise NoCardError(
                "this model has no card, so its labels and preprocessing are unknown: "
                "send tensors to /v2, or add a card with `cnnserve import`"
            )
        return self.card

    def _rows_that_fit(self) -> int:
        in_time = _BATCH_SECONDS[self.light] / self.row_seconds
        in_memory = _MOST_BATCH_VALUES / max(1, math.prod(self.input_shape[1:]))
        return max(1, int(min(in_time, in_memory, _MOST_BATCH_ROWS)))

    def _warm(self) -> float:
        if self.card:
            row = self._replay(self.card)[:1]
        elif -1 in self.input_shape[1:]:
            return 1.0  # no input is known to fit, so it cannot be timed
        else:
            row = np.zeros(np.abs(self.input_shape), self.input_type)
            self.batches = self.batches and all(out.shape[:1] == (3,) for out in self.run(row.repeat(3, axis=0)))
        for size in self._padded_sizes:
            self.run(row.repeat(size, axis=0))
        quickest = math.inf
        for _ in range(5):
            started = time.perf_counter()
            self.run(row)
            if (quickest := min(quickest, time.perf_counter() - started)) > 2 * _LIGHT_SECONDS:
                break
        return quickest

    def _replay(self, card: Card) -> Floats:
        expected = np.array(card.reference.logits)
        rows = reference_inputs(card.reference.seed, len(expected), card.input.shape)
        logits = self.run(rows)[0]
        if logits.shape != expected.shape:
            raise BadModelError(f"its output has shape {logits.shape}, but its card has {len(card.labels)} labels")
        if not (gap := np.abs(logits - expected).max()) <= _TOLERANCE[card.precision] * max(1, np.ptp(expected)):
            raise BadModelError(f"its outputs here differ by {gap:.3g} from those that its card recorded at export")
        return rows


def card_of(session: Any) -> Card | None:
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    return parse_card(text) if text else None


def element_type(tensor: Any) -> np.dtype[Any]:
    name = tensor.type.removeprefix("tensor(").removesuffix(")")
    try:
        return np.dtype(_ELEMENT_TYPES.get(name, name))
    except TypeError as error:
        raise BadModelError(f"its tensor {tensor.name!r} has the type {tensor.type}, which is not served") from error


def int8_path(path: Path) -> Path:
    return path.with_suffix(".int8.onnx")


def load_model(path: Path, placement: Placement) -> Model:
    """The int8 file beside `path` if it may be used and holds up on this machine, else `path` itself."""
    twinned = placement.device == "cpu" and placement.precision == "auto" and int8_path(path).exists()
    if twinned and (card := card_of(open_session(path, Placement(), to_run=False))):
        try:
            quantised = Model(int8_path(path), placement)
            kept = {"labels", "input", "calibration"}
            if not quantised.card or quantised.card.quantised_from != card.weights_id:
                raise BadModelError("it was not made from the float32 file beside it")
            if quantised.card.model_dump(include=kept) != card.model_dump(include=kept):
                raise BadModelError("its card differs from that of the float32 file beside it")
            quantised.float32_path = path
            return quantised
        except BadModelError as error:
            log(f"using float32, not {int8_path(path).name}: {error}", logging.WARNING)
    return Model(path, placement)


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED_MODELS.glob("*.onnx") if not path.stem.endswith(".int8"))


def find_model(name: str) -> Path:
    """A file, or a bundled model's name."""
    if Path(name).is_file():
        return Path(name)
    if name in bundled_names():
        return BUNDLED_MODELS / f"{name}.onnx"
    raise UsageError(f"no model {name!r}: give an ONNX file, or one of {', '.join(bundled_names())}")


def open_model(name: str, placement: Placement) -> Model:
    """For commands, which need the card."""
    try:
        model = load_model(find_model(name), placement)
        model.require_card()
    except (BadModelError, NoCardError) as error:
        raise about(name, error) from error
    return model
