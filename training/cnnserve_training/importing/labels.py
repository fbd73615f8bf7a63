"""The names of a model's classes, as a user gives them."""

import ast
import json
import os
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

from cnnserve.errors import UsageError
from cnnserve_training.data.tables import read_text
from cnnserve_training.importing.label_lines import labels_in_lines

Labels = str | os.PathLike[str] | Iterable[str | int] | Mapping[int, str] | Mapping[str, int]


def read_labels(given: Labels) -> list[str]:
    """From a list, a mapping between class numbers and labels, a file of either, or a text file with one a line."""
    if not isinstance(given, str | os.PathLike):
        return _in_order(given, "`labels`")
    path = Path(given)
    text = read_text(path).strip()
    if path.suffix.lower() == ".json" or text[:1] + text[-1:] == "{}" or text[:2] in ('["', "['", "[\n", "[\r"):
        return labels_in_literal(text, str(path))
    return _in_order(labels_in_lines(text, str(path)), str(path))


def labels_in_literal(text: str, source: str) -> list[str]:
    """From a list or a mapping, written as JSON or as Python prints it."""
    try:
        labels = json.loads(text)
    except (ValueError, RecursionError) as error:
        try:
            labels = ast.literal_eval(text)
        except ValueError, TypeError, SyntaxError, RecursionError, MemoryError:
            raise UsageError(f"{source} is not valid JSON: {error}") from error
    if isinstance(labels, dict):  # Hugging Face's config.json, or timm's
        labels = labels.get("id2label") or labels.get("label_names") or labels
    return _in_order(labels, source)


def _in_order(labels: Any, source: str) -> list[str]:
    if hasattr(labels, "tolist"):  # an array or a tensor
        labels = labels.tolist()
    if isinstance(labels, Mapping):
        labels = _by_number(labels, source)
    if isinstance(labels, str | Set) or not isinstance(labels, Iterable):
        raise _wrong_form(source)
    names = [_name(label, source) for label in labels]
    if not any(names):
        raise UsageError(f"{source} holds no labels")
    if "" in names:
        raise UsageError(f"{source} has no label for class {names.index('')}")
    return names


def _by_number(labels: Mapping[Any, Any], source: str) -> list[Any]:
    names_come_first = all(isinstance(key, str) and isinstance(value, int) for key, value in labels.items())
    if names_come_first and set(labels.values()) == set(range(len(labels))):  # Keras's class_indices
        return sorted(labels, key=labels.__getitem__)
    by_number = {str(number): label for number, label in labels.items()}
    if by_number.keys() != set(map(str, range(len(labels)))):
        raise _wrong_form(source)
    return [by_number[str(number)] for number in range(len(labels))]


def _name(label: Any, source: str) -> str:
    if isinstance(label, list | tuple):  # an id and then the name, of which TorchServe takes the last
        label = label[-1] if label else None
    if isinstance(label, Mapping | list | tuple):
        raise _wrong_form(source)
    return "" if label is None else str(label).strip()


def _wrong_form(source: str) -> UsageError:
    return UsageError(f"{source} must be a list of labels, or map each class number to its label, from 0")
