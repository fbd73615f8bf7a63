"""One input's part of a batch's scores, in each form that an interface gives it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from cnnserve.answers.result import WINDOWS_IN_STEP, Fields, Result, listed_json
from cnnserve.answers.scores import DIGITS, Doubles, Ranking, Scores
from cnnserve.errors import BadInputError, about
from cnnserve.inputs.prepared import Prepared, Spans

OVERFLOW = "the input's values are so large that the model overflows: check their unit"
_MOST_SCORES_RANKED_TOGETHER = 2**17
_MOST_QUICK_ENTRIES = 400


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
        fields = self._overall()
        if spans := self.prepared.spans:
            fields["windows"] = [window for step in self._windows_in_steps(spans) for window in step]
        return Result(fields)

    def to_json(self) -> orjson.Fragment:
        """The result as text, without all its windows ever being Python objects at once."""
        fields = self._overall()
        if spans := self.prepared.spans:
            fields["windows"] = [listed_json(step) for step in self._windows_in_steps(spans)]
        return orjson.Fragment(orjson.dumps(fields))

    def probabilities(self) -> Doubles:
        """Of every class, in the card's order."""
        verdicts = self.scores.by_input([0]) if self.prepared.spans else self.scores.by_row()
        return np.asarray(verdicts.probabilities[self.row])

    def label(self) -> str:
        return self.scores.card.labels[self.probabilities().argmax()]

    def logits(self) -> NDArray[Any]:
        """For a long signal, logits that give its mean probabilities."""
        if not self.prepared.spans:
            return np.asarray(self.scores.logits[self.row])
        logarithms = np.log(self.probabilities().clip(min=1e-30))
        return np.asarray(logarithms * self.scores.card.calibration.temperature, np.float32)

    def _overall(self) -> Fields:
        prepared = self.prepared
        if prepared.spans:
            fields = self._summary(self.scores.by_input([0]).ranked(prepared.top_k))
        else:
            fields = self._summary(self.scores.ranked(prepared.top_k))
        if prepared.sample_rate:
            fields["sample_rate"] = prepared.sample_rate
        return fields

    def _summary(self, ranking: Ranking) -> Fields:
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
        labels, by_row = self.scores.card.labels, self.scores.by_row().probabilities[rows]
        columns = spans.starts[rows], spans.ends[rows], by_row.argmax(axis=1), by_row.max(axis=1).round(DIGITS)
        windows = [
            {"start": start, "end": end, "label": labels[index], "index": index, "probability": probability}
            for start, end, index, probability in zip(*(column.tolist() for column in columns), strict=True)
        ]
        if spans.peaks is not None:
            for window, peak in zip(windows, spans.peaks[rows].tolist(), strict=True):
                window["peak"] = peak
        if (unfamiliar := self.scores.by_row().unfamiliar) is not None:
            for window, mark in zip(windows, unfamiliar[rows].tolist(), strict=True):
                window["unfamiliar"] = mark
        return windows


def are_few(answers: list[Answer]) -> bool:
    """Whether they can be written out within about a millisecond."""
    entries = 0
    for answer in answers:
        entries += len(answer.prepared.rows) + answer.prepared.top_k
    return entries <= _MOST_QUICK_ENTRIES
