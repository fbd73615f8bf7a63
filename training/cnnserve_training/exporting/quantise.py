"""The int8 twin of a model: static quantisation, kept only where it is quicker and as good."""

import logging
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from cnnserve.arrays import Floats
from cnnserve.card import Card
from cnnserve.classifier import Classifier
from cnnserve.errors import first_line
from cnnserve.inputs.kind import InputKind
from cnnserve_training.data.examples import Selection
from cnnserve_training.data.split import Split
from cnnserve_training.exporting.agreement import judge
from cnnserve_training.exporting.channels import survey_channels
from cnnserve_training.exporting.equalising import equalise_streams
from cnnserve_training.exporting.model_file import Model, as_served, reference_of, weights_id
from cnnserve_training.exporting.rounding import round_kernels
from cnnserve_training.exporting.stem import fold_stem
from cnnserve_training.notes import note, only_errors_from

_LEAST_SPEED_UP = 1.3
_CALIBRATION_ROWS, _SURVEYED_ROWS = 256, 64
_TOO_QUICK_TO_GAIN = 100e-6  # seconds a row: converting to and from integers would cost more than it saves


class _Batches:
    def __init__(self, name: str, batches: Iterator[Floats]) -> None:
        self._feeds = ({name: batch} for batch in batches)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def try_int8(graph: onnx.ModelProto, card: Card, examples: Split, labelled: bool) -> Model | None:
    """Ranges come from the train part. It notes what it found."""
    typical = examples.train.rows
    original = as_served(graph, card, threads=1)
    if original.network.row_seconds < _TOO_QUICK_TO_GAIN:
        note("no int8 file: the network is too quick to gain from one")
        return None
    try:
        quantised = _quantised(graph, original.kind, typical)
    except Exception as error:  # the quantiser has no error type of its own
        note(f"no int8 file: the graph cannot be quantised: {first_line(error)}")
        return None
    own = {"reference": reference_of(quantised, card.input), "weights_id": weights_id(quantised)}
    twin_card = card.model_copy(update=own | {"precision": "int8"})
    twin = as_served(quantised, twin_card, threads=1)
    speed_up = _speed_up(original, twin, original.kind.normalize(typical[: min(8, original.network.batch_rows)]))
    if speed_up < _LEAST_SPEED_UP:
        note(f"no int8 file: it is {speed_up:.2f}x as fast here, short of {_LEAST_SPEED_UP}x")
        return None
    verdict = judge(as_served(graph, card), as_served(quantised, twin_card), examples, labelled)
    if not verdict.as_good:
        note(f"no int8 file: it is {speed_up:.2f}x as fast here, but {verdict.finding}")
        return None
    note(f"int8 is {speed_up:.2f}x as fast here, and as good: {verdict.finding}")
    return Model(quantised, twin_card)


def _quantised(graph: onnx.ModelProto, kind: InputKind, typical: Selection) -> onnx.ModelProto:
    from onnxruntime import quantization  # slow to import. The engine has loaded the library, with telemetry off

    def batches(count: int) -> Iterator[Floats]:
        rows = np.random.default_rng(0).permutation(len(typical))[:count]
        return (kind.normalize(typical[rows[start : start + 4]]) for start in range(0, len(rows), 4))

    with tempfile.TemporaryDirectory() as folder, _without_advice():
        source, fused, result = (Path(folder, f"{name}.onnx") for name in ("source", "fused", "result"))
        onnx.save(graph, source)
        quantization.quant_pre_process(source, fused, skip_symbolic_shape=True)
        ready = onnx.load(fused)
        survey = survey_channels(ready, batches(_SURVEYED_ROWS))
        equalise_streams(ready, survey)
        round_kernels(ready, survey)
        fold_stem(ready)
        quantization.quantize_static(
            ready,
            result,
            _Batches(graph.graph.input[0].name, batches(_CALIBRATION_ROWS)),
            nodes_to_exclude=_before_logarithms(ready),
            per_channel=True,
            reduce_range=True,  # 7-bit weights cannot saturate on x86 without VNNI, so one file serves everywhere
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            # Logits stay floats: rounded to 256 levels, close classes would tie.
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"] if _one_dense(graph) else []},
        )
        quantised = onnx.load(result)
    del quantised.metadata_props[:]  # what it says of tensors holds only for the float32 graph
    return quantised


@contextmanager
def _without_advice() -> Iterator[None]:
    """The quantiser warns, and logs through `logging.warning`, which would give a bare root logger a handler."""
    root, placeholder = logging.getLogger(), logging.NullHandler()
    root.addHandler(placeholder)
    try:
        with only_errors_from(root), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeHandler(placeholder)


def _before_logarithms(graph: onnx.ModelProto) -> list[str]:
    """A spectrogram's nodes. Its powers span a million to one, which 256 levels cannot hold."""
    feeding, names = {node.input[0] for node in graph.graph.node if node.op_type == "Log"}, []
    for node in reversed(graph.graph.node):
        if feeding.intersection(node.output) and node.op_type != "Conv":
            feeding.update(node.input)
            names.append(node.name)
    return names


def _one_dense(graph: onnx.ModelProto) -> bool:
    return sum(node.op_type in ("Gemm", "MatMul") for node in graph.graph.node) == 1


def _speed_up(original: Classifier, twin: Classifier, batch: Floats) -> float:
    """Taking turns, and by CPU time, so that other work on the machine does not decide."""
    seconds = np.empty((7, 2))
    for turn in seconds:
        for side, model in enumerate((original, twin)):
            started = time.thread_time()
            model.network.run(batch)
            turn[side] = time.thread_time() - started
    return float(seconds[:, 0].min() / seconds[:, 1].min())
