"""Measuring a model on labelled data."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import onnx

from cnnserve.card import Card
from cnnserve.classifier import Classifier, load
from cnnserve.engine.network import Network
from cnnserve.errors import UsageError
from cnnserve.settings import Precision
from cnnserve_training.api.calls import api_call, writable_path
from cnnserve_training.api.keywords import EvaluateKeywords
from cnnserve_training.api.results import Evaluation, evaluation_of
from cnnserve_training.data.dataset import DataOptions, Part, Role, class_indices
from cnnserve_training.data.examples import make_examples
from cnnserve_training.data.given import Data, open_data
from cnnserve_training.data.split import refuse_unused_rate
from cnnserve_training.exporting.model_file import as_served
from cnnserve_training.foreign import measure_foreign
from cnnserve_training.importing.labels import Labels, read_labels
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.importing.sources import imported, is_module
from cnnserve_training.measurement import measure
from cnnserve_training.notes import note
from cnnserve_training.options import checked, option, refuse_given, refuse_unknown
from cnnserve_training.report.page import first_filters, write_report

if TYPE_CHECKING:
    from torch import nn

_PREFERRED: tuple[Role, ...] = ("test", "validation", "train")


def evaluate(
    model: "str | os.PathLike[str] | Classifier | nn.Module",
    data: Data,
    *,
    foreign: Any = None,
    precision: Precision | None = None,
    labels: Labels | None = None,
    report: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    **options: Unpack[EvaluateKeywords],
) -> Evaluation:
    """Measures a model file, a bundled model, a Classifier or a torch module, with the answers that `predict` gives.

    `data` is a path, whose test part is used if it has one, or a pair (x, y). A module needs the options that `export`
    would need, and is left as it is. `foreign` is a folder, or inputs, that the model should call unfamiliar.
    """
    with api_call(verbose) as notes:
        refuse_unknown(options, DataOptions, Preprocessing)
        if data is None:
            raise UsageError(f"say what to measure on with {option('data')}")
        reading = checked(DataOptions, options)
        report_path = None if report is None else writable_path("report", report)
        classifier = _classifier_of(model, precision, labels, checked(Preprocessing, options))
        card, medium = classifier.card, classifier.kind.medium

        dataset = open_data(data, reading, named=card.provenance.dataset, kind=medium)
        if dataset.kind != medium:
            raise UsageError(f"the model takes {card.input.kind} input, but the data holds {dataset.kind}s")
        role = next(role for role in _PREFERRED if role in dataset.parts)
        split = role if len(dataset.parts) > 1 else "given"
        _refuse_idle_options(card, dataset.parts[role], reading)
        if dataset.advice:
            try:
                class_indices(dataset.parts[role].labels, card.labels)
            except UsageError as error:
                raise UsageError(f"{error}; {dataset.advice}") from error
        caught = None if foreign is None else measure_foreign(classifier, foreign, reading)
        examples = make_examples(card.input, dataset.parts[role], card.labels, reading.for_inputs())
        measurements = [measure(classifier, examples)]

        if report_path:
            network = classifier.network
            if network.file is not network.float32_file:  # the report sets int8 against float32
                measurements.insert(0, measure(Classifier(Network(network.float32_file, network.placement)), examples))
            name = Path(model).stem if isinstance(model, str | os.PathLike) else card.provenance.source
            filters = first_filters(onnx.load_from_string(network.float32_file.content))
            write_report(report_path, name, dataset, split, measurements, [], filters, caught)
            note(f"report: {report_path}")
        return evaluation_of(split, measurements, dataset.parts[role], notes.left_out, caught)


def _refuse_idle_options(card: Card, part: Part, reading: DataOptions) -> None:
    refuse_unused_rate(card.input, reading)
    if isinstance(part.items[0], Path):  # in a table of series, groups tell the recordings apart
        refuse_given("groups only shape the split of a training run", group_column=reading.group_column)


def _classifier_of(
    model: object, precision: Precision | None, labels: Labels | None, stated: Preprocessing
) -> Classifier:
    if is_module(model):
        refuse_given("a module is measured in float32", precision=precision)
        return as_served(*imported(model, None if labels is None else read_labels(labels), stated))
    refuse_given(
        "the model's card states its labels and preprocessing",
        labels=labels,
        **stated.model_dump(exclude={"sample_rate"}),
    )
    if isinstance(model, Classifier):
        refuse_given("a Classifier's precision was chosen when it was loaded", precision=precision)
        return model
    if isinstance(model, str | os.PathLike):
        return load(model, precision=precision or "auto")
    raise UsageError(f"a model is a path, a name, a Classifier or a torch.nn.Module, not a {type(model).__name__}")
