"""The memory that a prepared input takes on its way through a model, and as an answer."""

import math

from cnnserve.card import Card
from cnnserve.inputs.prepared import Prepared

_PER_SCORE = 20  # logits before and after they are joined, and probabilities in double precision
_PER_RANKED_SCORE = 16
_PER_WINDOW = 64  # its place and its verdict
_JSON_COPIES = 3
_EXPLANATION = 12 * 2**20  # its pictures, and the overview of a long signal


class Footprint:
    def __init__(self, card: Card, batch_rows: int) -> None:
        self.row = 4 * math.prod(card.input.shape)
        self._classes, self._batch_rows = len(card.labels), batch_rows
        entry = _JSON_COPIES * (100 + max(len(label.encode()) for label in card.labels))
        self._window = _PER_SCORE * self._classes + _PER_WINDOW + entry
        if card.has_segments:  # at worst, each window is one
            self._window += entry
        self._verdict = (_PER_SCORE + _PER_RANKED_SCORE) * self._classes + 1000
        self._listed_class = 100 + entry

    def answer(self, prepared: Prepared) -> int:
        listed = prepared.top_k if prepared.top_k < self._classes else self._classes
        return (
            self._verdict + listed * self._listed_class + (len(prepared.rows) * self._window if prepared.spans else 0)
        )

    def queued(self, inputs: list[Prepared]) -> int:
        """With all their rows made at once."""
        size = 0
        for prepared in inputs:
            size += len(prepared.rows) * self.row + self.answer(prepared)
        return size

    def explanation(self, prepared: Prepared) -> int:
        """Its heat, as lists and as text, and all the windows as Python objects."""
        return _EXPLANATION + 32 * self.row + 3 * self.answer(prepared)

    def explaining(self) -> int:
        """The batches of trials, and the feature maps."""
        return (3 * self._batch_rows + 64) * self.row
