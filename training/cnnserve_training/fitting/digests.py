"""Digests of all that decides a run, by which a checkpoint is known to belong to it."""

import hashlib
import json
from typing import Any

import numpy as np
from torch import nn

from cnnserve_training.data.examples import Examples
from cnnserve_training.data.split import Split
from cnnserve_training.recipe import Recipe

_BYTES_AT_ONCE = 2**24
_FORMAT_1_INPUT = {
    *("kind", "channels", "mean", "std", "height", "width", "framing", "crop_share", "interpolation", "background"),
    *("length", "hop", "sample_rate", "standardise_each_window", "before", "after", "min_seconds"),
}


def run_digest(recipe: Recipe, seed: int, split: Split, classes: list[str], module: nn.Module | None) -> str:
    """Of every row that the loop sees."""
    digest = hashlib.sha256(_settings(recipe, seed) + json.dumps(classes).encode() + _form_of(module))
    for examples in (split.train, split.validation):
        digest.update(examples.targets.tobytes())
        rows_at_once = 1 + _BYTES_AT_ONCE // examples.rows[:1].nbytes
        for start in range(0, len(examples), rows_at_once):
            digest.update(np.ascontiguousarray(examples.rows[start : start + rows_at_once]).data)
    return digest.hexdigest()[:16]


def format_1_digest(recipe: Recipe, seed: int, train: Examples, module: nn.Module | None) -> str:
    """Of the targets and 64 rows, and of those fields of the input that existed then."""
    digest = hashlib.sha256(_settings(recipe, seed, input=set(type(recipe.input).model_fields) - _FORMAT_1_INPUT))
    digest.update(train.targets.tobytes())
    digest.update(np.ascontiguousarray(train.rows[:: 1 + len(train) // 64]).tobytes())
    digest.update(_form_of(module))
    return digest.hexdigest()[:16]


def _settings(recipe: Recipe, seed: int, **excluded: Any) -> bytes:
    # Without defaults, so that a later release's new options leave old checkpoints valid.
    return f"{recipe.model_dump_json(exclude={'description': True, **excluded}, exclude_defaults=True)} {seed}".encode()


def _form_of(module: nn.Module | None) -> bytes:
    """Not its weights: a script that starts again draws other first weights."""
    if module is None:
        return b""
    layers = [type(each).__name__ for each in module.modules()]
    weights = [(name, tuple(each.shape), each.requires_grad) for name, each in module.named_parameters()]
    return repr((layers, weights)).encode()
