"""A copy of a model, calibrated on labelled data, with a decision that meets goals."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import onnx
from pydantic import ValidationError

from cnnserve.answers.scores import Scores
from cnnserve.card import FORMAT_VERSION, Card, Goal, MeasuredOn
from cnnserve.classifier import Classifier
from cnnserve.engine.loading import find_model
from cnnserve.engine.network import Network
from cnnserve.errors import UsageError
from cnnserve.terminal import printable, table
from cnnserve_training.api.calls import api_call, model_path
from cnnserve_training.api.keywords import DataKeywords
from cnnserve_training.api.labelled import classifier_of, data_for, examples_for, first_part, refuse_idle_groups
from cnnserve_training.api.replacing import replaced_by
from cnnserve_training.api.results import Evaluation, Exported, evaluation_of
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.examples import Examples
from cnnserve_training.data.given import Data
from cnnserve_training.exporting.background import stray_share
from cnnserve_training.exporting.calibration import calibrated, with_baseline
from cnnserve_training.exporting.model_file import Model, as_served
from cnnserve_training.exporting.publish import write_models
from cnnserve_training.exporting.rules import goal_text, with_goals
from cnnserve_training.intervals import examples_to_show, interval_of
from cnnserve_training.measurement import Measurement, measure, measure_scores
from cnnserve_training.notes import note
from cnnserve_training.options import checked, option, refuse_unknown
from cnnserve_training.report.summary import percent, span

_MOST_CLASSES_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Calibrated(Exported):
    """`print` says what the rule costs, and how sure it is."""

    card: Card = field(repr=False)  # of the file that is served
    before: Evaluation = field(repr=False)
    after: Evaluation = field(repr=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def calibrate(
    model: str | os.PathLike[str],
    data: Data,
    out: str | os.PathLike[str],
    *,
    recall: Mapping[str, float] | None = None,
    precision: Mapping[str, float] | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    **options: Unpack[DataKeywords],
) -> Calibrated:
    """Writes a copy of a model that meets goals, such as `recall={"crack": 0.99}`, on data that it did not learn from.

    With no goal, or if the model was never measured, its temperature and thresholds are set too.
    """
    with api_call(verbose) as notes:
        refuse_unknown(options, DataOptions)
        reading, path, served = checked(DataOptions, options), model_path(out), classifier_of(model)
        if path.exists() and path.samefile(find_model(os.fspath(model))):
            raise UsageError(f"{option('out')} is the model itself: choose another file")
        goals, replaced = _goals(served.card, recall or {}, precision or {}), replaced_by(path, overwrite)
        replaced.require_labels(served.card.labels)
        replaced.require_input(served.card.input)

        dataset = data_for(served.card, data, reading)
        chosen_on, choosing = first_part(dataset, "validation", "test", "train")
        reported_on, reporting = first_part(dataset, "test", "validation", "train")
        refuse_idle_groups(choosing, reading)
        if chosen_on == "test":
            note("the data has no val part, and the model may have learned the train part: so the test part is used")
        if served.card.rule:
            note(f"its rule for {', '.join(map(goal_text, served.card.rule.goals))} is dropped")
        seen = examples_for(served.card, dataset, choosing, reading)
        unseen = seen if reporting is choosing else examples_for(served.card, dataset, reporting, reading)

        measured_on: MeasuredOn = "validation" if unseen is seen else "test"
        models, network = [], served.network
        for own in [network.float32_file, *([] if network.file is network.float32_file else [network.file])]:
            graph = onnx.load_from_string(own.content)
            card = _decided(Classifier(Network(own, network.placement, network.float32_file)), seen, goals)
            after = measure(as_served(graph, card), unseen)
            models.append(Model(graph, card).updated(quality=after.quality(measured_on)))
        int8_path = write_models(models, path)
        replaced.note_lost_int8(int8_path)

        before = measure(served, unseen)
        old, new = (evaluation_of(reported_on, [each], reporting, notes.left_out) for each in (before, after))
        text = _account(path, before, after, is_independent=unseen is not seen)
        return Calibrated(path, int8_path, notes.left_out, notes.messages, models[-1].card, old, new, text)


def _goals(card: Card, recall: Mapping[str, float], precision: Mapping[str, float]) -> list[Goal]:
    goals = []
    for measure_name, wanted in (("recall", recall), ("precision", precision)):
        for label, least in wanted.items():
            if str(label) not in card.labels:
                raise UsageError(f"{label!r} is not a class: choose from {', '.join(card.labels[:20])}")
            try:
                goals.append(Goal.model_validate({"label": str(label), "measure": measure_name, "least": least}))
            except ValidationError as error:
                raise UsageError(f"the {measure_name} of {label} must be above 0 and at most 1, like 0.99") from error
    return goals


def _decided(classifier: Classifier, examples: Examples, goals: list[Goal]) -> Card:
    """A float32 file and its int8 twin each get their own, so that each meets the goals."""
    found, was = classifier.run(examples.rows), classifier.card
    card = was.model_copy(update={"rule": None, "format_version": FORMAT_VERSION if goals else was.format_version})

    def scores() -> Scores:
        return Scores(card, found.logits, found.blank, found.distances)

    if not (goals and was.baseline) or (was.rule and was.multi_label):
        card = calibrated(scores(), examples.wanted)
        if card.has_segments:
            card = card.model_copy(update={"stray_share": stray_share(scores(), examples.targets)})
    if goals:
        measured = measure_scores(scores(), examples)
        card = with_goals(card, goals, measured.verdicts.probabilities, measured.truth)
    return with_baseline(card, found)


def _account(path: Path, before: Measurement, after: Measurement, is_independent: bool) -> str:
    card = after.card
    pairs = list(zip(card.labels, before.quality().classes, after.quality().classes, strict=True))
    if len(pairs) > _MOST_CLASSES_SHOWN:
        pairs = sorted(pairs, key=lambda each: -abs((each[1].recall or 0) - (each[2].recall or 0)))[
            :_MOST_CLASSES_SHOWN
        ]
    rows: list[tuple[str, ...]] = [("class", "examples", "recall before", "after", "precision before", "after")]
    for label, old, new in pairs:
        rows.append((label, f"{new.count:,}", *map(percent, (old.recall, new.recall, old.precision, new.precision))))
    old_quality, new_quality = before.quality(), after.quality()
    lines = [
        f"accuracy: {old_quality.accuracy:.2%} before, {new_quality.accuracy:.2%} after",
        f"uncertain: {old_quality.uncertain_share:.2%} before, {new_quality.uncertain_share:.2%} after",
        f"calibration error: {old_quality.calibration_error:.4f} before, {new_quality.calibration_error:.4f} after",
        *(_sureness(goal, after) for goal in (card.rule.goals if card.rule else ())),
    ]
    if not is_independent:
        lines.append("These figures are from the data that set it, so new data may do a little worse.")
    return "\n\n".join([table(rows), "\n".join(map(printable, lines)), printable(f"model: {path}")])


def _sureness(goal: Goal, after: Measurement) -> str:
    actual, said, hits = after.counts[after.card.labels.index(goal.label)]
    count = actual if goal.measure == "recall" else said
    interval = interval_of(hits, count)
    text = f"{goal_text(goal)}: {hits:,} of {count:,}, so the true figure is likely {span(interval)}"
    if interval and interval[0] >= goal.least:
        return text
    needed = examples_to_show(goal.least)
    return f"{text}. That does not prove the goal" + (
        f", which takes {needed:,} or more" if needed and needed > count else ""
    )
