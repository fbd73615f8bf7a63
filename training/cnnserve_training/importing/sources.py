"""Each kind of model from elsewhere as a standard graph with its first card."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

import onnx

from cnnserve.card import Card, InputSpec, Provenance
from cnnserve.errors import UsageError
from cnnserve_training.exporting.model_file import first_card
from cnnserve_training.importing.foreign_graph import ForeignGraph, read_foreign
from cnnserve_training.importing.preprocessing import Preprocessing, input_spec
from cnnserve_training.importing.standard_form import in_standard_form
from cnnserve_training.notes import note
from cnnserve_training.options import option, refuse_given

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class _Converted:
    name: str
    graph: onnx.ModelProto
    spec: InputSpec
    labels: list[str] | None = None


def is_module(model: object) -> "TypeGuard[nn.Module]":
    """Without importing torch: whoever has a module has done so."""
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def imported(source: object, labels: list[str] | None, stated: Preprocessing) -> tuple[onnx.ModelProto, Card]:
    if is_module(source):
        converted = _from_module(source, stated)
    elif not isinstance(source, str | os.PathLike):
        raise UsageError(f"a model is a torch.nn.Module, an ONNX file or timm/NAME, not a {type(source).__name__}")
    elif Path(source).is_file():
        converted = _from_onnx(Path(source), stated)
    elif os.fspath(source).startswith("timm/"):
        converted = _from_timm(os.fspath(source), stated)
    else:
        raise UsageError(f"{source} is neither a file nor timm/NAME")
    labels = labels or converted.labels or _class_numbers(converted.graph)
    description, provenance = f"Imported from {converted.name}.", Provenance(source=converted.name)
    return converted.graph, first_card(converted.graph, description, labels, converted.spec, provenance, layers=[])


def _from_onnx(path: Path, stated: Preprocessing) -> _Converted:
    foreign = read_foreign(path, stated)
    takes_plain_pixels = len(foreign.shape) == 3 and foreign.element_type == onnx.TensorProto.UINT8
    if takes_plain_pixels:
        stated = stated.model_copy(update={"mean": stated.mean or [0], "std": stated.std or [1 / 255]})
    spec = input_spec(foreign.shape, stated)
    return _Converted(path.name, in_standard_form(foreign, bool(stated.bgr)), spec)


def _from_timm(name: str, stated: Preprocessing) -> _Converted:
    refuse_given("a timm model states its own preprocessing", **stated.model_dump())
    from cnnserve_training.exporting.graph import to_onnx
    from cnnserve_training.importing.timm_models import input_of, labels_of, load_timm
    from cnnserve_training.torch_state import borrowed_torch

    with borrowed_torch():
        network = load_timm(name)
        spec = input_of(network)
        return _Converted(name, to_onnx(network, spec.shape), spec, labels_of(network))


def _from_module(module: "nn.Module", stated: Preprocessing) -> _Converted:
    from cnnserve_training.exporting.graph import to_onnx
    from cnnserve_training.importing.torch_modules import OwnModule
    from cnnserve_training.torch_state import borrowed_torch

    with borrowed_torch():
        network = OwnModule(module, stated)
        spec = input_spec(network.input_shape(stated), stated)
        traced = ForeignGraph(to_onnx(network, spec.shape), spec.shape)
    return _Converted(network.name, in_standard_form(traced), spec)


def _class_numbers(graph: onnx.ModelProto) -> list[str]:
    note(f"no {option('labels')} were given, so classes are named by their numbers")
    classes = graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    return [str(number) for number in range(classes)]
