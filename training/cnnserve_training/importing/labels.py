"""The names of a model's classes, as a user gives them."""

import json
import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

from cnnserve.errors import UsageError
from cnnserve_training.data.tables import read_text

Labels = str | os.PathLike[str] | Iterable[str | int] | Mapping[int, str]


def read_labels(given: Labels) -> list[str]:
    """From a list, a mapping of class numbers to labels, a JSON file of either, or a text file with one a line."""
    if not isinstance(given, str | os.PathLike):
        return _in_order(given, "`labels`")
    path = Path(given)
    text = read_text(path)
    if path.suffix.lower() != ".json":
        return _in_order([line for line in text.split("\n") if line.strip()], str(path))
    try:
        return _in_order(json.loads(text), str(path))
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from error


def _in_order(labels: Any, source: str) -> list[str]:
    wrong_form = UsageError(f"{source} must be a list of labels, or map each class number to its label")
    if hasattr(labels, "tolist"):  # an array or a tensor
        labels = labels.tolist()
    if isinstance(labels, Mapping):
        by_number = {str(number): label for number, label in labels.items()}
        if by_number.keys() != set(map(str, range(len(labels)))):
            raise wrong_form
        labels = [by_number[str(number)] for number in range(len(labels))]
    if isinstance(labels, str | Set) or not isinstance(labels, Iterable):
        raise wrong_form
    names = [str(label).strip() for label in labels]
    if not any(names):
        raise UsageError(f"{source} holds no labels")
    if "" in names:
        raise UsageError(f"{source} has no label for class {names.index('')}")
    return names
