"""A graph and its card as one file."""

import hashlib
import tempfile
from importlib.metadata import version
from pathlib import Path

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
from cnnserve.cpus import usable_cpus
from cnnserve.errors import BadModelError, UsageError
from cnnserve.runtime.model import Model
from cnnserve.runtime.session import Placement, open_session
from cnnserve_training.export.calibration import uncalibrated
from cnnserve_training.export.graph import convolution_outputs

_REFERENCE_SEED, _REFERENCE_COUNT = 0, 2


def require_writable(out: Path) -> None:
    """Asked before the work, not after it."""
    if out.suffix != ".onnx" or out.stem.endswith(".int8") or out.is_dir():
        raise UsageError(f"--out must be a file named NAME.onnx, not {out}")
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()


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
        # Of an ensemble, only the first member's.
        feature_maps=convolution_outputs(graph)[: sum(layer.name.startswith("conv") for layer in layers) or None],
        weights_id=weights_id(graph),
    )


def weights_id(graph: onnx.ModelProto) -> str:
    return hashlib.sha256(graph.graph.SerializeToString()).hexdigest()[:16]


def reference_of(graph: onnx.ModelProto, spec: InputSpec) -> Reference:
    session = open_session(graph.SerializeToString(), Placement(threads=usable_cpus()))
    inputs = reference_inputs(_REFERENCE_SEED, _REFERENCE_COUNT, spec.shape)
    logits = session.run(None, {session.get_inputs()[0].name: inputs})[0]
    if not np.isfinite(logits).all():
        raise BadModelError("the model gives NaN or infinity for ordinary inputs")
    return Reference(seed=_REFERENCE_SEED, logits=logits.astype(np.float64).round(5).tolist())


def with_card(graph: onnx.ModelProto, card: Card) -> bytes:
    others = {each.key: each.value for each in graph.metadata_props}
    onnx.helper.set_model_props(graph, others | {METADATA_KEY: card.model_dump_json()})
    return bytes(graph.SerializeToString())


def as_served(graph: onnx.ModelProto, card: Card, threads: int | None = None) -> Model:
    """Loads it as a server would, card checks included."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.onnx")).write_bytes(with_card(graph, card))
        return Model(path, Placement(threads=threads or usable_cpus()))
