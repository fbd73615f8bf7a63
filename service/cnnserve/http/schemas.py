"""The shapes of /v1's answers, for the OpenAPI document and the routes that FastAPI serves."""

from typing import Literal

from pydantic import BaseModel, Field

from cnnserve.card import Card

_UNFAMILIAR = "It is unlike what the model learned from. Left out where the card has no detector."


class Problem(BaseModel):
    error: str = Field(description="The cause, and what to do.")
    code: str = Field(description="A stable name for the kind of error.")


class Prediction(BaseModel):
    label: str
    index: int
    probability: float


class Window(Prediction):
    start: int = Field(description="The window's first sample, counted in the caller's own samples.")
    end: int = Field(description="One past its last sample.")
    peak: int | None = Field(None, description="The heartbeat's position, for a beat model.")
    unfamiliar: bool | None = Field(None, description=_UNFAMILIAR)


class Result(Prediction):
    uncertain: bool = Field(description="Do not act on this label unseen: it is unsure, or unfamiliar.")
    unfamiliar: bool | None = Field(None, description=_UNFAMILIAR)
    top: list[Prediction]
    sample_rate: float | None = Field(None, description="The rate that the signal was taken to have.")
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
