"""`cnnserve evaluate`."""

import json
from pathlib import Path
from typing import Any

import onnx

from cnnserve.classifier import load
from cnnserve.errors import UsageError
from cnnserve.inputs.options import Options
from cnnserve.settings import Precision
from cnnserve_training.data.dataset import DataOptions, Role
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.examples import make_examples
from cnnserve_training.measurement import measure
from cnnserve_training.notes import note
from cnnserve_training.report.page import first_filters, write_report
from cnnserve_training.report.summary import summary_table

_PREFERRED: tuple[Role, ...] = ("test", "validation", "train")


def evaluate(
    model: str, data: Path, as_json: bool, report: Path | None, precision: Precision, **data_options: Any
) -> None:
    options = DataOptions(**data_options)
    served = load(model, precision=precision)
    card = served.card
    dataset = open_dataset(data, card.provenance.dataset, options)
    if dataset.kind != served.kind.medium:
        raise UsageError(f"the model takes {card.input.kind} input, but the data holds {dataset.kind}s")
    role = next(role for role in _PREFERRED if role in dataset.parts)
    part = role if len(dataset.parts) > 1 else "given"
    reading = Options(column=options.column, sample_rate=options.sample_rate)
    examples = make_examples(card.input, dataset.parts[role], card.labels, reading)
    measurements = [measure(served, examples)]

    if report := report or (None if as_json else Path(f"{Path(model).stem}-evaluation.html")):
        if served.precision == "int8":
            measurements.insert(0, measure(load(model, precision="float32"), examples))
        filters = first_filters(onnx.load_from_string(served.network.float32_file.content))
        write_report(report, Path(model).stem, dataset, part, measurements, [], filters)
        note(f"report: {report}")
    if as_json:
        found = measurements[-1].quality("test").model_dump()
        found.update(split=part, precision=served.precision)
        found["classes"] = [{"label": label} | each for label, each in zip(card.labels, found["classes"], strict=True)]
        print(json.dumps(found))
    else:
        print(summary_table(part, measurements))
