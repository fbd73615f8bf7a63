"""A long signal as runs of one label, which cover it from end to end."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cnnserve.answers.recordings import Course
from cnnserve.answers.result import WINDOWS_IN_STEP, Fields
from cnnserve.answers.scores import DIGITS, Verdicts
from cnnserve.answers.stretches import run_starts
from cnnserve.arrays import Doubles, Marks
from cnnserve.inputs.prepared import Gaps, Positions, Spans

PAUSE, UNREADABLE = "pause", "unreadable"
_PAUSE, _UNREADABLE = -2, -1  # their places after the card's labels


@dataclass(frozen=True, slots=True)
class _Pieces:
    """Parts of the signal, in order. Each ends where the next starts."""

    starts: Positions
    classes: Positions
    probabilities: Doubles
    stand_out: Marks
    unfamiliar: Marks

    def joined(self, firsts: Positions) -> _Pieces:
        counts = np.diff(firsts, append=len(self.starts))
        probabilities = np.add.reduceat(self.probabilities, firsts) / counts
        mostly_unfamiliar = 2 * np.add.reduceat(self.unfamiliar, firsts, dtype=np.int64) > counts
        stand_out = np.logical_or.reduceat(self.stand_out, firsts)
        return _Pieces(self.starts[firsts], self.classes[firsts], probabilities, stand_out, mostly_unfamiliar)


class Segments:
    def __init__(self, labels: list[str], spans: Spans, by_row: Verdicts, course: Course) -> None:
        self._labels, self._rate = [*labels, PAUSE, UNREADABLE], spans.rate
        self._has_detector = by_row.unfamiliar is not None
        classes, probabilities = by_row.chosen()
        unfamiliar = course.unfamiliar if by_row.unfamiliar is None else by_row.unfamiliar | course.unfamiliar
        self.beat_counts: dict[str, int] | None = None
        if spans.peaks is None:
            starts = _halfway(spans.ends[:-1], spans.starts[1:])
            stand_out = course.of_other_classes | course.unfamiliar
            pieces = _Pieces(starts, classes, probabilities, stand_out, unfamiliar)
            firsts = run_starts(2 * classes + course.unfamiliar)  # an unfamiliar stretch is a segment of its own
        else:
            unreadable = course.unfamiliar | spans.gaps.faint_beats if spans.gaps else course.unfamiliar
            classes[unreadable] = _UNREADABLE
            self.beat_counts = _counted(labels, classes)
            starts = _halfway(spans.peaks[:-1], spans.peaks[1:])
            pieces = _Pieces(starts, classes, probabilities, unreadable, unfamiliar | unreadable)
            pieces = _with_gaps(pieces, spans.gaps) if spans.gaps else pieces
            firsts = run_starts(pieces.classes)
        self._runs = pieces.joined(firsts)
        self._ends = np.append(self._runs.starts[1:], spans.samples)

    def in_steps(self) -> Iterator[list[Fields]]:
        for start in range(0, len(self._ends), WINDOWS_IN_STEP):
            yield self._listed(slice(start, start + WINDOWS_IN_STEP))

    def _listed(self, part: slice) -> list[Fields]:
        runs = self._runs
        starts, ends, classes = runs.starts[part], self._ends[part], runs.classes[part]
        columns = {"start": starts.tolist(), "end": ends.tolist()}
        if self._rate:
            columns["start_seconds"] = (starts / self._rate).round(DIGITS).tolist()
            columns["end_seconds"] = (ends / self._rate).round(DIGITS).tolist()
        columns["label"] = [self._labels[index] for index in classes.tolist()]
        probabilities = runs.probabilities[part].round(DIGITS).astype(object)
        probabilities[classes < 0] = None  # the network has no say in a pause or an unreadable stretch
        columns["probability"] = probabilities.tolist()
        columns["stands_out"] = runs.stand_out[part].tolist()
        if self._has_detector:
            columns["unfamiliar"] = runs.unfamiliar[part].tolist()
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _halfway(before: Positions, after: Positions) -> Positions:
    """The first row's part starts with the signal."""
    return np.append(0, (before + after + 1) // 2)


def _counted(labels: list[str], classes: Positions) -> dict[str, int]:
    readable = classes[classes != _UNREADABLE]
    counts = dict(zip(labels, np.bincount(readable, minlength=len(labels)).tolist(), strict=True))
    if len(readable) < len(classes):
        counts[UNREADABLE] = len(classes) - len(readable)
    return counts


def _with_gaps(beats: _Pieces, gaps: Gaps) -> _Pieces:
    places = gaps.next_beats
    is_unreadable = np.pad(beats.classes == _UNREADABLE, 1)
    unreadable = gaps.unreadable | is_unreadable[places] | is_unreadable[places + 1]  # a pause needs true beats
    starts = np.append(beats.starts, 0)
    starts[places] = gaps.ends
    return _Pieces(
        np.insert(starts[:-1], places, gaps.starts),
        np.insert(beats.classes, places, np.where(unreadable, _UNREADABLE, _PAUSE)),
        np.insert(beats.probabilities, places, 0),
        np.insert(beats.stand_out, places, True),
        np.insert(beats.unfamiliar, places, unreadable),
    )
