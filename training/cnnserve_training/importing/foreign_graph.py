"""Reads anyone's ONNX classifier, and works out the input that it takes."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from cnnserve.arrays import Floats
from cnnserve.engine.session import Session
from cnnserve.errors import BadModelError, first_line
from cnnserve_training.graphs.edits import drop_unused_nodes
from cnnserve_training.importing.graph_labels import labels_in_graph
from cnnserve_training.importing.input_layout import Layout, layout_of
from cnnserve_training.importing.other_formats import refuse_other_format
from cnnserve_training.importing.preprocessing import Preprocessing

_LEAST_OPSET, _LEAST_IR_VERSION = 13, 7


@dataclass(frozen=True)
class ForeignGraph:
    model: onnx.ModelProto
    layout: Layout
    element_type: int = onnx.TensorProto.FLOAT
    fixed_batch: int | None = None
    labels: list[str] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.element_type))

    @property
    def takes_integers(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def states_bgr(self) -> bool:
        """Windows ML's metadata, which Custom Vision writes."""
        metadata = {each.key.lower(): each.value.lower() for each in self.model.metadata_props}
        return metadata.get("image.bitmappixelformat") == "bgr8" and len(self.shape) == 3 and self.shape[0] == 3

    def batch_of(self, example: Floats) -> np.ndarray[Any, Any]:
        """One example as the graph takes it, copied to fill a fixed batch."""
        return self.layout.arrange(np.stack([example] * (self.fixed_batch or 1))).astype(self.dtype)


def read_foreign(path: Path, stated: Preprocessing) -> ForeignGraph:
    model, labels = _load(path)
    tensor = _only_input(model.graph).type.tensor_type
    declared = [each.dim_value if each.dim_value > 0 else None for each in tensor.shape.dim]  # None where it is free
    if len(declared) not in (3, 4):
        raise BadModelError(f"its input has {len(declared)} axes, but an image's has 3 or 4 and a signal's 3")
    batch, *dims = declared
    foreign = ForeignGraph(model, Layout(()), tensor.elem_type, batch, labels)
    session = cache(lambda: Session(model.SerializeToString()))

    def runs(layout: Layout) -> bool:
        run = session().run
        try:
            run(replace(foreign, layout=layout).batch_of(np.zeros(layout.shape, np.float32)))
        except Exception:  # ONNX Runtime's exceptions share no narrower base
            return False
        return True

    return replace(foreign, layout=layout_of(dims, stated, runs))


def _load(path: Path) -> tuple[onnx.ModelProto, list[str] | None]:
    try:
        model = onnx.load(path, "protobuf")  # takes in external weights, from the model's own folder only
        if not model.graph.node:
            raise ValueError("it holds no graph")
        labels = labels_in_graph(model)
        _end_before_the_map(model.graph)
        opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        if opset < _LEAST_OPSET:
            model = onnx.version_converter.convert_version(model, _LEAST_OPSET)
    except Exception as error:  # protobuf's, the checker's or the converter's
        refuse_other_format(path)
        raise BadModelError(f"{path} cannot be read as ONNX: {first_line(error)}") from error
    model.ir_version = max(model.ir_version, _LEAST_IR_VERSION)
    return model, labels


def _end_before_the_map(graph: onnx.GraphProto) -> None:
    """A ZipMap only pairs the scores with their labels, as a sequence of maps."""
    if scores := next((node.input[0] for node in graph.node if node.op_type == "ZipMap"), None):
        del graph.output[:]
        graph.output.append(helper.make_tensor_value_info(scores, onnx.TensorProto.FLOAT, None))
        drop_unused_nodes(graph)


def _only_input(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    """Old exporters list the weights as inputs too. Those are dropped from the list."""
    weights = {each.name for each in graph.initializer}
    inputs: list[onnx.ValueInfoProto] = [each for each in graph.input if each.name not in weights]
    if len(inputs) != 1:
        raise BadModelError(f"a classifier has one input, but this model has {len(inputs)}")
    graph.ClearField("input")
    graph.input.extend(inputs)
    return inputs[0]
