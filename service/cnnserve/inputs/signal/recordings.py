"""WFDB records, EDF and MATLAB files. They are read from disk only, with the `recordings` extra."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cnnserve.errors import BadInputError, CnnserveError, UsageError, first_line
from cnnserve.inputs.signal.channels import Signal, Wanted, choose_columns, from_array

_SUFFIXES = (".hea", ".edf", ".bdf", ".mat")
_RATE_NAMES = frozenset({"fs", "sr", "rate", "sample_rate", "samplerate", "sampling_rate", "srate", "sfreq"})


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
        signals: Any = (edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf)(path).signals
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
    """Every row or column of every numeric variable is a candidate. A scalar named like `fs` is the rate."""
    import h5py
    from scipy.io import loadmat

    if h5py.is_hdf5(path):  # version 7.3
        with h5py.File(path) as file:
            variables = {name: each[()] for name, each in file.items() if isinstance(each, h5py.Dataset)}
    else:
        variables = loadmat(path)
    arrays = {
        name: each for name, each in variables.items() if isinstance(each, np.ndarray) and each.dtype.kind in "iuf"
    }
    rates = [float(each.item()) for name, each in arrays.items() if each.size == 1 and name.lower() in _RATE_NAMES]
    candidates: dict[str, Any] = {}
    for name, array in arrays.items():
        rows = list(from_array(array, wanted.count).values) if array.size > 1 else []
        candidates |= {name if len(rows) == 1 else f"{name}:{number}": row for number, row in enumerate(rows)}
    rows = list(candidates.values())
    chosen = choose_columns(dict(enumerate(candidates)), wanted)
    return Signal(np.stack([rows[number] for number in chosen]), rates[0] if rates else None)
