"""Calibrates and measures a graph through the serving code, then writes it, with its int8 twin if it earns one."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from cnnserve.answers.scores import Scores
from cnnserve.arrays import Floats
from cnnserve.card import Card, MeasuredOn
from cnnserve.engine.loading import int8_path
from cnnserve.files import write_atomically
from cnnserve_training.continuing.memory import remember
from cnnserve_training.data.split import Split
from cnnserve_training.exporting.background import stray_share
from cnnserve_training.exporting.calibration import calibrated
from cnnserve_training.exporting.model_file import Model, as_served, with_card
from cnnserve_training.exporting.quantise import try_int8
from cnnserve_training.measurement import Measurement, measure, measure_scores
from cnnserve_training.unfamiliarity.detector import with_detector


@dataclass(frozen=True)
class Published:
    card: Card  # of the file that is served
    int8_path: Path | None
    split: MeasuredOn
    measurements: list[Measurement]  # float32, then int8 if there is one


def publish(
    graph: onnx.ModelProto, card: Card, examples: Split, out: Path, out_of_fold: Floats | None = None
) -> Published:
    """Every choice is made on validation data. Test data is reported on, and can only veto the int8 file.

    In cross-validation the graph has learned from all of that data, so the logits `out_of_fold` stand in for its own.
    """
    stand_ins = out_of_fold if examples.is_cross_validated else None
    scores = as_served(graph, card).run(examples.validation.rows) if stand_ins is None else Scores(card, stand_ins)
    card = calibrated(scores, examples.validation.wanted)
    card = card.model_copy(update={"stray_share": stray_share(scores, examples.validation.targets)})
    remember(graph, card, examples.train)
    return measured_and_written(finish(graph, card, examples, labelled=True), examples, out, stand_ins)


def measured_and_written(models: list[Model], examples: Split, out: Path, stand_ins: Floats | None = None) -> Published:
    split: MeasuredOn = "test" if examples.test else "validation" if stand_ins is None else "cross-validation"
    if stand_ins is not None and not examples.test:
        measurements = [measure_scores(Scores(models[-1].card, stand_ins), examples.validation)]
        models = [model.updated(quality=measurements[0].quality(split)) for model in models]
    else:
        measurements = [measure(as_served(*model), examples.test or examples.validation) for model in models]
        models = [model.updated(quality=own.quality(split)) for model, own in zip(models, measurements, strict=True)]
    return Published(models[-1].card, write_models(models, out), split, measurements)


def finish(graph: onnx.ModelProto, card: Card, examples: Split, labelled: bool) -> list[Model]:
    """The steps that need typical inputs. Returns the float32 model, then its int8 twin if it earns one."""
    twin = try_int8(graph, card, examples, labelled)
    models = [Model(graph, card), *([twin] if twin else [])]
    unseen = None if examples.is_cross_validated else examples.validation
    original, *twins = (with_detector(model, examples.train, unseen) for model in models)
    return [original, *(each.updated(quantised_from=original.card.weights_id) for each in twins)]


def write_models(models: list[Model], out: Path) -> Path | None:
    """Returns the twin's path. That goes first: a watching server ignores it until its float32 file arrives."""
    original, *twins = models
    for twin in twins:
        write_atomically(int8_path(out), with_card(*twin))
    write_atomically(out, with_card(*original))
    if twins:
        return int8_path(out)
    int8_path(out).unlink(missing_ok=True)
    return None
