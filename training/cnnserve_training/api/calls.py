"""What surrounds every call of the API."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cnnserve.errors import UsageError
from cnnserve_training.notes import LeftOutWarning, Notes, taking_notes
from cnnserve_training.options import in_command, option

_CALLERS_FRAME = 4  # above this generator, contextlib and the API's function


@contextmanager
def api_call(verbose: bool) -> Iterator[Notes]:
    """Takes notes, makes a file's error a CnnserveError, and warns of data that was left out."""
    with taking_notes(verbose) as notes, warnings.catch_warnings():  # libraries add filters as they load
        try:
            yield notes
        except OSError as error:
            if not error.filename:
                raise
            raise UsageError(f"{error.filename}: {error.strerror}") from error
    if notes.left_out and not in_command():  # a command has listed them
        others = f" (and {len(notes.left_out) - 1} more: see `left_out`)" if len(notes.left_out) > 1 else ""
        warnings.warn(f"left out {notes.left_out[0]}{others}", LeftOutWarning, stacklevel=_CALLERS_FRAME)


def model_path(out: object) -> Path:
    path = writable_path("out", out)
    if path.suffix != ".onnx" or path.stem.endswith(".int8"):
        raise UsageError(f"{option('out')} must be a file named NAME.onnx, not {path}")
    return path


def writable_path(name: str, given: object) -> Path:
    """Asked before the work, not after it."""
    if not isinstance(given, str | os.PathLike) or Path(given).is_dir():
        raise UsageError(f"{option(name)} must be the path of a file, not {given}")
    path = Path(given)
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()
    return path


def as_json_has_it(result: Any) -> dict[str, Any]:
    """A dataclass, with lists for its tuples, so that it equals a command's output."""
    return dict(json.loads(json.dumps(asdict(result))))
