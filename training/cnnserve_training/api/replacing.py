"""What may be lost when a model is written: only an earlier model for the same task, unless the caller says so."""

import math
from dataclasses import dataclass
from pathlib import Path

from cnnserve.card import Card, InputSpec
from cnnserve.engine.loading import int8_path
from cnnserve.engine.onnx_file import read_onnx
from cnnserve.errors import BadModelError, UsageError
from cnnserve_training.notes import note
from cnnserve_training.options import in_command, option

# What a model's callers depend on. Scaling and framing are the model's own business.
_SIGNAL_FIELDS = ("channels", "channel_names", "sample_rate")
_SIZE_FIELDS = ("channels", "height", "width", "length", "before", "after")
_RATE_TOLERANCE = 0.01  # a rate may be measured from a clock


@dataclass(frozen=True)
class Replaced:
    """The files that writing a model will replace or remove."""

    cards: dict[Path, Card]  # of those that must be for the same task
    int8: Path | None

    def require_labels(self, labels: list[str]) -> None:
        for path, card in self.cards.items():
            if card.labels != labels:
                how = "its labels in another order" if sorted(card.labels) == sorted(labels) else "other labels"
                listed = ", ".join(card.labels[:6]) + (", ..." if len(card.labels) > 6 else "")
                raise _refusal(path, f"holds a model with {how} ({listed})")

    def require_input(self, spec: InputSpec, *, resized_from: str | None = None) -> None:
        """`resized_from` names a data set from which `auto` chose the size, and may choose anew as it grows."""
        for path, card in self.cards.items():
            fields = ["kind", *(() if spec.kind == "image" else _SIGNAL_FIELDS)]
            if not resized_from or (card.provenance.source, card.provenance.dataset) != ("auto", resized_from):
                fields += _SIZE_FIELDS
            for field in fields:
                old, new = getattr(card.input, field, None), getattr(spec, field, None)
                if _differ(old, new):
                    raise _refusal(path, f"holds a model with another input ({field} {old}, not {new})")

    def note_lost_int8(self, written: Path | None) -> None:
        if self.int8 and not written:
            note(f"removed {self.int8}: it was made from the model that was replaced, and the new one has no int8 file")


def replaced_by(out: Path, overwrite: object) -> Replaced:
    """Refuses a file that is not a model with a card."""
    if not isinstance(overwrite, bool):
        raise UsageError(f"`overwrite` is True or False, not {overwrite!r}")
    existing = [path for path in (out, int8_path(out)) if path.is_file() and path.stat().st_size]
    cards = {} if overwrite else {path: _card_in(path) for path in existing}
    return Replaced(cards, int8_path(out) if int8_path(out) in existing else None)


def _card_in(path: Path) -> Card:
    try:
        card = read_onnx(path).card
    except BadModelError as error:
        raise _refusal(path, "exists, and is not a model that this release of cnnserve can read") from error
    if card is None:
        raise _refusal(path, "exists, and was not written by cnnserve")
    return card


def _differ(old: object, new: object) -> bool:
    if old is None:  # the old card did not say
        return False
    if isinstance(old, float) and isinstance(new, float):
        return not math.isclose(old, new, rel_tol=_RATE_TOLERANCE)
    return old != new


def _refusal(path: Path, problem: str) -> UsageError:
    overwrite = "--overwrite" if in_command() else "overwrite=True"
    return UsageError(f"{path} {problem}: choose another {option('out')}, or give {overwrite} to replace it")
