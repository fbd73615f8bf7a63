"""The shapes of /v1's answers, for the OpenAPI document and the routes that FastAPI serves."""

from typing import Literal

from pydantic import BaseModel, Field

from cnnserve.card import Card

_LABELS = "For a multi-label model: every label over its own threshold, which may be none."
_UNFAMILIAR = "It is unlike what the model learned from. Left out where the card has no detector."


class Column(BaseModel):
    number: int = Field(description="What to give as `column`.")
    name: str = Field(description="Empty if the file gives none.")


class Problem(BaseModel):
    error: str = Field(description="The cause, and what to do.")
    code: str = Field(description="A stable name for the kind of error.")
    columns: list[Column] | None = Field(None, description="The file's, where choosing among them would mend it.")


class Prediction(BaseModel):
    label: str
    index: int
    probability: float


class Window(Prediction):
    start: int = Field(description="The window's first sample, counted in the caller's own samples.")
    end: int = Field(description="One past its last sample.")
    peak: int | None = Field(None, description="The heartbeat's position, for a beat model.")
    labels: list[str] | None = Field(None, description=_LABELS)
    unfamiliar: bool | None = Field(None, description=_UNFAMILIAR)


class Segment(BaseModel):
    start: int = Field(description="Its first sample, counted in the caller's own samples.")
    end: int = Field(description="One past its last sample, which is where the next segment starts.")
    start_seconds: float | None = Field(None, description="Where the signal's rate is known.")
    end_seconds: float | None = None
    label: str = Field(description="One of the card's labels or, in an ECG, `pause` or `unreadable`.")
    probability: float | None = Field(description="The mean over its windows. Null for `pause` and `unreadable`.")
    stands_out: bool = Field(description="It differs from the rest of the signal by more than stray windows would.")
    unfamiliar: bool | None = Field(None, description=_UNFAMILIAR)


class Result(Prediction):
    uncertain: bool = Field(description="Do not act on this label unseen: unsure, unfamiliar, or not all one class.")
    unfamiliar: bool | None = Field(None, description=_UNFAMILIAR)
    top: list[Prediction]
    labels: list[str] | None = Field(None, description=_LABELS)
    sample_rate: float | None = Field(None, description="The rate that the signal was taken to have.")
    beat_counts: dict[str, int] | None = Field(None, description="An ECG's beats by label. Not for a card of format 1.")
    segments: list[Segment] | None = Field(None, description="`windows` as runs of one label. Not for format 1.")
    windows: list[Window] | None = Field(None, description="For a signal longer than the model's window.")


class Answer(BaseModel):
    model: str
    version: str
    results: list[Result] = Field(description="One for each input, in order.")


class FeatureMaps(BaseModel):
    layer: str
    shape: list[int] = Field(description="The layer's whole output: channels first.")
    channels: list[int] = Field(description="The most active channels, which `png` shows side by side.")
    png: str = Field(description="A data URL.")


class Overview(BaseModel):
    samples: int = Field(description="The signal's length, in the caller's own samples.")
    traces: list[list[float]] = Field(description="Evenly spaced points to plot, by channel.")


class Explained(Result):
    explained: Prediction = Field(description="The class that `heat` is about.")
    window: int = Field(description="Which of `windows` is explained; 0 for an image.")
    heat: list[list[float]] | list[float] = Field(description="0 to 1, at each pixel or sample of the model's input.")
    input: str | list[list[float]] = Field(description="As the model saw it: a PNG data URL, or samples by channel.")
    spectrogram: str | None = Field(None, description="As a PNG data URL, for a network that makes one of its signal.")
    feature_maps: list[FeatureMaps]
    overview: Overview | None = Field(None, description="For a signal with `windows`.")


class Explanation(BaseModel):
    model: str
    version: str
    results: list[Explained]


class LoadFailure(BaseModel):
    name: str
    version: str
    error: str


class ModelEntry(BaseModel):
    name: str
    version: str
    versions: list[str]
    candidate: str | None
    device: Literal["cpu", "cuda"]
    precision: Literal["float32", "int8"]
    card: Card | None
    failures: list[LoadFailure]


class ModelList(BaseModel):
    models: list[ModelEntry]
    failures: list[LoadFailure]
