"""Calibrates and measures a graph through the serving code, then writes it, with its int8 twin if it earns one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import onnx

from cnnserve.card import Card
from cnnserve.engine.loading import int8_path
from cnnserve.files import write_atomically
from cnnserve_training.data.split import Split
from cnnserve_training.exporting.calibration import baseline_of, calibrate
from cnnserve_training.exporting.model_file import as_served, with_card
from cnnserve_training.exporting.quantise import Twin, try_int8
from cnnserve_training.measurement import Measurement, measure


@dataclass(frozen=True)
class Published:
    card: Card
    int8_path: Path | None
    split: Literal["test", "validation"]
    measurements: list[Measurement]  # float32, then int8 if there is one


def publish(graph: onnx.ModelProto, card: Card, examples: Split, out: Path) -> Published:
    """Every choice is made on validation data. Test data is only reported on."""
    scores = as_served(graph, card).run(examples.validation.rows)
    calibration = calibrate(scores, examples.validation.targets)
    card = card.model_copy(update={"calibration": calibration, "baseline": baseline_of(scores, calibration)})
    twin = try_int8(graph, card, examples.train.rows, examples.validation, labelled=True)

    split: Literal["test", "validation"] = "test" if examples.test else "validation"
    reported = examples.test or examples.validation
    measurements = [measure(as_served(graph, card), reported)]
    card = card.model_copy(update={"quality": measurements[0].quality(split)})
    if twin:
        measurements.append(measure(as_served(twin.graph, twin.card), reported))
        twin = Twin(twin.graph, twin.card.model_copy(update={"quality": measurements[1].quality(split)}))
    return Published(card, write_model(graph, card, twin, out), split, measurements)


def write_model(graph: onnx.ModelProto, card: Card, twin: Twin | None, out: Path) -> Path | None:
    """Returns the twin's path. That goes first: a watching server ignores it until its float32 file arrives."""
    if twin:
        write_atomically(int8_path(out), with_card(twin.graph, twin.card))
    write_atomically(out, with_card(graph, card))
    if twin:
        return int8_path(out)
    int8_path(out).unlink(missing_ok=True)
    return None
