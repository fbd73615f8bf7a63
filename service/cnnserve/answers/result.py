"""A model's answer for one input."""

from dataclasses import dataclass
from typing import Any

import orjson

Fields = dict[str, Any]

WINDOWS_IN_STEP = 2048  # all of a day's at once would hold the interpreter lock for a tenth of a second


def listed_json(entries: object) -> orjson.Fragment:
    """Stands, within a list, for all the entries of a list or an array."""
    return orjson.Fragment(orjson.dumps(entries, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1])


@dataclass(frozen=True, slots=True)
class Prediction:
    label: str
    index: int
    probability: float


@dataclass(frozen=True, slots=True)
class Window(Prediction):
    """Part of a long signal. Places count the caller's own samples."""

    start: int
    end: int  # one past its last sample
    peak: int | None = None  # the heartbeat's place, for a beat model
    unfamiliar: bool | None = None
    labels: list[str] | None = None  # for a multi-label model


@dataclass(frozen=True, slots=True)
class Segment:
    """A run of one label in a long signal. Places count the caller's own samples."""

    start: int
    end: int  # one past its last sample
    label: str  # for an ECG, also "pause" or "unreadable", which have no probability
    probability: float | None
    stands_out: bool  # from the rest of the signal, by more than stray windows would
    start_seconds: float | None = None
    end_seconds: float | None = None
    unfamiliar: bool | None = None


class Result:
    """A typed view of the very fields that the server sends."""

    __slots__ = ("fields",)

    def __init__(self, fields: Fields) -> None:
        self.fields = fields

    @property
    def label(self) -> str:
        return str(self.fields["label"])

    @property
    def index(self) -> int:
        return int(self.fields["index"])

    @property
    def probability(self) -> float:
        return float(self.fields["probability"])

    @property
    def labels(self) -> list[str]:
        """Of a multi-label model, every label over its threshold, which may be none. Of any other, `label` alone."""
        return list(self.fields.get("labels", [self.label]))

    @property
    def uncertain(self) -> bool:
        """Don't act on this label unseen."""
        return bool(self.fields["uncertain"])

    @property
    def unfamiliar(self) -> bool | None:
        """Whether the input is unlike what the model learned from. None if its card has no detector."""
        return self.fields.get("unfamiliar")

    @property
    def top(self) -> list[Prediction]:
        """The likeliest `top_k` classes, in order."""
        return [Prediction(**each) for each in self.fields["top"]]

    @property
    def sample_rate(self) -> float | None:
        """The rate that the signal was taken to have."""
        return self.fields.get("sample_rate")

    @property
    def windows(self) -> list[Window]:
        """Of a signal longer than the model's window. Otherwise empty."""
        return [Window(**each) for each in self.fields.get("windows", ())]

    @property
    def segments(self) -> list[Segment]:
        """The same signal as runs of one label. Empty for a card of format 1."""
        return [Segment(**each) for each in self.fields.get("segments", ())]

    @property
    def beat_counts(self) -> dict[str, int]:
        """An ECG's beats by label. Otherwise empty, as for a card of format 1."""
        return dict(self.fields.get("beat_counts", {}))

    def to_dict(self) -> Fields:
        """A copy, equal to the result that HTTP gives."""
        copy: Fields = orjson.loads(orjson.dumps(self.fields))
        return copy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.fields == other.fields

    def __repr__(self) -> str:
        summary = f"label={self.label!r}, probability={self.probability}, uncertain={self.uncertain}"
        several = f"labels={self.labels}, " if "labels" in self.fields else ""
        return f"{type(self).__name__}({several}{summary})"
