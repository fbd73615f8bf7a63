"""A data set's part through the serving code's preprocessing, kept on disk so that its size is no limit."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from cnnserve.card import BeatInput, ImageInput, InputSpec
from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError, UsageError
from cnnserve.inputs.beats.kind import cut_beats
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.kinds import kind_of
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.signal.channels import finite_floats
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.unpacking import unpack_given
from cnnserve.limits import Limits
from cnnserve_training.data.cache import cache_folder
from cnnserve_training.data.dataset import Integers, Part
from cnnserve_training.notes import note

LIMITS = Limits()
_ITEMS_AT_ONCE, _ROWS_AT_ONCE = 64, 4096


@dataclass(frozen=True)
class Selection:
    """Some rows of an array, read only when asked for."""

    array: NDArray[Any]
    rows: Integers

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, wanted: Any) -> NDArray[Any]:
        return np.asarray(self.array[self.rows[wanted]])


@dataclass(frozen=True)
class Examples:
    raw: Selection  # ready for `normalize`
    targets: Integers
    owners: Integers  # rows with one owner are windows of one input, and get one answer
    groups: Integers

    def __len__(self) -> int:
        return len(self.targets)

    def where(self, kept: NDArray[np.bool_]) -> "Examples":
        raw = Selection(self.raw.array, self.raw.rows[kept])
        return Examples(raw, self.targets[kept], self.owners[kept], self.groups[kept])


def make_examples(spec: InputSpec, part: Part, classes: Sequence[str], options: Options) -> Examples:
    """Unreadable items are listed on stderr and left out."""
    items = part.items
    if isinstance(spec, ImageInput) and isinstance(items, np.ndarray) and items.shape[1:] == spec.framed_shape:
        array = items[:, np.newaxis] if items.ndim == 3 else items.transpose(0, 3, 1, 2)
        origins = np.arange(len(items))
    else:
        array, origins = _prepared_on_disk(spec, part, options)
    groups = np.unique(part.groups, return_inverse=True)[1][origins] if part.groups else origins
    rows = np.arange(len(array))
    if part.beats:
        labels = [label for origin in np.unique(origins) for label in part.beats[origin].labels]
        scored = np.array([bool(label) for label in labels])  # an unclassified beat still counts in the rhythm
        targets = np.full(len(rows), -1)
        targets[scored] = class_indices([label for label in labels if label], classes)
        return Examples(Selection(array, rows), targets, rows, groups).where(scored)
    return Examples(Selection(array, rows), class_indices(part.labels, classes)[origins], origins, groups)


def class_indices(labels: Sequence[str], classes: Sequence[str]) -> Integers:
    """By name; or by number, where the data has only numbers and the model only names."""
    index_of = {name: index for index, name in enumerate(classes)}
    if not index_of.keys() & set(labels):
        index_of = {str(index): index for index in range(len(classes))}
    if unknown := sorted(set(labels) - index_of.keys()):
        raise UsageError(
            f"the data has labels that the model lacks: {', '.join(unknown[:8])}. It has {', '.join(classes[:12])}"
        )
    return np.array([index_of[label] for label in labels], np.int64)


def _prepared_on_disk(spec: InputSpec, part: Part, options: Options) -> tuple[NDArray[Any], Integers]:
    dtype = kind_of(spec).row_type
    counts, problems = np.zeros(len(part.items), np.int64), []
    with tempfile.TemporaryFile(dir=cache_folder()) as file:  # the system's temporary folder may be in memory
        for index, found in enumerate(
            tqdm(_prepare_all(spec, part, options), "reading", len(counts), False, disable=None)
        ):
            if isinstance(found, CnnserveError):
                item = part.items[index]
                problems.append(f"{item if isinstance(item, Path) else f'example {index}'}: {found}")
                continue
            counts[index] = len(found.rows)
            for start in range(0, len(found.rows), _ROWS_AT_ONCE):
                file.write(np.ascontiguousarray(found.rows[start : start + _ROWS_AT_ONCE], dtype).data)
        if not counts.any():
            raise UsageError(f"nothing in the data can be used. {problems[0] if problems else 'It is empty'}")
        file.flush()
        array = np.asarray(np.memmap(file, dtype, "r", shape=(int(counts.sum()), *spec.shape)))
    for problem in problems:
        note(f"left out {problem}")
    return array, np.repeat(np.arange(len(counts)), counts)


def _prepare_all(spec: InputSpec, part: Part, options: Options) -> Iterator[Prepared | CnnserveError]:
    work = partial(_prepare_one, kind_of(spec), part, options)
    first = part.items[0] if len(part.items) else None
    if not (isinstance(spec, ImageInput) and isinstance(first, Path) and first.stat().st_size > 8192):
        yield from map(work, range(len(part.items)))  # only decoding photos frees the interpreter for long enough
        return
    with ThreadPoolExecutor(usable_cpus()) as pool:
        for start in range(0, len(part.items), _ITEMS_AT_ONCE):
            yield from pool.map(work, range(start, min(start + _ITEMS_AT_ONCE, len(part.items))))


def _prepare_one(kind: InputKind, part: Part, options: Options, index: int) -> Prepared | CnnserveError:
    spec, item = kind.spec, part.items[index]
    if isinstance(spec, BeatInput) != bool(part.beats):
        raise UsageError("beat models, and only they, take WFDB records with beat annotations (.atr)")
    try:
        if isinstance(spec, BeatInput) and part.beats:
            lead = load_signal(item, options.column or "MLII", 1, LIMITS.max_samples)
            return cut_beats(
                spec, finite_floats(lead.values), lead.rate or spec.sample_rate, LIMITS, part.beats[index].peaks
            )
        only, *others = unpack_given(kind, item, options, LIMITS)  # type: ignore[arg-type]
        return UsageError("it holds several inputs") if others else kind.prepare(only.source, only.options, LIMITS)
    except CnnserveError as error:
        return error
