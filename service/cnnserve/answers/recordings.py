"""What a long signal's windows or beats say when they are read in order."""

from dataclasses import dataclass

import numpy as np

from cnnserve.answers.stretches import Stretch, marked, of_other_classes, of_unfamiliar_rows
from cnnserve.arrays import Doubles, Marks
from cnnserve.card import Card, SignalInput

_UNMEASURED_STRAY_SHARE = 0.01
# The chance that an ordinary row is unfamiliar. Odd beats come in couplets and runs, which are still readable.
_UNFAMILIAR_WINDOW_SHARE, _UNFAMILIAR_BEAT_SHARE = 0.05, 0.2


@dataclass(frozen=True, slots=True)
class Course:
    """The stretches of one signal that stand out."""

    of_other_classes: Marks  # by row
    unfamiliar: Marks  # by row
    deciding: Marks | None  # the rows that give the signal its label, if not all do

    @property
    def is_mixed(self) -> bool:
        """Whether no one label can stand for the signal."""
        return bool(self.unfamiliar.any() or (self.deciding is None and self.of_other_classes.any()))


def course_of(card: Card, probabilities: Doubles, unfamiliar: Marks | None, hop: float | None) -> Course:
    """`hop` is in the model's samples, where it may not be the card's."""
    count, novelty = len(probabilities), 1.0
    events: list[Stretch] = []
    other = np.zeros(count, bool)
    if isinstance(card.input, SignalInput):  # beats are of several classes as a matter of course
        novelty = min(1, (hop or card.input.hop) / card.input.length)
        usual = card.labels.index(card.background) if card.background else int(probabilities.sum(axis=0).argmax())
        events = of_other_classes(probabilities, usual, card.stray_share or _UNMEASURED_STRAY_SHARE, novelty)
        other = marked(events, count) & (probabilities.argmax(axis=1) != usual)
    deciding = None
    if events and card.background:
        deciding = other & marked([max(events, key=lambda event: event.evidence)], count)
    by_chance = _UNFAMILIAR_BEAT_SHARE if card.input.rows_are_events else _UNFAMILIAR_WINDOW_SHARE
    strange = [] if unfamiliar is None else of_unfamiliar_rows(unfamiliar, by_chance, novelty)
    return Course(other, marked(strange, count), deciding)
