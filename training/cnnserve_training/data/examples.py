"""A data set's part through the serving code's preprocessing, kept on disk so that its size is no limit."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Integers
from cnnserve.card import BeatInput, ImageInput, InputSpec
from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError, UsageError, about
from cnnserve.in_order import in_order
from cnnserve.inputs.beats.kind import cut_beats
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.kinds import kind_of
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.signal.channels import Wanted, finite_floats
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.sources import Source
from cnnserve.inputs.unpacking import unpack_given
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.data.cache import cache_folder
from cnnserve_training.data.dataset import Beats, Part, class_indices, marks_of, targets_of
from cnnserve_training.data.heartbeats import Match, match_beats, note_unmatched
from cnnserve_training.notes import ProgressBar, note_left_out

ITEMS_AHEAD = 64
_ROWS_AT_ONCE = 4096
_LEAST_PHOTO_BYTES = 8192


@dataclass(frozen=True)
class Selection:
    """Some rows of an array, read only when asked for."""

    array: NDArray[Any]
    indices: Integers

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, wanted: Any) -> NDArray[Any]:
        return np.asarray(self.array[self.indices[wanted]])


@dataclass(frozen=True)
class Examples:
    """Prepared rows, and for each of them:"""

    rows: Selection  # not yet normalised
    targets: Integers  # its class, or with several labels its row of `label_sets`
    origins: Integers  # the item of the part that it came from
    owners: Integers  # the answer that it counts towards: the windows of a signal share one, and a beat has its own
    groups: Integers
    refused: tuple[int, ...] = ()  # the class of each input of the part that gave no rows
    label_sets: NDArray[np.bool_] | None = None  # for multi-label data: the sets that occur, by labels

    def __len__(self) -> int:
        return len(self.targets)

    def where(self, kept: NDArray[np.bool_]) -> Examples:
        rows = Selection(self.rows.array, self.rows.indices[kept])
        return Examples(
            rows, self.targets[kept], self.origins[kept], self.owners[kept], self.groups[kept], (), self.label_sets
        )

    @property
    def wanted(self) -> NDArray[Any]:
        """What a network should answer for each row: a class, or a mark for each label."""
        return self.targets if self.label_sets is None else self.label_sets[self.targets]

    def marks(self, classes: int, targets: Integers | None = None) -> NDArray[np.bool_]:
        """The labels of each row, or of other `targets`."""
        targets = self.targets if targets is None else targets
        return marks_of(targets if self.label_sets is None else self.label_sets[targets], classes)


def make_examples(spec: InputSpec, part: Part, classes: Sequence[str], options: Options) -> Examples:
    """Unreadable items are noted and left out. An array or image that a program passed is an error."""
    if spec.rows_are_events != bool(part.beats):
        raise UsageError("beat models, and only they, take WFDB records with beat annotations (.atr)")
    item_targets, label_sets = targets_of(part, classes)
    array, origins, matches = _already_framed(spec, part) or _prepared_on_disk(kind_of(spec), part, options)
    groups = part.group_numbers()[origins]
    rows = Selection(array, np.arange(len(array)))
    unread = np.setdiff1d(np.arange(len(part.items)), origins)
    if not part.beats:
        refused = tuple(item_targets[unread].tolist())
        return Examples(rows, item_targets[origins], origins, origins, groups, refused, label_sets)

    labels = [label for match in matches for label in match.labels]
    classified = np.array([bool(label) for label in labels])  # an unclassified beat still counts in the rhythm
    targets = np.full(len(rows), -1)
    targets[classified] = class_indices([label for label in labels if label], classes)
    unread_labels = [label for origin in unread.tolist() for label in part.beats[origin].labels if label]
    examples = Examples(rows, targets, origins, rows.indices, groups).where(classified)
    return replace(examples, refused=tuple(class_indices(unread_labels, classes).tolist()))


def _already_framed(spec: InputSpec, part: Part) -> tuple[NDArray[Any], Integers, list[Match]] | None:
    """Pixels that framing would leave as they are need no copy."""
    pixels = part.items
    if not (isinstance(spec, ImageInput) and isinstance(pixels, np.ndarray) and pixels.shape[1:] == spec.framed_shape):
        return None
    channels_first = pixels[:, np.newaxis] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)
    return channels_first, np.arange(len(pixels)), []


def _prepared_on_disk(kind: InputKind, part: Part, options: Options) -> tuple[NDArray[Any], Integers, list[Match]]:
    """The rows, the item that each came from, and for each usable ECG record the annotations of its rows."""
    matches = []
    row_counts = np.zeros(len(part.items), np.int64)
    unusable: list[tuple[str, str]] = []
    outcomes = ProgressBar(_prepare_all(kind, part, options), desc="reading", total=len(part.items), leave=False)
    with tempfile.TemporaryFile(dir=cache_folder()) as file:  # the system's temporary folder may be in memory
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, CnnserveError):
                if part.argument and not isinstance(part.items[index], Path):
                    raise about(part.name_of(index), outcome)
                unusable.append((part.name_of(index), str(outcome)))
                continue
            row_counts[index] = len(outcome.rows)
            if part.beats:
                matches.append(match_beats(part.beats[index], outcome))
            for start in range(0, len(outcome.rows), _ROWS_AT_ONCE):
                file.write(np.ascontiguousarray(outcome.rows[start : start + _ROWS_AT_ONCE], kind.row_type).data)
        if not row_counts.any():
            raise UsageError(
                f"nothing in the data can be used. {': '.join(unusable[0]) if unusable else 'It is empty'}"
            )
        file.flush()
        array = np.asarray(np.memmap(file, kind.row_type, "r", shape=(int(row_counts.sum()), *kind.spec.shape)))
    for name, reason in unusable:
        note_left_out(name, reason)
    note_unmatched(matches)
    return array, np.repeat(np.arange(len(row_counts)), row_counts), matches


def _prepare_all(kind: InputKind, part: Part, options: Options) -> Iterator[Prepared | CnnserveError]:
    work, indices = partial(_prepare_one, kind, part, options), range(len(part.items))
    if kind.medium != "image" or not holds_photos(part):
        yield from map(work, indices)
        return
    with ThreadPoolExecutor(usable_cpus()) as pool:
        yield from in_order(pool, work, indices, ahead=ITEMS_AHEAD)


def holds_photos(part: Part) -> bool:
    """Only decoding those frees the interpreter for long enough to use threads."""
    first = next(iter(part.items), None)
    if not isinstance(first, Path):
        return False
    return first.is_file() and first.stat().st_size > _LEAST_PHOTO_BYTES


def _prepare_one(kind: InputKind, part: Part, options: Options, index: int) -> Prepared | CnnserveError:
    item = part.items[index]
    try:
        if isinstance(kind.spec, BeatInput) and part.beats:
            return _cut_record(kind.spec, item, part.beats[index], options)
        if not isinstance(item, Path | bytes):
            return kind.prepare(item, options, DEFAULT_LIMITS)
        inputs = unpack_given(kind, item, options, DEFAULT_LIMITS)
        if len(inputs) > 1:
            return UsageError("it holds several inputs")
        return kind.prepare(inputs[0].source, inputs[0].options, DEFAULT_LIMITS)
    except CnnserveError as error:
        return error


def _cut_record(spec: BeatInput, record: Source, beats: Beats, options: Options) -> Prepared:
    lead = load_signal(record, Wanted(1, options.column or "MLII"), DEFAULT_LIMITS.max_samples)
    peaks = beats.peaks if spec.finder == "sleepecg" else None  # as the checkpoints of such recipes expect
    return cut_beats(spec, finite_floats(lead.values), lead.rate or spec.sample_rate, DEFAULT_LIMITS, peaks)
