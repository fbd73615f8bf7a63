"""Measuring a model on labelled data."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import onnx

from cnnserve.classifier import Classifier
from cnnserve.engine.network import Network
from cnnserve.errors import UsageError
from cnnserve.settings import Precision
from cnnserve_training.api.calls import api_call, writable_path
from cnnserve_training.api.keywords import EvaluateKeywords
from cnnserve_training.api.labelled import classifier_of, data_for, examples_for, first_part, refuse_idle_groups
from cnnserve_training.api.results import Evaluation, evaluation_of
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.given import Data
from cnnserve_training.exporting.model_file import as_served
from cnnserve_training.foreign import measure_foreign
from cnnserve_training.importing.labels import Labels, read_labels
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.importing.sources import imported, is_module
from cnnserve_training.measurement import measure
from cnnserve_training.notes import note
from cnnserve_training.options import checked, option, refuse_given, refuse_unknown
from cnnserve_training.report.page import first_filters, write_report
from cnnserve_training.report.predictions import write_predictions

if TYPE_CHECKING:
    from torch import nn


def evaluate(
    model: str | os.PathLike[str] | Classifier | nn.Module,
    data: Data,
    *,
    foreign: Any = None,
    precision: Precision | None = None,
    labels: Labels | None = None,
    report: str | os.PathLike[str] | None = None,
    predictions: str | os.PathLike[str] | None = None,
    verbose: bool = False,
    **options: Unpack[EvaluateKeywords],
) -> Evaluation:
    """Measures a model file, a bundled model, a Classifier or a torch module, with the answers that `predict` gives.

    `data` is a path, whose test part is used if it has one, or a pair (x, y). A module needs the options that `export`
    would need, and is left as it is. `foreign` is a folder, or inputs, that the model should call unfamiliar.
    `predictions` is a CSV file to write, with a row for each input.
    """
    with api_call(verbose) as notes:
        refuse_unknown(options, DataOptions, Preprocessing)
        reading = checked(DataOptions, options)
        report_path = None if report is None else writable_path("report", report)
        rows_path = None if predictions is None else _predictions_path(predictions)
        classifier = _classifier_of(model, precision, labels, checked(Preprocessing, options), reading.multi_label)
        card = classifier.card

        dataset = data_for(card, data, reading)
        split, part = first_part(dataset, "test", "validation", "train")
        refuse_idle_groups(part, reading)
        caught = None if foreign is None else measure_foreign(classifier, foreign, reading)
        examples = examples_for(card, dataset, part, reading)
        measurements = [measure(classifier, examples)]

        if rows_path:
            write_predictions(rows_path, measurements[0], part, notes.left_out)
        if report_path:
            network = classifier.network
            if network.file is not network.float32_file:  # the report sets int8 against float32
                measurements.insert(0, measure(Classifier(Network(network.float32_file, network.placement)), examples))
            name = Path(model).stem if isinstance(model, str | os.PathLike) else card.provenance.source
            filters = first_filters(onnx.load_from_string(network.float32_file.content))
            write_report(report_path, name, dataset, part, split, measurements, [], filters, caught)
            note(f"report: {report_path}")
        return evaluation_of(split, measurements, part, notes.left_out, caught)


def _predictions_path(given: object) -> Path:
    """A table of labels is also a CSV file, and must not be lost to a slip."""
    path = writable_path("predictions", given)
    if path.suffix.lower() != ".csv":
        raise UsageError(f"{option('predictions')} must be a file named NAME.csv, not {path}")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if not file.readline().startswith(b"input,truth,predicted,"):
                raise UsageError(f"{path} exists, and holds something else: choose another {option('predictions')}")
    return path


def _classifier_of(
    model: object, precision: Precision | None, labels: Labels | None, stated: Preprocessing, multi_label: bool | None
) -> Classifier:
    if is_module(model):
        refuse_given("a module is measured in float32", precision=precision)
        return as_served(*imported(model, None if labels is None else read_labels(labels), stated, multi_label))
    refuse_given(
        "the model's card states its labels and preprocessing",
        labels=labels,
        **stated.model_dump(exclude={"sample_rate"}),
    )
    return classifier_of(model, precision)
