"""Each kind of model from elsewhere as a standard graph with its first card."""

import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

import onnx

from cnnserve.card import Card, InputSpec, Provenance
from cnnserve.errors import BadModelError, UsageError
from cnnserve_training.exporting.model_file import as_multi_label, first_card
from cnnserve_training.importing.foreign_graph import ForeignGraph, read_foreign
from cnnserve_training.importing.input_layout import Layout
from cnnserve_training.importing.preprocessing import Preprocessing, input_spec
from cnnserve_training.importing.standard_form import in_standard_form
from cnnserve_training.notes import note
from cnnserve_training.options import option, refuse_given

if TYPE_CHECKING:
    from torch import nn

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = (".onnx", ".pt", ".pth", ".ckpt", ".safetensors", ".keras", ".h5", ".tflite")


@dataclass(frozen=True)
class _Converted:
    name: str
    graph: onnx.ModelProto
    spec: InputSpec
    labels: list[str] | None = None
    multi_label: bool = False


def is_module(model: object) -> TypeGuard[nn.Module]:
    """Without importing torch: whoever has a module has done so."""
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def imported(
    source: object, labels: list[str] | None, stated: Preprocessing, multi_label: bool | None
) -> tuple[onnx.ModelProto, Card]:
    if is_module(source):
        converted = _from_module(source, stated, multi_label)
    elif not isinstance(source, str | os.PathLike):
        raise UsageError(f"a model is a torch.nn.Module, an ONNX file or a hub name, not a {type(source).__name__}")
    elif Path(source).is_file():
        converted = _from_onnx(Path(source), stated, multi_label)
    elif Path(source).is_dir() or _is_hub_name(os.fspath(source)):
        converted = _from_hub(os.fspath(source), stated, multi_label)
    else:
        raise UsageError(f"{source} is neither a file, a folder nor a name like timm/NAME or microsoft/resnet-50")
    labels = labels or _own_labels(converted)
    description, provenance = f"Imported from {converted.name}.", Provenance(source=converted.name)
    if converted.multi_label and multi_label is None:
        note("its outputs are independent, so it is a multi-label model")
    card = first_card(converted.graph, description, labels, converted.spec, provenance, layers=[])
    return converted.graph, as_multi_label(card) if converted.multi_label else card


def _is_hub_name(source: str) -> bool:
    """A mistyped path is not sent to the hub."""
    if source.startswith("timm/"):
        return True
    return bool(_HUB_NAME.fullmatch(source)) and not source.lower().endswith(_FILE_SUFFIXES)


def _from_onnx(path: Path, stated: Preprocessing, multi_label: bool | None) -> _Converted:
    foreign = read_foreign(path, stated)
    takes_plain_pixels = len(foreign.shape) == 3 and foreign.element_type == onnx.TensorProto.UINT8
    if takes_plain_pixels:
        stated = stated.model_copy(update={"mean": stated.mean or [0], "std": stated.std or [1 / 255]})
    if foreign.states_bgr and stated.bgr is None:
        note("its metadata says that it takes blue first")
        stated = stated.model_copy(update={"bgr": True})
    spec = input_spec(foreign.shape, stated)
    graph, is_multi_label = in_standard_form(foreign, multi_label, bool(stated.bgr))
    return _Converted(path.name, graph, spec, foreign.labels, is_multi_label)


def _from_hub(source: str, stated: Preprocessing, multi_label: bool | None) -> _Converted:
    from cnnserve_training.importing.hub import read_config

    refuse_given("a timm or transformers model states its own preprocessing", **stated.model_dump())
    config = read_config(source)
    if multi_label is None and config.get("problem_type") == "multi_label_classification":
        multi_label = True
    if "architecture" in config:
        converted = replace(_from_timm(source), multi_label=bool(multi_label))
    else:
        converted = _from_transformers(source, multi_label)
    return replace(converted, name=Path(source).resolve().name if Path(source).is_dir() else source)


def _from_timm(source: str) -> _Converted:
    from cnnserve_training.exporting.graph import to_onnx
    from cnnserve_training.importing.timm_models import input_of, labels_of, load_timm_from
    from cnnserve_training.torch_state import borrowed_torch

    with borrowed_torch():
        network = load_timm_from(source)
        if not network.num_classes:
            raise BadModelError(f"{source} is a backbone with no classes: fine-tune it with train")
        spec = input_of(network)
        return _Converted(source, to_onnx(network, spec.shape), spec, labels_of(network))


def _from_transformers(source: str, multi_label: bool | None) -> _Converted:
    from cnnserve_training.importing.image_processors import preprocessing_of
    from cnnserve_training.importing.transformers_models import labels_of, load_transformers
    from cnnserve_training.torch_state import borrowed_torch

    with borrowed_torch():
        network, processor = load_transformers(source)
        stated = preprocessing_of(processor)
    return replace(_from_module(network, stated, multi_label), labels=labels_of(network))


def _from_module(module: nn.Module, stated: Preprocessing, multi_label: bool | None) -> _Converted:
    from cnnserve_training.exporting.graph import to_onnx
    from cnnserve_training.importing.torch_modules import OwnModule
    from cnnserve_training.torch_state import borrowed_torch

    with borrowed_torch():
        network = OwnModule(module, stated)
        spec = input_spec(network.input_shape(stated), stated)
        traced = ForeignGraph(to_onnx(network, spec.shape), Layout(spec.shape))
    graph, is_multi_label = in_standard_form(traced, multi_label)
    return _Converted(network.name, graph, spec, multi_label=is_multi_label)


def _own_labels(converted: _Converted) -> list[str]:
    classes = converted.graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    if converted.labels is None:
        note(f"no {option('labels')} were given, so classes are named by their numbers")
        return [str(number) for number in range(classes)]
    if len(converted.labels) != classes:
        raise UsageError(
            f"the model has {classes} classes, but names {len(converted.labels)} itself: give {option('labels')}"
        )
    return converted.labels
