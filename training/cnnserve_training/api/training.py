"""Training: data, recipe, network, model file and report."""

import os
from pathlib import Path
from typing import Annotated, Any, Unpack

import torch
from pydantic import Field
from torch import nn

from cnnserve.card import Strict
from cnnserve.errors import UsageError
from cnnserve.inputs.kinds import kind_of
from cnnserve.settings import Device
from cnnserve_training.api.calls import api_call, model_path, writable_path
from cnnserve_training.api.going_on import classes_after, continued, earlier_model
from cnnserve_training.api.keywords import TrainKeywords
from cnnserve_training.api.labelled import reading_for
from cnnserve_training.api.plan import Plan, plan_of
from cnnserve_training.api.replacing import replaced_by
from cnnserve_training.api.results import Trained
from cnnserve_training.api.writing import Writing
from cnnserve_training.auditing.leaks import without_leaks
from cnnserve_training.auto.choice import choose_recipe
from cnnserve_training.auto.image_survey import survey_images
from cnnserve_training.auto.own_module import ModuleAugment, recipe_for_module
from cnnserve_training.auto.signal_card import learn_input
from cnnserve_training.auto.signal_survey import survey_signals
from cnnserve_training.auto.steering import Steering, steered
from cnnserve_training.auto.trials import Trials
from cnnserve_training.data.dataset import DataOptions, Dataset, Kind
from cnnserve_training.data.given import IN_MEMORY, Data, open_data, with_classes, with_part
from cnnserve_training.data.several_labels import with_labels_settled
from cnnserve_training.data.split import split_examples, with_test_as_served
from cnnserve_training.exporting.background import choose_background
from cnnserve_training.exporting.graph import to_onnx
from cnnserve_training.exporting.model_file import as_served
from cnnserve_training.exporting.publish import publish
from cnnserve_training.fitting.checkpoint import is_format_1
from cnnserve_training.fitting.hardware import training_hardware
from cnnserve_training.fitting.run import checkpoint_for, run_training
from cnnserve_training.importing.labels import Labels, read_labels
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.network.summary import summarise
from cnnserve_training.options import checked, option, refuse_given, refuse_unknown
from cnnserve_training.recipe import Recipe, load_recipe
from cnnserve_training.torch_state import borrowed_torch


class _RunOptions(Strict):
    seed: Annotated[int, Field(ge=0, lt=2**64)] = 0
    pretrained: str | None = None
    device: Device = "auto"


def train(
    recipe: str | os.PathLike[str] | nn.Module,
    data: Data | None = None,
    *,
    groups: Any = None,
    validation: Data | None = None,
    test: Data | None = None,
    labels: Labels | None = None,
    background: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    epochs: int | None = None,
    seed: int = 0,
    pretrained: str | None = None,
    start_from: str | os.PathLike[str] | None = None,
    device: Device = "auto",
    report: str | os.PathLike[str] | bool = True,
    verbose: bool = False,
    **options: Unpack[TrainKeywords],
) -> Trained:
    """Trains a network, calibrates and measures it, and writes it as a model file with its report beside it.

    `recipe` is "auto", a built-in name, a TOML file, or a torch module, which gets the trained weights at the end.
    `data`, `validation` and `test` are each a path or a pair (x, y). Inputs with the same value in `groups` stay on one
    side of the validation split. `labels` gives the classes' order, and their names where y holds numbers.
    `background` is the class of a long signal in which nothing happens. `start_from` is a model to go on from.
    Without `overwrite`, only a model with the same labels and input is replaced.
    """
    run = checked(_RunOptions, {"seed": seed, "pretrained": pretrained, "device": device})
    with api_call(verbose) as notes, borrowed_torch(with_gpus=True), training_hardware(run.device) as hardware:
        refuse_unknown(options, DataOptions, Preprocessing, Steering, ModuleAugment)
        reading, stated = checked(DataOptions, options), checked(Preprocessing, options)
        steering, augment = checked(Steering, {"epochs": epochs, **options}), checked(ModuleAugment, options).augment
        _refuse_misplaced(recipe, run, stated, augment)
        if validation is not None:
            refuse_given("groups only shape the split that `validation` replaces", groups=groups)
        written, earlier = _written_recipe(recipe), None
        if start_from is not None:
            _refuse_for_going_on(recipe, run, steering, stated, labels)
            earlier = earlier_model(start_from)
            reading = reading_for(earlier.card, reading)

        named = written.data if written else None
        kind = kind_of(earlier.card.input).medium if earlier else _kind_taken(written, run, stated)
        dataset = open_data(data, reading, named=named, kind=kind, groups=groups)
        dataset = with_part(with_part(dataset, "validation", validation, reading), "test", test, reading)
        named_labels = earlier.card.labels if earlier else [] if labels is None else read_labels(labels)
        dataset = with_labels_settled(dataset, reading.multi_label, named_labels)
        if named_labels:
            dataset = with_classes(dataset, classes_after(earlier.card, dataset) if earlier else named_labels)
        path = model_path(_default_out(recipe, dataset) if out is None else out)
        replaced = replaced_by(path, overwrite)
        report_path = _report_path(report, path)
        if "train" not in dataset.parts or len(dataset.class_names()) < 2:
            advice = f": {dataset.advice}" if dataset.advice else ""
            raise UsageError(f"training needs a train part with at least two classes{advice}")
        replaced.require_labels(dataset.class_names())
        if not is_format_1(path.with_suffix(".checkpoint")):  # whose run split the data with its copies
            dataset = without_leaks(dataset, reading)
        writing = Writing(path, report_path, replaced, dataset, notes)
        if earlier:
            return writing.done(continued(earlier, dataset, reading, run.seed, background, writing), [], earlier.graph)

        if isinstance(recipe, nn.Module):
            torch.manual_seed(run.seed)  # lazy layers draw their weights on the first trial input
            chosen, module = recipe_for_module(recipe, dataset, reading, stated, steering, augment)
            plan = Plan(chosen, module.name, f"{module.name} trained on {dataset.name}.", [], module)
        elif written:
            plan = plan_of(steered(written, steering, stated), Path(recipe), dataset)
        else:
            chosen = choose_recipe(Trials(dataset, reading, hardware), run.pretrained, steering, stated)
            plan = plan_of(chosen, Path("auto"), dataset)
        chosen, classes = plan.recipe, dataset.class_names()
        stated_background = chosen.background if background is None else background
        background = choose_background(
            stated_background, classes, chosen.input, dataset.multi_label, by_name=recipe == "auto"
        )
        sizes_may_vary = recipe == "auto" and replaced.cards and _size_is_chosen(dataset, reading, chosen)
        learned = learn_input(chosen.input, dataset, reading)
        replaced.require_input(learned.for_reading, resized_from=dataset.name if sizes_may_vary else None)
        split = split_examples(learned.for_reading, dataset, reading, run.seed, chosen)

        checkpoint = checkpoint_for(path, chosen, run.seed, split, classes, plan.module)
        fitted = run_training(chosen, len(classes), split, run.seed, checkpoint, plan.module, hardware)
        if plan.module and isinstance(recipe, nn.Module):
            plan.module.copy_weights_to(recipe)
        if hardware.rank:
            return Trained(path, None, notes.left_out, notes.messages, fitted.history)

        graph = to_onnx(fitted.network, chosen.input.shape, kind_of(chosen.input).normalize(split.validation.rows[:8]))
        card = plan.card_of(graph, dataset, run.seed)
        spec = learned.for_card(lambda: as_served(graph, card), split)
        if spec != learned.for_reading:
            split = with_test_as_served(split, spec, dataset, reading)
        card = card.model_copy(update={"input": spec, "background": background})
        published = publish(graph, card, split, path, fitted.out_of_fold)
        checkpoint.path.unlink(missing_ok=True)  # probes alone write none
        return writing.done(published, fitted.history, graph)


