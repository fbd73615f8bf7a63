"""`cnnserve inspect`: a model's card as it is served, and its layers, or a recipe's layers."""

import importlib
import json
from pathlib import Path
from typing import Any

from cnnserve.card import Card, Quality
from cnnserve.classifier import load
from cnnserve.engine.loading import bundled_names
from cnnserve.errors import UsageError
from cnnserve.terminal import printable, table


def inspect(subject: str, as_json: bool, as_recipe: bool) -> None:
    is_model = subject in bundled_names() or Path(subject).suffix.lower() == ".onnx"
    if as_recipe:
        if as_json or not is_model:
            raise UsageError("--recipe takes a model, and prints TOML: give an ONNX file, and leave out --json")
        print(importlib.import_module("cnnserve_training.recipe_text").recipe_text(load(subject).card), end="")
        return
    if is_model:
        served = load(subject)
        found, summary = served.card.model_dump(mode="json"), _summary(served.card, served.network.float32_file.card)
    else:
        found = importlib.import_module("cnnserve_training.network.summary").summarise_recipe(subject)
        summary = [("input", _settings(found["input"]))]
    layers = found["layers"]
    if layers:
        found["parameters"] = sum(layer["parameters"] for layer in layers)
        found["multiply_adds"] = sum(layer["multiply_adds"] for layer in layers)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    print(printable(found["description"]), table(summary), sep="\n\n")
    if layers:
        rows = [*layers, found | {"name": "total", "shape": ()}]
        cells = [
            (each["name"], "x".join(map(str, each["shape"])), f"{each['parameters']:,}", f"{each['multiply_adds']:,}")
            for each in rows
        ]
        print("\n" + table([("layer", "output", "parameters", "multiply-adds"), *cells]))


def _summary(card: Card, float32_card: Card | None) -> list[tuple[str, str]]:
    is_twin = float32_card is not None and float32_card.precision != card.precision
    more = f" and {len(card.labels) - 12} more" if len(card.labels) > 12 else ""
    rows = [
        ("labels", ", ".join(card.labels[:12]) + more),
        ("input", _settings(card.input.model_dump())),
        ("precision", card.precision + (", from the int8 file beside it" if is_twin else "")),
        ("calibration", _settings(card.calibration.model_dump())),
        ("source", _settings(card.provenance.model_dump(include={"source", "dataset", "seed"}))),
    ]
    if card.thresholds:
        rows.append(("thresholds", _settings(dict(zip(card.labels[:12], card.thresholds, strict=False)))))
    if card.rule:
        rows.append(("goals", ", ".join(f"{each.measure} of {each.label} {each.least:g}" for each in card.rule.goals)))
    if card.quality:
        rows.append(("accuracy", _accuracy(card.quality)))
    if is_twin and float32_card and float32_card.quality:
        rows.append(("in float32", _accuracy(float32_card.quality)))
    return rows + ([("credit", card.provenance.credit)] if card.provenance.credit else [])


def _accuracy(quality: Quality) -> str:
    text = f"{quality.accuracy:.2%} on {quality.count:,} {quality.split} examples"
    if quality.refused:
        text += f" ({quality.refused:,} refused, counted as wrong)"
    if quality.window_accuracy is not None:
        text += f"; {quality.window_accuracy:.2%} by window"
    if quality.unfamiliar_share is not None:
        text += f"; {quality.unfamiliar_share:.2%} unfamiliar"
    return text


def _settings(fields: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in fields.items() if value is not None)
