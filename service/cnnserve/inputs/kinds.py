"""The one table from a card's input to the code that prepares it."""

from cnnserve.card import InputSpec
from cnnserve.inputs.beats.kind import BeatKind
from cnnserve.inputs.image.kind import ImageKind
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.signal.kind import SignalKind

_KINDS: dict[str, type[InputKind]] = {"image": ImageKind, "signal": SignalKind, "beats": BeatKind}


def kind_of(spec: InputSpec) -> InputKind:
    return _KINDS[spec.kind](spec)
