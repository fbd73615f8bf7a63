"""Finding the inputs in what a caller passed, and naming each for errors."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from cnnserve.errors import BadInputError, CnnserveError, UnsupportedFormatError, about, first_line
from cnnserve.files import visible_files
from cnnserve.inputs.formats import is_json
from cnnserve.inputs.image.decoding import from_callers_image
from cnnserve.inputs.json_document import read_document
from cnnserve.inputs.json_values import read_json
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.options import Options
from cnnserve.inputs.signal.recordings import is_companion, is_recording
from cnnserve.inputs.signal.variables import from_data_frame
from cnnserve.inputs.sources import Input, Source, read_file
from cnnserve.limits import Limits, require_within

# What a Python program may pass as one input. A string is a path.
Given = str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | ArrayLike


def unpack_file(kind: InputKind, content: bytes, options: Options, limits: Limits) -> list[Input]:
    """A JSON document may hold several inputs, and options. Any other file is one input."""
    if not is_json(content):
        return [Input(content, options)]
    most_values = kind.most_values(limits)
    sources, options = read_json(content, most_values, read_document, content, options, limits.max_items, most_values)
    if len(sources) == 1:
        return [Input(sources[0], options)]
    return [Input(source, options, f"item {index}") for index, source in enumerate(sources)]


def unpack_files(kind: InputKind, files: Sequence[tuple[str, bytes]], options: Options, limits: Limits) -> list[Input]:
    """Each file comes with its name, which may be empty."""
    inputs: list[Input] = []
    for name, content in files:
        try:
            found = unpack_file(kind, content, options, limits)
        except CnnserveError as error:
            raise about(name[:100] or f"item {len(inputs)}", error) from error
        for each in found:
            each.name = f"item {len(inputs)} ({name[:100]})" if name else f"item {len(inputs)}"
            inputs.append(each)
        require_within(len(inputs), limits.max_items, "items", "max_items")
    return inputs


def unpack_given(kind: InputKind, given: Given, options: Options, limits: Limits) -> list[Input]:
    if isinstance(given, str | os.PathLike):
        path = os.fspath(given)
        if is_recording(path):
            return [Input(Path(path), options)]
        return unpack_file(kind, read_file(path), options, limits)
    if isinstance(given, Image.Image):
        return [Input(from_callers_image(given, limits), options)]
    content = given.read() if hasattr(given, "read") else given
    if isinstance(content, bytes | bytearray | memoryview):
        return unpack_file(kind, bytes(content), options, limits)
    return [Input(_from_array(kind, content), options)]


def name_of(given: Given) -> str:
    """The file that it is or came from, if that is known."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    name = getattr(given, "filename", None) or getattr(given, "name", None)
    return name if isinstance(name, str) else ""


def _from_array(kind: InputKind, values: object) -> Source:
    if kind.medium == "signal" and (signal := from_data_frame(values)):
        return signal
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:  # ragged lists, or a tensor on a GPU
        raise BadInputError(f"it cannot be read as an array: {first_line(error)}") from error
    if array.dtype.kind not in "biuf" and not (kind.medium == "signal" and array.dtype.names):
        raise UnsupportedFormatError(
            f"an input is a path, bytes, a Pillow image or an array of real numbers, not this {type(values).__name__}"
        )
    return kind.from_array(array)


def files_under(paths: Sequence[Path]) -> Iterator[str]:
    """Each file, and the files below each folder. A WFDB record counts once, by its header."""
    for path in paths:
        if path.is_dir():
            yield from (file for file in visible_files(path) if not is_companion(file))
        else:
            yield str(path)
