"""Small model files with known answers, and the specs and helpers that input tests share."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from cnnserve.card import ImageInput, Provenance, SignalInput
from cnnserve.files import write_atomically
from cnnserve.inputs.kinds import kind_of
from cnnserve.inputs.options import Options
from cnnserve.inputs.unpacking import unpack_given
from cnnserve.limits import Limits
from cnnserve_training.exporting.model_file import first_card, with_card


def image_spec(side=16, channels=3, **changes):
    fields = {
        "kind": "image",
        "channels": channels,
        "height": side,
        "width": side,
        "framing": "stretch",
        "crop_share": 1,
    }
    fields |= {"interpolation": "bicubic", "background": 255, "mean": [0] * channels, "std": [1] * channels}
    return ImageInput(**fields | changes)


def signal_spec(length=64, channels=1, **changes):
    fields = {"kind": "signal", "channels": channels, "length": length, "hop": length, "sample_rate": None}
    return SignalInput(
        **fields | {"standardise_each_window": False, "mean": [0] * channels, "std": [1] * channels} | changes
    )


def prepared(spec, content, limits=None, **options):
    kind, limits = kind_of(spec), limits or Limits()
    first = unpack_given(kind, content, Options(**options), limits)[0]
    return kind.prepare(first.source, first.options, limits)


def normalize(spec, rows):
    return kind_of(spec).normalize(rows)


def graph_of(nodes, inputs, outputs, weights, opset=17):
    initializers = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    inputs, outputs = ([helper.make_tensor_value_info(*each) for each in side] for side in (inputs, outputs))
    graph = helper.make_graph(nodes, "test", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def favouring(winner, classes=2, shape=(3, 16, 16), depth=0):
    """A graph whose answer is always `winner`. Each step of `depth` adds a convolution, to make it slow."""
    random = np.random.default_rng(winner)
    weights = {"dense": random.normal(0, 0.01, (64 if depth else shape[0], classes)).astype(np.float32)}
    weights["bias"] = 5 * np.eye(classes, dtype=np.float32)[winner]
    nodes, source = [], "input"
    for layer in range(depth):
        weights[f"w{layer}"] = random.normal(0, 0.03, (64, 64 if layer else shape[0], 3, 3)).astype(np.float32)
        nodes.append(helper.make_node("Conv", [source, f"w{layer}"], [source := f"maps{layer}"], pads=[1] * 4))
    nodes.append(helper.make_node("ReduceMean", [source], ["means"], axes=list(range(2, len(shape) + 1)), keepdims=0))
    nodes.append(helper.make_node("Gemm", ["means", "dense", "bias"], ["logits"]))
    return graph_of(
        nodes, [("input", TensorProto.FLOAT, ["n", *shape])], [("logits", TensorProto.FLOAT, ["n", classes])], weights
    )


def model_bytes(winner=0, labels=("a", "b"), spec=None, depth=0, **changes):
    spec = spec or image_spec()
    graph = favouring(winner, len(labels), spec.shape, depth)
    card = first_card(graph, "A test model.", list(labels), spec, Provenance(source="test"), [])
    return with_card(graph, card.model_copy(update=changes))


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return path


def heavy_model():
    """About half a billion multiply-adds an image."""
    return model_bytes(spec=image_spec(64), depth=4)
