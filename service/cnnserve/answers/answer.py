"""One input's part of a batch's scores, in each form that an interface gives it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from cnnserve.answers.decisions import logits_of, names_of
from cnnserve.answers.result import WINDOWS_IN_STEP, Fields, Result, listed_json
from cnnserve.answers.scores import DIGITS, Ranking, Scores, Verdicts
from cnnserve.answers.segments import Segments
from cnnserve.arrays import Doubles
from cnnserve.errors import BadInputError, about
from cnnserve.inputs.prepared import Prepared, Spans

OVERFLOW = "the input's values are so large that the model overflows: check their unit"
_MOST_SCORES_RANKED_TOGETHER = 2**17
_MOST_QUICK_ENTRIES = 400
_SEGMENTS_AS_ENTRIES = 100  # finding even a few takes as long as writing this many


class Answer:
    __slots__ = ("prepared", "row", "scores")

    def __init__(self, prepared: Prepared, scores: Scores, first_row: int) -> None:
        count = len(prepared.rows)
        if scores.overflowed is not None and scores.overflowed[first_row : first_row + count].any():
            raise about(prepared.name, BadInputError(OVERFLOW))
        self.prepared = prepared
        # A lone row stays in its batch, whose ranking is made once for all. A long signal takes its own rows out.
        if prepared.spans or scores.logits.size > _MOST_SCORES_RANKED_TOGETHER:
            scores, first_row = scores[first_row : first_row + count], 0
        self.scores, self.row = scores, first_row

    def result(self) -> Result:
        return Result(self._fields(_as_objects))

    def to_json(self) -> orjson.Fragment:
        """The result as text, without all its windows ever being Python objects at once."""
        return orjson.Fragment(orjson.dumps(self._fields(_as_text)))

    def verdict(self) -> Verdicts:
        """Of one row."""
        spans = self.prepared.spans
        return self._overall(spans) if spans else self.scores.by_row()[self.row : self.row + 1]

    def probabilities(self) -> Doubles:
        """Of every class, in the card's order."""
        return np.asarray(self.verdict().probabilities[0])

    def labels(self) -> list[str]:
        """Only a multi-label model may give more or fewer than one."""
        return names_of(self.scores.card, self.verdict().said()[0])

    def logits(self) -> NDArray[Any]:
        """For a long signal, logits that give its probabilities."""
        if not self.prepared.spans:
            return np.asarray(self.scores.logits[self.row])
        return logits_of(self.scores.card, self.probabilities()).astype(np.float32)

    def summary(self) -> Fields:
        """The result, without the parts of a long signal."""
        prepared, spans = self.prepared, self.prepared.spans
        overall = self._overall(spans) if spans else None
        fields = self._ranked_fields((overall or self.scores).ranked(prepared.top_k))
        if self.scores.card.thresholds is not None:
            fields["labels"] = names_of(self.scores.card, (overall or self.verdict()).said()[0])
        if prepared.sample_rate:
            fields["sample_rate"] = prepared.sample_rate
        return fields

    def _fields(self, listed: Callable[[Iterator[list[Fields]]], list[Any]]) -> Fields:
        scores, spans, fields = self.scores, self.prepared.spans, self.summary()
        if spans and scores.card.has_segments:
            segments = Segments(scores.card.labels, spans, scores.by_row(), scores.course(slice(None), spans.hop))
            if segments.beat_counts:
                fields["beat_counts"] = segments.beat_counts
            fields["segments"] = listed(segments.in_steps())
        if spans:
            fields["windows"] = listed(self._windows_in_steps(spans))
        return fields

    def _overall(self, spans: Spans) -> Verdicts:
        verdicts = self.scores.by_input([0], spans.hop)
        if spans.gaps and self.scores.card.has_segments:
            verdicts.uncertain[0] = True
        return verdicts

    def _ranked_fields(self, ranking: Ranking) -> Fields:
        labels, probabilities = self.scores.card.labels, ranking.probabilities[self.row]
        top = [
            {"label": labels[index], "index": index, "probability": probabilities[rank]}
            for rank, index in enumerate(ranking.indices[self.row])
        ]
        uncertain = ranking.uncertain[self.row]
        if ranking.unfamiliar is None:
            return {**top[0], "uncertain": uncertain, "top": top}
        return {**top[0], "uncertain": uncertain, "unfamiliar": ranking.unfamiliar[self.row], "top": top}

    def _windows_in_steps(self, spans: Spans) -> Iterator[list[Fields]]:
        for start in range(0, len(self.scores), WINDOWS_IN_STEP):
            yield self._windows(spans, slice(start, start + WINDOWS_IN_STEP))

    def _windows(self, spans: Spans, rows: slice) -> list[Fields]:
        labels, by_row = self.scores.card.labels, self.scores.by_row()[rows]
        classes, probabilities = by_row.chosen()
        columns = spans.starts[rows], spans.ends[rows], classes, probabilities.round(DIGITS)
        windows = [
            {"start": start, "end": end, "label": labels[index], "index": index, "probability": probability}
            for start, end, index, probability in zip(*(column.tolist() for column in columns), strict=True)
        ]
        if self.scores.card.multi_label:
            for window, marks in zip(windows, by_row.said(), strict=True):
                window["labels"] = names_of(self.scores.card, marks)
        if spans.peaks is not None:
            for window, peak in zip(windows, spans.peaks[rows].tolist(), strict=True):
                window["peak"] = peak
        if (unfamiliar := self.scores.by_row().unfamiliar) is not None:
            for window, mark in zip(windows, unfamiliar[rows].tolist(), strict=True):
                window["unfamiliar"] = mark
        return windows


def _as_objects(steps: Iterator[list[Fields]]) -> list[Fields]:
    return [entry for step in steps for entry in step]


def _as_text(steps: Iterator[list[Fields]]) -> list[orjson.Fragment]:
    return [listed_json(step) for step in steps]


def are_few(answers: list[Answer]) -> bool:
    """Whether they can be written out within about a millisecond."""
    entries = 0
    for answer in answers:
        entries += len(answer.prepared.rows) + answer.prepared.top_k
        if answer.prepared.spans:
            entries += _SEGMENTS_AS_ENTRIES
    return entries <= _MOST_QUICK_ENTRIES
