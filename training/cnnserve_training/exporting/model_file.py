"""A graph and its card as one file."""

import hashlib
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import onnx

from cnnserve.card import (
    FORMAT_VERSION,
    METADATA_KEY,
    Card,
    InputSpec,
    LayerSummary,
    Provenance,
    Reference,
    reference_inputs,
)
from cnnserve.classifier import Classifier
from cnnserve.cpus import usable_cpus
from cnnserve.engine.devices import Placement
from cnnserve.engine.network import Network
from cnnserve.engine.onnx_file import OnnxFile
from cnnserve.engine.session import Session
from cnnserve.errors import BadModelError, UsageError
from cnnserve_training.exporting.calibration import uncalibrated

_REFERENCE_SEED, _REFERENCE_COUNT = 0, 2


class Model(NamedTuple):
    graph: onnx.ModelProto
    card: Card

    def updated(self, **card_fields: object) -> Model:
        return Model(self.graph, self.card.model_copy(update=card_fields))


def first_card(
    graph: onnx.ModelProto,
    description: str,
    labels: list[str],
    spec: InputSpec,
    provenance: Provenance,
    layers: list[LayerSummary],
) -> Card:
    """Enough to load the graph with. Calibration and quality follow from running it."""
    versions = {name: version(name) for name in ("cnnserve", "torch", "onnx")}
    reference = reference_of(graph, spec)
    if len(reference.logits[0]) != len(labels):
        raise UsageError(f"the model has {len(reference.logits[0])} outputs, but there are {len(labels)} labels")
    convolutions = sum(layer.name.startswith("conv") for layer in layers)  # of an ensemble, the first member's
    return Card(
        format_version=FORMAT_VERSION,
        description=description,
        labels=labels,
        input=spec,
        precision="float32",
        calibration=uncalibrated(len(labels)),
        quality=None,
        baseline=None,
        provenance=provenance.model_copy(update={"versions": versions}),
        reference=reference,
        layers=layers,
        feature_maps=_convolution_outputs(graph)[: convolutions or None],
        weights_id=weights_id(graph),
    )


def as_multi_label(card: Card) -> Card:
    """Not yet calibrated."""
    return card.model_copy(update={"thresholds": [0.5] * len(card.labels), "calibration": uncalibrated(2)})


def weights_id(graph: onnx.ModelProto) -> str:
    return hashlib.sha256(graph.graph.SerializeToString()).hexdigest()[:16]


def reference_of(graph: onnx.ModelProto, spec: InputSpec) -> Reference:
    session = Session(graph.SerializeToString(), threads=usable_cpus())
    inputs = reference_inputs(_REFERENCE_SEED, _REFERENCE_COUNT, spec.shape)
    logits = session.run(inputs)[0]
    if not np.isfinite(logits).all():
        raise BadModelError("the model gives NaN or infinity for ordinary inputs")
    return Reference(seed=_REFERENCE_SEED, logits=logits.astype(np.float64).round(5).tolist())


def with_card(graph: onnx.ModelProto, card: Card) -> bytes:
    others = {each.key: each.value for each in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {METADATA_KEY: card.model_dump_json()})
    return bytes(graph.SerializeToString())


def as_served(graph: onnx.ModelProto, card: Card, threads: int | None = None) -> Classifier:
    """Loads it as a server would, card checks included."""
    file = OnnxFile(with_card(graph, card), card)
    return Classifier(Network(file, Placement(threads=threads or usable_cpus())))


def _convolution_outputs(graph: onnx.ModelProto) -> list[str]:
    """Each convolution's output, after its activation where one follows at once."""
    activations = {
        node.input[0]: node.output[0] for node in graph.graph.node if node.op_type in ("Relu", "Sigmoid", "Tanh")
    }
    outputs = [node.output[0] for node in graph.graph.node if node.op_type == "Conv"]
    return [activations.get(name, name) for name in outputs[:64]]
