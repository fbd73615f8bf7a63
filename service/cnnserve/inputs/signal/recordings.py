"""WFDB records, EDF and MATLAB files. They are read from disk only, with the `recordings` extra."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.errors import BadInputError, CnnserveError, UsageError, first_line
from cnnserve.inputs.signal.channels import Signal, Wanted, choose_columns
from cnnserve.inputs.signal.variables import from_variables

_SUFFIXES = (".hea", ".edf", ".bdf", ".mat")


def is_recording(path: str | Path) -> bool:
    name = str(path)
    return name.lower().endswith(_SUFFIXES) or (name.endswith(".dat") and is_companion(name))


def is_companion(path: str) -> bool:
    """Whether a file is part of a WFDB record, for which its header stands."""
    return path.endswith((".dat", ".atr", ".xws", ".mat")) and Path(path).with_suffix(".hea").exists()


def read_recording(path: Path, wanted: Wanted) -> Signal:
    """Only the chosen channels."""
    suffix = path.suffix.lower()
    read = _read_wfdb if path.with_suffix(".hea").exists() else _read_matlab if suffix == ".mat" else _read_edf
    try:
        return read(path, wanted)
    except ImportError as error:
        raise UsageError(f"reading {suffix} files needs an extra: pip install 'cnnserve[recordings]'") from error
    except CnnserveError:
        raise
    except Exception as error:  # three libraries, each with its own types
        raise BadInputError(f"this {suffix} file is truncated or corrupt: {first_line(error)}") from error


def _read_wfdb(path: Path, wanted: Wanted) -> Signal:
    import wfdb

    record = wfdb.read_record(path.absolute().with_suffix(""), layout="uniform", resolution=32)
    names = {number: each.logical.name or "" for number, each in enumerate(record.metadata.channels)}
    chosen = choose_columns(names, wanted)
    return Signal(record.signals.values.T[chosen], record.metadata.fs, tuple(names[number] for number in chosen))


def _read_edf(path: Path, wanted: Wanted) -> Signal:
    import edfio

    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(truncated|data records)")
        recording: Any = (edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf)(path)
    if recording.reserved.startswith(("EDF+D", "BDF+D")) and not recording.is_continuous:
        raise BadInputError("this recording is discontinuous (EDF+D): save each unbroken stretch as a file of its own")
    signals = recording.signals
    names = {number: signal.label for number, signal in enumerate(signals)}
    chosen = [signals[number] for number in choose_columns(names, wanted)]
    if len({signal.sampling_frequency for signal in chosen}) > 1:
        raise BadInputError("its channels have different rates: choose with `column` some that share one")
    return Signal(
        np.stack([signal.data for signal in chosen]),
        chosen[0].sampling_frequency,
        tuple(signal.label for signal in chosen),
    )


def _read_matlab(path: Path, wanted: Wanted) -> Signal:
    """The series within structs count only where there are no others."""
    import h5py
    from scipy.io import loadmat

    if h5py.is_hdf5(path):  # version 7.3
        with h5py.File(path) as file:
            variables = dict(_numbers_in(file))
    else:
        variables = dict(_numbers_in(loadmat(path, simplify_cells=True)))
    if any(array.size > 1 and "." not in name for name, array in variables.items()):
        variables = {name: array for name, array in variables.items() if array.size == 1 or "." not in name}
    return from_variables(variables, wanted)


def _numbers_in(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in struct.items():
        if name.startswith(("#", "__")) or isinstance(value, list):  # the format's own bookkeeping, or a cell array
            continue
        if isinstance(value, Mapping):
            yield from _numbers_in(value, f"{prefix}{name}.")
        elif _holds_numbers(getattr(value, "attrs", {})) and (array := np.asarray(value)).dtype.kind in "iuf":
            yield prefix + name, array


def _holds_numbers(attributes: Mapping[str, Any]) -> bool:
    """Version 7.3 stores text, objects and empty arrays as integers too."""
    stated = attributes.get("MATLAB_class", "double")
    name = stated.decode() if isinstance(stated, bytes) else stated
    return "MATLAB_empty" not in attributes and name.startswith(("double", "single", "int", "uint"))
