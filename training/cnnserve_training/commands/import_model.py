"""`cnnserve import`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from pydantic import TypeAdapter, ValidationError

from cnnserve.card import Card, InputSpec, Provenance
from cnnserve.errors import UsageError, describe_invalid
from cnnserve.inputs.options import DEFAULT_OPTIONS
from cnnserve.inputs.unpacking import files_under
from cnnserve_training.data.dataset import Part
from cnnserve_training.data.examples import make_examples
from cnnserve_training.data.tables import read_text
from cnnserve_training.export.graph import to_onnx
from cnnserve_training.export.model_file import as_served, first_card, require_writable
from cnnserve_training.export.publish import write_model
from cnnserve_training.export.quantise import Twin, try_int8
from cnnserve_training.importing.foreign_graph import Foreign, read_foreign, standardised
from cnnserve_training.notes import note

_LEAST_CALIBRATION_FILES, _MOST_CALIBRATION_FILES = 8, 1000


@dataclass(frozen=True)
class Preprocessing:
    mean: list[float] | None
    std: list[float] | None
    framing: str | None
    crop_share: float
    interpolation: str
    size: list[float] | None
    bgr: bool
    channels_last: bool | None
    sample_rate: float | None


def import_model(source: str, out: Path, labels: Path | None, calibrate: Path | None, **stated: Any) -> None:
    require_writable(out)
    if calibrate and not calibrate.is_dir():
        raise UsageError(f"--calibrate needs a folder of typical inputs, and {calibrate} is not one")
    names, given = _read_labels(labels) if labels else None, Preprocessing(**stated)
    if Path(source).is_file():
        if out.exists() and out.samefile(source):
            raise UsageError("--out is the source file, which would be lost: choose another")
        graph, spec = _from_onnx(Path(source), given)
        source = Path(source).name
    elif source.startswith("timm/"):
        if given.mean or given.std or given.framing or given.size or given.bgr:
            raise UsageError(
                "a timm model states its own preprocessing: leave out --mean, --std, --framing, --size and --bgr"
            )
        from cnnserve_training.importing.timm_models import input_of, labels_of, load_timm

        network = load_timm(source)
        spec, names = input_of(network), names or labels_of(network)
        graph = to_onnx(network, spec.shape)
    else:
        raise UsageError(f"{source} is neither a file nor timm/NAME")
    if names is None:
        note("no --labels were given, so classes are named by their numbers")
        names = [str(index) for index in range(graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value)]
    card = first_card(graph, f"Imported from {source}.", names, spec, Provenance(source=source), layers=[])
    as_served(graph, card)
    write_model(graph, card, _int8_twin(graph, card, calibrate) if calibrate else None, out)
    print(out)


def _read_labels(path: Path) -> list[str]:
    text = read_text(path).strip()
    try:
        listed = json.loads(text) if path.suffix.lower() == ".json" else text.split("\n")
        labels = [
            str(each).strip()
            for each in (listed if isinstance(listed, list) else [listed[str(n)] for n in range(len(listed))])
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} must be a JSON list of labels, or an object from class numbers to labels") from error
    if not any(labels):
        raise UsageError(f"{path} holds no labels")
    return [label for label in labels if label]


def _from_onnx(path: Path, given: Preprocessing) -> tuple[onnx.ModelProto, InputSpec]:
    foreign = read_foreign(path, given.size, given.channels_last)
    if given.bgr and foreign.shape[0] != 3:
        raise UsageError("--bgr needs a model with three channels")
    spec = _input_of(foreign, given)
    return standardised(foreign, given.bgr), spec


def _input_of(foreign: Foreign, given: Preprocessing) -> InputSpec:
    channels, *sizes = foreign.shape
    image = len(sizes) == 2
    mean, std = given.mean, given.std
    if image and foreign.element_type == onnx.TensorProto.UINT8:  # such a graph can only take the pixels themselves
        mean, std = mean or [0], std or [1 / 255]
    wanted = {"--mean": mean, "--std": std, "--framing": given.framing or not image}
    if mean is None or std is None or not all(wanted.values()):
        example = (
            "For ImageNet's usual: --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --framing crop "
            "--crop-share 0.875. For pixels of 0..1, resized whole: --mean 0 --std 1 --framing stretch"
        )
        missing = ", ".join(name for name, value in wanted.items() if not value)
        raise UsageError(
            f"an ONNX file does not say how its inputs were prepared, and a guess could be wrong: give {missing}. "
            + (example if image else "For samples as they are: --mean 0 --std 1")
        )
    order = slice(None, None, -1 if given.bgr else 1)
    fields: dict[str, object] = {"channels": channels}
    fields |= {
        name: (values * channels if len(values) == 1 else values)[order]
        for name, values in (("mean", mean), ("std", std))
    }
    if image:
        fields |= {"kind": "image", "height": sizes[0], "width": sizes[1], "framing": given.framing, "background": 255}
        fields |= {"crop_share": given.crop_share, "interpolation": given.interpolation}
    else:
        fields |= {"kind": "signal", "length": sizes[0], "hop": sizes[0], "sample_rate": given.sample_rate}
        fields |= {"standardise_each_window": False}
    try:
        return TypeAdapter(InputSpec).validate_python(fields)
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error


def _int8_twin(graph: onnx.ModelProto, card: Card, folder: Path) -> Twin | None:
    """Half of the files give the ranges, and the other half check the result."""
    files = list(map(Path, files_under([folder])))
    files = files[:: 1 + len(files) // _MOST_CALIBRATION_FILES]
    examples = make_examples(card.input, Part(files, card.labels[:1] * len(files)), card.labels, DEFAULT_OPTIONS)
    if len(owners := np.unique(examples.owners)) < _LEAST_CALIBRATION_FILES:
        raise UsageError(f"--calibrate needs at least {_LEAST_CALIBRATION_FILES} usable files, and better 100")
    checks = np.isin(examples.owners, owners[1::2])
    return try_int8(graph, card, examples.where(~checks).raw, examples.where(checks), labelled=False)
