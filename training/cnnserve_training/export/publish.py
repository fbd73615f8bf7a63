"""Calibrates and measures a graph through the serving code, then writes it, with its int8 twin if it earns one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import onnx

from cnnserve.card import Card
from cnnserve.engine.loading import int8_path
from cnnserve.files import write_atomically
from cnnserve_training.data.examples import Examples
from cnnserve_training.export.calibration import baseline_of, calibrate
from cnnserve_training.export.model_file import as_served, with_card
from cnnserve_training.export.quantise import Twin, try_int8
from cnnserve_training.measurement import Measurement, measure


@dataclass(frozen=True)
class Published:
    split: Literal["test", "validation"]
    measurements: list[Measurement]  # float32, then int8 if there is one


def publish(
    graph: onnx.ModelProto, card: Card, train: Examples, validation: Examples, test: Examples | None, out: Path
) -> Published:
    """Every choice is made on `validation`. `test` is only reported on."""
    scores = as_served(graph, card).run(validation.raw)
    calibration = calibrate(scores, validation.targets)
    baseline = baseline_of(scores, calibration)
    card = card.model_copy(update={"calibration": calibration, "baseline": baseline})
    twin = try_int8(graph, card, train.raw, validation, labelled=True)

    split: Literal["test", "validation"] = "test" if test else "validation"
    measurements = [measure(as_served(graph, card), test or validation)]
    card = card.model_copy(update={"quality": measurements[0].quality(split)})
    if twin:
        measurements.append(measure(as_served(twin.graph, twin.card), test or validation))
        twin = Twin(twin.graph, twin.card.model_copy(update={"quality": measurements[1].quality(split)}))
    write_model(graph, card, twin, out)
    return Published(split, measurements)


def write_model(graph: onnx.ModelProto, card: Card, twin: Twin | None, out: Path) -> None:
    """The twin goes first: a watching server ignores it until the float32 file that it belongs to arrives."""
    if twin:
        write_atomically(int8_path(out), with_card(twin.graph, twin.card))
    write_atomically(out, with_card(graph, card))
    if not twin:
        int8_path(out).unlink(missing_ok=True)
