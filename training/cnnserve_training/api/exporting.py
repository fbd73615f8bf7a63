"""Writing a model that was trained elsewhere as a file with a card."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from cnnserve.classifier import Classifier
from cnnserve.errors import UsageError
from cnnserve.inputs.options import DEFAULT_OPTIONS
from cnnserve.inputs.unpacking import files_under
from cnnserve_training.api.calls import api_call, model_path
from cnnserve_training.api.keywords import PreprocessingKeywords
from cnnserve_training.api.replacing import replaced_by
from cnnserve_training.api.results import Exported
from cnnserve_training.data.dataset import Part
from cnnserve_training.data.examples import make_examples
from cnnserve_training.data.in_memory import read_inputs
from cnnserve_training.data.split import Split
from cnnserve_training.exporting.background import choose_background
from cnnserve_training.exporting.model_file import Model, as_served
from cnnserve_training.exporting.publish import finish, write_models
from cnnserve_training.importing.labels import Labels, read_labels
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.importing.sources import imported
from cnnserve_training.options import checked, option, refuse_unknown

if TYPE_CHECKING:
    from torch import nn

_LEAST_TYPICAL_INPUTS, _MOST_TYPICAL_INPUTS = 8, 1000


def export(
    model: nn.Module | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    labels: Labels | None = None,
    background: str | None = None,
    multi_label: bool | None = None,
    calibrate: Any = None,
    overwrite: bool = False,
    verbose: bool = False,
    **options: Unpack[PreprocessingKeywords],
) -> Exported:
    """Writes a torch module, an ONNX classifier or a Hugging Face model as a model file. A module is left as it is.

    The options say how its inputs were prepared in training. `calibrate` is a folder, an array or a list of typical
    inputs, from which to make an int8 file. Without `overwrite`, only a model with the same labels and input is
    replaced.
    """
    with api_call(verbose) as notes:
        refuse_unknown(options, Preprocessing)
        stated, path = checked(Preprocessing, options), model_path(out)
        if isinstance(model, str | os.PathLike) and path.exists() and Path(model).exists() and path.samefile(model):
            raise UsageError(f"{option('out')} is the source file, which would be lost: choose another")
        if isinstance(calibrate, str | os.PathLike) and not Path(calibrate).is_dir():
            raise UsageError(f"{option('calibrate')} needs a folder of typical inputs, and {calibrate} is not one")
        replaced = replaced_by(path, overwrite)

        graph, card = imported(model, None if labels is None else read_labels(labels), stated, multi_label)
        card = card.model_copy(
            update={"background": choose_background(background, card.labels, card.input, card.multi_label)}
        )
        replaced.require_labels(card.labels)
        replaced.require_input(card.input)
        classifier = as_served(graph, card)  # what a server would refuse is never written
        models = [Model(graph, card)]
        if calibrate is not None:
            models = finish(graph, card, _typical_examples(classifier, calibrate), labelled=False)
        int8_path = write_models(models, path)
        replaced.note_lost_int8(int8_path)
        return Exported(path, int8_path, notes.left_out, notes.messages)


def _typical_examples(classifier: Classifier, typical: object) -> Split:
    """Half of the inputs are learned from, and the other half check the result. Their labels mean nothing."""
    card = classifier.card
    if isinstance(typical, str | os.PathLike):
        typical = list(files_under([Path(typical)]))
    _, items = read_inputs(typical, "calibrate", classifier.kind.medium)
    step = 1 + len(items) // _MOST_TYPICAL_INPUTS
    items, name = items[::step], f"calibrate[::{step}]" if step > 1 else "calibrate"
    unlabelled = Part(items, labels=card.labels[:1] * len(items), argument=name)
    examples = make_examples(card.input, unlabelled, card.labels, DEFAULT_OPTIONS)
    usable = np.unique(examples.owners)
    if len(usable) < _LEAST_TYPICAL_INPUTS:
        raise UsageError(f"{option('calibrate')} needs at least {_LEAST_TYPICAL_INPUTS} usable inputs, and better 100")
    checks = np.isin(examples.owners, np.random.default_rng(0).permutation(usable)[1::2])
    return Split(examples.where(~checks), examples.where(checks), None)
