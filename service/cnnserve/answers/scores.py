"""What a network made of a batch of rows. The array work is done once for the whole batch, when first needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.answers.decisions import confidence_of, merits, probabilities_of, said
from cnnserve.answers.recordings import Course, course_of
from cnnserve.answers.unfamiliarity import unfamiliar_inputs, unfamiliar_rows
from cnnserve.arrays import Doubles, Floats, Marks
from cnnserve.card import Card

DIGITS = 6  # of a probability, as it is sent


@dataclass(slots=True)
class Ranking:
    """For each row, the likeliest classes in order. As lists, which are quicker than arrays to read one row of."""

    indices: list[list[int]]
    probabilities: list[list[float]]
    uncertain: list[bool]
    unfamiliar: list[bool] | None


@dataclass(slots=True)
class Verdicts:
    """One row for each input."""

    card: Card
    probabilities: Doubles
    uncertain: Marks
    unfamiliar: Marks | None = None  # None where the card has no detector

    def __getitem__(self, rows: slice) -> Verdicts:
        return Verdicts(self.card, self.probabilities[rows], self.uncertain[rows], _part(self.unfamiliar, rows))

    def chosen(self) -> tuple[NDArray[np.int64], Doubles]:
        """Each row's class, and its probability."""
        classes = merits(self.card, self.probabilities).argmax(axis=1)
        return classes, self.probabilities[np.arange(len(classes)), classes]

    def said(self) -> Marks:
        return said(self.card, self.probabilities)

    def ranked(self, top_k: int) -> Ranking:
        falling = -merits(self.card, self.probabilities)
        indices = falling.argsort(axis=1, kind="stable")[:, :top_k]
        if self.card.rule:
            falling = -np.take_along_axis(self.probabilities, indices, axis=1)
        else:
            falling.sort(axis=1)
        rounded = np.rint(falling[:, :top_k] * -(10.0**DIGITS)) / 10.0**DIGITS  # twice as quick as round()
        unfamiliar = None if self.unfamiliar is None else self.unfamiliar.tolist()
        return Ranking(indices.tolist(), rounded.tolist(), self.uncertain.tolist(), unfamiliar)


class Scores:
    """One row for each picture, window or beat."""

    def __init__(self, card: Card, logits: Floats, blank: Marks | None = None, distances: Floats | None = None) -> None:
        """Blank rows favour no class, whatever the network made of them. `distances` are the detector's."""
        self.card, self.blank, self.distances = card, blank, distances
        self.logits = logits if blank is None else np.where(blank[:, np.newaxis], np.float32(0), logits)
        finite = np.isfinite(self.logits)
        self.overflowed: Marks | None = None if finite.all() else ~np.asarray(finite.all(axis=1))
        self._by_row: Verdicts | None = None
        self._rankings: dict[int, Ranking] = {}

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: slice) -> Scores:
        return Scores(self.card, self.logits[rows], _part(self.blank, rows), _part(self.distances, rows))

    @staticmethod
    def joined(parts: Sequence[Scores]) -> Scores:
        if len(parts) == 1:
            return parts[0]
        blank = np.concatenate([np.zeros(len(part), bool) if part.blank is None else part.blank for part in parts])
        logits = np.concatenate([part.logits for part in parts])
        distances = [part.distances for part in parts if part.distances is not None]
        return Scores(
            parts[0].card, logits, blank if blank.any() else None, np.concatenate(distances) if distances else None
        )

    def by_row(self) -> Verdicts:
        """Where each row is an input of its own."""
        if self._by_row is None:
            logits = self.logits
            if self.overflowed is not None:  # one caller's overflow must not touch the other rows
                logits = np.where(self.overflowed[:, np.newaxis], 0, logits)
            probabilities = probabilities_of(self.card, logits)
            if self.blank is not None and self.card.multi_label:
                probabilities[self.blank] = 0
            unfamiliar = None
            if self.card.detector and self.distances is not None:
                unfamiliar = unfamiliar_rows(self.card.detector, self.distances)
            self._by_row = self._verdicts(
                probabilities, confidence_of(self.card, probabilities), self.blank, unfamiliar
            )
        return self._by_row

    def by_input(self, first_rows: Sequence[int] | NDArray[np.int64], hop: int | None = None) -> Verdicts:
        """Where each input has the rows from its first to the next input's, `hop` apart if not as the card says.

        Its probabilities are the mean of its rows', or of those that stand out most from the card's background.
        """
        by_row = self.by_row().probabilities
        counts = np.diff(first_rows, append=len(self))
        probabilities = np.add.reduceat(by_row, first_rows) / counts[:, np.newaxis]
        if self.card.input.rows_are_events:  # beats may be of several classes with no doubt about any
            confidence = np.add.reduceat(confidence_of(self.card, by_row), first_rows) / counts
        else:
            confidence = confidence_of(self.card, probabilities)
        blank = None if self.blank is None else np.logical_and.reduceat(self.blank, first_rows)
        unfamiliar = None
        if self.card.detector and self.distances is not None:
            unfamiliar = unfamiliar_inputs(self.card.detector, self.distances, np.asarray(first_rows))
        verdicts = self._verdicts(probabilities, confidence, blank, unfamiliar)
        if self.card.has_segments:
            for index in np.flatnonzero(counts > 1).tolist():
                rows = slice(first_rows[index], first_rows[index] + counts[index])
                self._heed_course(rows, hop, verdicts[index : index + 1])
        return verdicts

    def course(self, rows: slice, hop: int | None) -> Course:
        """Of the long signal that has these rows."""
        own = self.by_row()[rows]
        return course_of(self.card, own.probabilities, own.unfamiliar, hop)

    def ranked(self, top_k: int) -> Ranking:
        """Of each row."""
        if top_k not in self._rankings:
            self._rankings[top_k] = self.by_row().ranked(top_k)
        return self._rankings[top_k]

    def _heed_course(self, rows: slice, hop: int | None, verdict: Verdicts) -> None:
        """Amends, in place, the verdict of the long signal that has these rows."""
        own, course = self.by_row()[rows], self.course(rows, hop)
        if course.deciding is not None:
            verdict.probabilities[0] = own.probabilities.mean(axis=0, where=course.deciding[:, np.newaxis])
            verdict.uncertain[:] = (
                confidence_of(self.card, verdict.probabilities) < self.card.calibration.uncertain_below
            )
            if verdict.unfamiliar is not None and own.unfamiliar is not None:
                verdict.unfamiliar |= own.unfamiliar[course.deciding].mean() > 0.5
                verdict.uncertain |= verdict.unfamiliar
        verdict.uncertain |= course.is_mixed

    def _verdicts(
        self, probabilities: Doubles, confidence: Doubles, blank: Marks | None, unfamiliar: Marks | None
    ) -> Verdicts:
        uncertain = confidence < self.card.calibration.uncertain_below
        for marks in (blank, unfamiliar):
            if marks is not None:
                uncertain |= marks
        return Verdicts(self.card, probabilities, uncertain, unfamiliar)


def _part(by_row: NDArray[Any] | None, rows: slice) -> NDArray[Any] | None:
    return None if by_row is None else by_row[rows]