def _refuse_misplaced(recipe: object, run: _RunOptions, stated: Preprocessing, augment: object) -> None:
    if not isinstance(recipe, str | os.PathLike | nn.Module):
        raise UsageError(f'a recipe is "auto", a name, a TOML file or a torch.nn.Module, not a {type(recipe).__name__}')
    if recipe != "auto":
        refuse_given("a backbone brings its own layers and input, and goes with `auto`", pretrained=run.pretrained)
    if not isinstance(recipe, nn.Module):
        of_modules = stated.model_dump(exclude={"sample_rate", "size", "framing"}) | {"augment": augment}
        refuse_given("the recipe sets these, unless it is a module", **of_modules)


def _refuse_for_going_on(
    recipe: object, run: _RunOptions, steering: Steering, stated: Preprocessing, labels: Labels | None
) -> None:
    if recipe != "auto":
        raise UsageError(f"{option('start_from')} brings its own network, and goes with `auto`")
    given = steering.model_dump() | {"pretrained": run.pretrained, "size": stated.size, "framing": stated.framing}
    refuse_given(f"{option('start_from')} keeps the model's input and fits a new last layer", labels=labels, **given)


def _written_recipe(recipe: str | os.PathLike[str] | nn.Module) -> Recipe | None:
    if isinstance(recipe, nn.Module) or recipe == "auto":
        return None
    written = load_recipe(os.fspath(recipe))
    summarise(written, written.classes)  # a wrong layer is reported before any download
    return written


def _kind_taken(written: Recipe | None, run: _RunOptions, stated: Preprocessing) -> Kind | None:
    """Images or signals, where the arguments settle that."""
    if written:
        return kind_of(written.input).medium
    has_two_sides = stated.size is not None and len(stated.size) == 2
    return "image" if run.pretrained or stated.framing or has_two_sides else None


def _size_is_chosen(dataset: Dataset, options: DataOptions, recipe: Recipe) -> bool:
    """Whether the model's size is a choice, and not a fact of the data."""
    part = dataset.parts["train"]
    if part.beats:
        return False
    if dataset.kind == "image":
        return {(height, width) for width, height in survey_images(part).sizes} != {recipe.input.shape[1:]}
    return len(set(survey_signals(part, options).lengths.tolist())) > 1


def _default_out(recipe: str | os.PathLike[str] | nn.Module, dataset: Dataset) -> str:
    if not isinstance(recipe, nn.Module) and recipe != "auto":
        return f"{Path(recipe).stem}.onnx"
    return "model.onnx" if dataset.name == IN_MEMORY else f"{dataset.name}.onnx"


def _report_path(report: object, model: Path) -> Path | None:
    if not report:
        return None
    path = writable_path("report", model.with_suffix(".html") if report is True else report)
    if path.resolve() == model.resolve():
        raise UsageError(f"{option('report')} is the model's own file: choose another")
    return path
