"""`cnnserve train`: data, recipe, training, export and report."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from cnnserve.card import Provenance
from cnnserve.cpus import usable_cpus
from cnnserve.errors import UsageError
from cnnserve.inputs.kinds import kind_of
from cnnserve.inputs.options import Options
from cnnserve_training.auto import choose_recipe
from cnnserve_training.checkpoint import Checkpoint
from cnnserve_training.data.dataset import DataOptions, Dataset
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.examples import Examples, make_examples
from cnnserve_training.data.split import held_out
from cnnserve_training.export.graph import to_onnx
from cnnserve_training.export.model_file import first_card, require_writable
from cnnserve_training.export.publish import publish
from cnnserve_training.hardware import Hardware, training_hardware
from cnnserve_training.loop import DivergedError, fit
from cnnserve_training.network.builder import build_network, initialise
from cnnserve_training.network.summary import summarise
from cnnserve_training.notes import note
from cnnserve_training.recipe import Recipe, load_recipe
from cnnserve_training.report.page import first_filters, write_report
from cnnserve_training.report.summary import summary_table


def train(
    recipe: str,
    data: Path | None,
    out: Path | None,
    epochs: int | None,
    seed: int,
    pretrained: str | None,
    report: Path | None,
    **data_options: Any,
) -> None:
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    options = DataOptions(**data_options)
    written = None if recipe == "auto" else load_recipe(recipe).lasting(epochs)
    if written and pretrained:
        raise UsageError("a backbone brings its own layers and input: use `train auto --pretrained ...`")
    if written:
        summarise(written, written.classes)  # a wrong layer is reported before any download
    dataset = open_dataset(data, written.data if written else None, options)
    out = out or Path(f"{Path(recipe).stem if written else dataset.name}.onnx")
    require_writable(out)
    if "train" not in dataset.parts or len(classes := dataset.class_names()) < 2:
        raise UsageError("training needs a train part with at least two classes")
    plan = written or choose_recipe(dataset, options, pretrained, epochs)
    layers = summarise(plan, len(classes))
    learning, validation, test = _examples(plan, dataset, options, seed)
    checkpoint = Checkpoint(out.with_suffix(".checkpoint"), _run_digest(plan, seed, learning))

    with training_hardware() as hardware:
        note(f"training on {len(learning):,} examples, validating on {len(validation):,} ({hardware})")
        torch.manual_seed(seed)
        network = _network(plan, len(classes), learning, hardware, resuming=checkpoint.path.exists())
        try:
            history = fit(network, plan, learning, validation, hardware, seed, checkpoint)
        except DivergedError:
            checkpoint.path.unlink(missing_ok=True)  # resuming would only diverge again
            raise
        except KeyboardInterrupt:
            note("stopped: the same command resumes from the last whole epoch")
            raise
    if hardware.rank:
        return

    graph = to_onnx(network, plan.input.shape, kind_of(plan.input).normalize(validation.raw[:8]))
    recorded = plan.model_dump(mode="json", exclude={"description"}, exclude_defaults=True)
    provenance = Provenance(
        source=Path(recipe).name, dataset=dataset.name, credit=dataset.credit, seed=seed, recipe=recorded
    )
    on_own_data = written and written.data and not dataset.name.startswith(written.data)
    description = (
        f"{Path(recipe).stem} trained on {dataset.name}." if on_own_data or not plan.description else plan.description
    )
    card = first_card(graph, description, classes, plan.input, provenance, layers)
    published = publish(graph, card, learning, validation, test, out)
    checkpoint.path.unlink()
    report = report or out.with_suffix(".html")
    write_report(report, out.stem, dataset, published.split, published.measurements, history, first_filters(graph))
    print(summary_table(published.split, published.measurements), f"\nmodel: {out}\nreport: {report}", sep="\n")


def _examples(
    recipe: Recipe, dataset: Dataset, options: DataOptions, seed: int
) -> tuple[Examples, Examples, Examples | None]:
    if dataset.kind != kind_of(recipe.input).medium:
        raise UsageError(f"the recipe takes {recipe.input.kind} input, but the data holds {dataset.kind}s")
    reading = Options(column=options.column, sample_rate=options.sample_rate)
    parts = {
        role: make_examples(recipe.input, part, dataset.class_names(), reading) for role, part in dataset.parts.items()
    }
    whole = parts["train"]
    if "validation" in parts:
        return whole, parts["validation"], parts.get("test")
    held = held_out(whole.targets, whole.groups, recipe.training.validation_share, seed)
    if not held.any():
        raise UsageError(
            "no data can be held out for validation: a class needs at least two files, recordings or groups"
        )
    return whole.where(~held), whole.where(held), parts.get("test")


def _network(recipe: Recipe, classes: int, learning: Examples, hardware: Hardware, resuming: bool) -> nn.Module:
    if not recipe.pretrained:
        network = build_network(recipe.layers, recipe.input.shape, classes, recipe.members)
        initialise(network, recipe.training.init)
        return network
    from cnnserve_training.fine_tuning import fit_head
    from cnnserve_training.importing.timm_models import FineTuned, load_timm

    tuned = FineTuned(load_timm(recipe.pretrained), classes)
    if not resuming:
        fit_head(tuned, recipe, learning, hardware.device)
    return tuned


def _run_digest(recipe: Recipe, seed: int, learning: Examples) -> str:
    # Without defaults, so that a later release's new options leave old checkpoints valid.
    digest = hashlib.sha256(f"{recipe.model_dump_json(exclude={'description'}, exclude_defaults=True)} {seed}".encode())
    digest.update(learning.targets.tobytes())
    digest.update(np.ascontiguousarray(learning.raw[:: 1 + len(learning) // 64]).tobytes())
    return digest.hexdigest()[:16]
