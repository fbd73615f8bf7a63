"""What a card needs to find events in long signals: its background class, and how often windows stray."""

import re

import numpy as np

from cnnserve.answers.scores import Scores
from cnnserve.arrays import Integers
from cnnserve.card import InputSpec, SignalInput
from cnnserve.errors import UsageError
from cnnserve_training.notes import note
from cnnserve_training.options import option, refuse_given

_USUAL_NAME = re.compile(
    r"(normal|healthy|ok|okay|good|nominal|baseline|background|idle|none|nothing|silence"
    r"|no(fault|defect|event|anomaly)|faultfree|undamaged|intact)(baseline|operation|condition|state|noise|bearing)?"
)
_PRIOR_STRAYS, _PRIOR_WINDOWS = 0.2, 20  # a few faultless windows do not show that none ever strays


def choose_background(
    stated: object, labels: list[str], spec: InputSpec, multi_label: bool = False, by_name: bool = False
) -> str | None:
    """An empty text states that there is none."""
    if multi_label or not isinstance(spec, SignalInput):
        refuse_given(
            "only a model that gives windows of a signal one label each has a background class", background=stated
        )
        return None
    if stated is None:
        return _named_as_usual(labels) if by_name else None
    if stated != "" and str(stated) not in labels:
        raise UsageError(f"{option('background')} {stated!r} is not a class: choose from {', '.join(labels[:20])}")
    return str(stated) or None


def _named_as_usual(labels: list[str]) -> str | None:
    named = [label for label in labels if _USUAL_NAME.fullmatch(re.sub(r"[\W\d_]", "", label.lower()))]
    if len(named) == 1:
        note(
            f"chose the background class: {named[0]}, by its name. In a long signal, a stretch of another class that "
            f"stands out decides the label. An empty {option('background')} turns that off"
        )
        return named[0]
    if named:
        note(f"chose no background class, as {' and '.join(named)} could each be it: give {option('background')}")
    return None


def stray_share(scores: Scores, targets: Integers) -> float | None:
    """Of the background's windows, or of all where there is no such class, those that get another label."""
    card = scores.card
    if card.multi_label or not isinstance(card.input, SignalInput):
        return None
    strays = scores.logits.argmax(axis=1) != targets
    if card.background:
        strays = strays[targets == card.labels.index(card.background)]
    return float(f"{(np.count_nonzero(strays) + _PRIOR_STRAYS) / (len(strays) + _PRIOR_WINDOWS):.3g}")
