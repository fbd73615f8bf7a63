"""`train auto`: a recipe chosen from a look at the training data. The test part plays no part in it."""

import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from cnnserve.errors import CnnserveError, UsageError
from cnnserve.inputs.image.colour import on_background
from cnnserve.inputs.image.decoding import load_image
from cnnserve.inputs.signal.channels import Signal, finite_floats
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.sources import Picture, Source
from cnnserve_training.data.dataset import DataOptions, Dataset, Part
from cnnserve_training.data.examples import LIMITS
from cnnserve_training.network.summary import summarise
from cnnserve_training.notes import note
from cnnserve_training.recipe import Recipe, load_recipe, parse_recipe

T = TypeVar("T")
Fields = dict[str, Any]

_SAMPLED = 200
_PHOTO_SIDE, _LONGEST_WINDOW = 64, 16_384
_BUDGET = 6e11  # multiply-adds of forward passes: a minute or two on two cores
_LEAST_EPOCHS, _MOST_STEPS, _MOST_MEMBERS = 8, 2500, 4
_MUON = {"optimizer": "muon", "learning_rate": 0.003, "momentum": 0.8, "weight_decay": 0.05, "label_smoothing": 0.1}


def choose_recipe(dataset: Dataset, options: DataOptions, pretrained: str | None, epochs: int | None) -> Recipe:
    part = dataset.parts["train"]
    if pretrained and dataset.kind != "image":
        raise UsageError("--pretrained takes images, but the data holds signals")
    if part.beats:
        note("chose the `ecg` recipe, as the data is ECG records with beat annotations")
        return load_recipe("ecg").lasting(epochs)
    counts = Counter(part.labels)
    if pretrained:
        fields, rows = _fine_tuning(pretrained, part), len(part.items)
    else:
        fields, rows = _images(part) if dataset.kind == "image" else _signals(part, options)
    lopsided = max(counts.values()) > 3 * min(counts.values())
    batch = int(np.clip(2 ** round(math.log2(math.sqrt(rows))), 16, 128))
    shared = {"epochs": 1, "batch_size": batch, "balance": 0.3 if lopsided else 0, "validation_share": 0.1}
    fields["training"] = shared | fields["training"]
    if not pretrained:
        cost = sum(layer.multiply_adds for layer in summarise(parse_recipe(fields), len(counts))) + 1e6
        steps = max(1, rows // batch)
        fields["training"]["epochs"] = max(_LEAST_EPOCHS, round(min(_BUDGET / cost / rows, _MOST_STEPS / steps, 200)))
        # What a small data set leaves of the budget goes to an ensemble, which steadies the result.
        fields["members"] = int(np.clip(_BUDGET / (cost * rows * fields["training"]["epochs"]), 1, _MOST_MEMBERS))
    recipe = parse_recipe(fields).lasting(epochs)
    _say(recipe, counts)
    return recipe


def _say(recipe: Recipe, counts: Counter[str]) -> None:
    def listed(fields: Fields) -> str:
        return ", ".join(f"{name} {value}" for name, value in fields.items() if value is not None)

    layers = summarise(recipe, len(counts))
    network = f"{recipe.members} x {len(layers)} layers, {sum(layer.parameters for layer in layers):,} parameters"
    note(f"found {len(counts)} classes: " + ", ".join(f"{label} ({count})" for label, count in counts.most_common(12)))
    note(f"chose the input: {listed(recipe.input.model_dump())}")
    note(f"chose the network: {recipe.pretrained or network}")
    note(f"chose the schedule: {listed(recipe.training.model_dump(exclude_defaults=True))}")
    note(f"chose the augmentation: {listed(recipe.augment.model_dump(exclude_defaults=True)) or 'none'}")


def _sampled(part: Part, read: Callable[[Source], T]) -> list[T]:
    found, problem = [], None
    for index in np.random.default_rng(0).permutation(len(part.items))[:_SAMPLED]:
        try:
            found.append(read(part.items[index]))
        except CnnserveError as error:  # listed later, when all the files are read
            problem = error
    if not found:
        raise UsageError(f"nothing in the data can be read: {problem}")
    return found


def _conv(channels: int, kernel: int, stride: int = 1) -> Fields:
    shape = {"channels": channels, "kernel": kernel, "stride": stride, "padding": kernel // 2}
    return {"type": "conv", **shape, "batch_norm": True, "activation": "relu"}


def _mirrors_well(part: Part) -> bool:
    return not any(re.search(r"left|right|clockwise", label, re.I) for label in set(part.labels))


def _fine_tuning(name: str, part: Part) -> Fields:
    from cnnserve_training.importing.timm_models import input_of, load_timm

    spec = input_of(load_timm(name))
    photos = any(colour.std(axis=1).max() > 0.02 for _, colour in _sampled(part, _look_at))
    return {
        "pretrained": name,
        "input": spec.model_dump(),
        "training": {"epochs": 3, "learning_rate": 1e-4, "weight_decay": 0.01},
        "augment": {"flip": photos and _mirrors_well(part), "shift": spec.width // 16, "zoom": 0.15},
    }


def _look_at(item: Source) -> tuple[tuple[int, int], np.ndarray]:
    """An image's size, and the colours of some of its pixels."""
    decoded = load_image(item, _PHOTO_SIDE, LIMITS)
    image = on_background(decoded.image if isinstance(decoded, Picture) else Image.fromarray(decoded), 255)
    return image.size, np.asarray(image.resize((24, 24), Image.Resampling.NEAREST).convert("RGB")).reshape(-1, 3) / 255


def _images(part: Part) -> tuple[Fields, int]:
    looks = _sampled(part, _look_at)
    width, height = np.median([size for size, _ in looks], axis=0)
    pixels = np.concatenate([colours for _, colours in looks])
    channels = 3 if np.mean(pixels.std(axis=1) > 0.02) > 0.01 else 1
    photos = (
        channels == 3 and min(width, height) >= 32 and len(np.unique(pixels[:: len(looks) // 8 + 1], axis=0)) > 1000
    )
    if len({size for size, _ in looks}) > len(looks) // 8 + 1:  # no one shape
        width = height = min(width, height)
    scale = min(1, _PHOTO_SIDE / math.sqrt(width * height))
    width, height = (max(8, round(side * scale)) for side in (width, height))
    if photos and scale < 1 and len(part.items) < 5000:
        note("for a few photos, --pretrained timm/resnet18.a1_in1k gives far better accuracy")
    layers, maps, side = [_conv(24, 3)], 24, min(width, height)
    while side >= 12:
        maps, side = min(2 * maps, 128), side // 2
        layers += [{"type": "max_pool", "size": 2}, _conv(maps, 3)]
    layers += [
        _conv(maps, 3),
        {"type": "pyramid_pool", "levels": [1] if photos else [1, 2]},
        {"type": "batch_norm"},
        {"type": "dense"},
    ]
    spec = {
        "kind": "image",
        "channels": channels,
        "height": height,
        "width": width,
        "framing": "crop" if photos else "stretch",
    }
    changes = {
        "flip": photos and _mirrors_well(part),
        "shift": max(1, min(width, height) // 14),
        "zoom": 0.1,
        "gain": 0.1,
    }
    fields = {"layers": layers, "input": spec | _scaling(pixels.T[:channels]), "training": _MUON, "augment": changes}
    return fields, len(part.items)


def _signals(part: Part, options: DataOptions) -> tuple[Fields, int]:
    def read(item: Source) -> tuple[Signal, int]:
        signal = load_signal(item, options.column, None, LIMITS.max_samples)
        samples = signal.values.shape[1]
        return Signal(finite_floats(signal.values)[:, :: 1 + samples // 4096].copy(), signal.rate), samples

    found = _sampled(part, read)
    channels = Counter(len(signal.values) for signal, _ in found).most_common(1)[0][0]
    found = [(signal, samples) for signal, samples in found if len(signal.values) == channels]
    rates = [float(f"{signal.rate:.4g}") if signal.rate % 1 else signal.rate for signal, _ in found if signal.rate]
    rate = options.sample_rate or (Counter(rates).most_common(1)[0][0] if rates else None)
    lengths = np.array(
        [
            samples * (rate / signal.rate if rate and signal.rate and not options.sample_rate else 1)
            for signal, samples in found
        ]
    ).round()
    length = hop = int(np.quantile(lengths, 0.02, method="lower"))
    if lengths.max() > length or length > _LONGEST_WINDOW:  # recordings, not ready-cut examples
        length = min(length if len(part.items) >= 200 else max(min(length, 32), length // 2), _LONGEST_WINDOW // 2)
        hop = max(1, length // 2)
    if length < 8:
        raise UsageError(f"signals of {length} samples are too short for a convolutional network")
    spec = {"kind": "signal", "channels": channels, "length": length, "hop": hop, "sample_rate": rate}
    spec |= _scaling(np.concatenate([signal.values for signal, _ in found], axis=1))
    changes = {"shift": max(1, length // 32), "zoom": 0.05 if length <= 1024 else 0, "gain": 0.1, "noise": 0.03}
    rows = len(part.items) * float(np.mean((lengths - length).clip(min=0) / hop + 1))
    return {"layers": _signal_layers(length), "input": spec, "training": _MUON, "augment": changes}, round(rows)


def _signal_layers(length: int) -> list[Fields]:
    """Strided and pooled down to a few hundred steps, then wide kernels, which see most of what is left."""
    layers = []
    while length > 256:
        layers += [_conv(32, 9, stride=2), {"type": "max_pool", "size": 2}]
        length //= 4
    for maps in (32, 64):
        layers.append(_conv(maps, 9))
        if length >= 32:
            layers.append({"type": "max_pool", "size": 2})
            length //= 2
    return [*layers, _conv(64, 9), _conv(64, 5), {"type": "global_pool"}, {"type": "dense"}]


def _scaling(by_channel: np.ndarray) -> Fields:
    """One mean and spread for the whole data set, never for each input: size may be what tells classes apart."""
    mean, std = by_channel.mean(axis=1, dtype=np.float64), by_channel.std(axis=1, dtype=np.float64)
    return {"mean": [float(f"{each:.6g}") for each in mean], "std": [float(f"{each:.4g}") or 1 for each in std]}
