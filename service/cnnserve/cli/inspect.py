"""`cnnserve inspect`: a model's card and layers, or a recipe's layers."""

import importlib
import json
from pathlib import Path
from typing import Any

from cnnserve.card import Card
from cnnserve.classifier import load
from cnnserve.engine.loading import bundled_names, find_model, int8_path
from cnnserve.terminal import printable, table


def inspect(subject: str, as_json: bool) -> None:
    if subject in bundled_names() or Path(subject).suffix.lower() == ".onnx":
        card = load(subject, precision="float32").card
        found, summary = card.model_dump(mode="json"), _summary(card, int8_path(find_model(subject)).exists())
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


def _summary(card: Card, has_int8: bool) -> list[tuple[str, str]]:
    more = f" and {len(card.labels) - 12} more" if len(card.labels) > 12 else ""
    rows = [
        ("labels", ", ".join(card.labels[:12]) + more),
        ("input", _settings(card.input.model_dump())),
        ("precision", card.precision + (", with an int8 file beside it" if has_int8 else "")),
        ("calibration", _settings(card.calibration.model_dump())),
        ("source", _settings(card.provenance.model_dump(include={"source", "dataset", "seed"}))),
    ]
    if quality := card.quality:
        rows.append(("accuracy", f"{quality.accuracy:.2%} on {quality.count:,} {quality.split} examples"))
    return rows + ([("credit", card.provenance.credit)] if card.provenance.credit else [])


def _settings(fields: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in fields.items() if value is not None)
