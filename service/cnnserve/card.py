"""The model card: all that is needed to serve a model, stored as JSON in its ONNX metadata."""

import json
from functools import cached_property
from typing import Annotated, ClassVar, Final, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from cnnserve.arrays import Floats
from cnnserve.errors import BadModelError, describe_invalid

METADATA_KEY = "cnnserve.card"
FORMAT_VERSION: Final = 2

Share = Annotated[float, Field(ge=0, le=1)]
Framing = Literal["stretch", "pad", "crop", "ink"]
MeasuredOn = Literal["test", "validation", "cross-validation"]


class Strict(BaseModel):
    """An unknown key is an error: ignoring one could silently skip a preprocessing step."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class _Input(Strict):
    rows_are_events: ClassVar[bool] = False  # each row has a class of its own, and is not one view of the input's


class _Standardised(_Input):
    channels: PositiveInt
    mean: tuple[float, ...]
    std: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _one_value_a_channel(self) -> Self:
        if not len(self.mean) == len(self.std) == self.channels:
            raise ValueError(f"mean and std need one value for each of the {self.channels} channels")
        return self


class ImageInput(_Standardised):
    """Pixels are scaled to 0..1, then standardised with `mean` and `std`."""

    kind: Literal["image"]
    channels: Literal[1, 3]
    height: PositiveInt
    width: PositiveInt
    framing: Framing
    crop_share: Annotated[float, Field(gt=0, le=1)]
    interpolation: Literal["bilinear", "bicubic", "lanczos"]
    background: Annotated[int, Field(ge=0, le=255)]

    @model_validator(mode="after")
    def _ink_is_grey(self) -> Self:
        if self.framing == "ink" and self.channels != 1:
            raise ValueError("ink framing needs one channel")
        return self

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self.height, self.width

    @cached_property
    def framed_shape(self) -> tuple[int, ...] | None:
        """Of the pixels (channels last) that framing would leave as they are, if there are any."""
        if self.framing == "ink" or self.crop_share < 1:
            return None
        return (self.height, self.width) if self.channels == 1 else (self.height, self.width, 3)


class SignalInput(_Standardised):
    """Windows of `length` samples, `hop` apart."""

    kind: Literal["signal"]
    length: PositiveInt
    hop: PositiveInt
    sample_rate: PositiveFloat | None
    standardise_each_window: bool
    min_length: PositiveInt | None = None  # a shorter signal than `length` is padded, if it has this many samples
    min_sample_rate: PositiveFloat | None = None
    channel_names: tuple[Annotated[str, Field(min_length=1)], ...] | None = None  # each a name or a pattern
    any_lone_channel: bool = False  # whether a file's only channel is taken whatever its name
    mix_down: bool = False  # whether stereo is averaged into the one channel
    find_sound: bool = False  # whether the quiet before and after a sound is left out

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        if (
            self.channel_names is not None
            and not len(self.channel_names) == len({*self.channel_names}) == self.channels
        ):
            raise ValueError(f"channel_names needs a different name for each of the {self.channels} channels")
        if self.mix_down and self.channels != 1:
            raise ValueError("mix_down needs one channel")
        if self.min_length and self.min_length > self.length:
            raise ValueError("min_length cannot be above length")
        if self.min_sample_rate and self.min_sample_rate > (self.sample_rate or 0):
            raise ValueError("min_sample_rate needs a sample_rate that is at least as high")
        return self

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self.length


class BeatInput(_Input):
    """One window for each heartbeat of a single-lead ECG. `inputs.beats` defines the channels."""

    rows_are_events: ClassVar[bool] = True
    p_wave_seconds: ClassVar[tuple[float, float]] = 0.267, 0.067  # from and to how long before the peak

    kind: Literal["beats"]
    sample_rate: Annotated[float, Field(ge=100)]
    before: PositiveInt
    after: PositiveInt
    min_seconds: Annotated[float, Field(ge=3)]
    finder: Literal["sleepecg", "energy"] = "sleepecg"
    context: Literal["basic", "full"] = "basic"

    @model_validator(mode="after")
    def _holds_the_p_wave(self) -> Self:
        least = round(self.p_wave_seconds[0] * self.sample_rate)
        if self.context == "full" and self.before < least:
            raise ValueError(f"a full context looks at the P wave, so `before` must be at least {least}")
        return self

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return 9 if self.context == "full" else 6, self.before + self.after


InputSpec = Annotated[ImageInput | SignalInput | BeatInput, Field(discriminator="kind")]


class Calibration(Strict):
    temperature: PositiveFloat
    uncertain_below: Share


class Goal(Strict):
    label: str
    measure: Literal["recall", "precision"]
    least: Annotated[float, Field(gt=0, le=1)]


class Rule(Strict):
    """A decision that was set to meet goals. For a multi-label model, the card's thresholds are what was set."""

    goals: list[Goal]
    weights: list[PositiveFloat] | None  # the answer is the class with the highest probability times its weight


class Detector(Strict):
    """The graph's second output has a column for each view of the input: how far it is from the training data."""

    views: list[str]
    row_limits: list[PositiveFloat]  # past any of these, a picture, window or beat is unfamiliar
    mean_limits: list[PositiveFloat]  # likewise for the mean over a signal of `usual_rows` windows or more
    usual_rows: PositiveInt

    @model_validator(mode="after")
    def _limits_for_each_view(self) -> Self:
        if not len(self.views) == len(self.row_limits) == len(self.mean_limits):
            raise ValueError("a detector needs limits for each of its views")
        return self


class ClassQuality(Strict):
    count: int
    precision: Share | None
    recall: Share | None


class Quality(Strict):
    """Measured on this very file, through the serving code; or in cross-validation, on the members of its ensemble."""

    split: MeasuredOn
    count: int
    refused: int = 0  # of `count`. They count as wrong in `accuracy` and in recall
    accuracy: Share
    window_accuracy: Share | None = None  # where signals have several windows
    calibration_error: Share
    uncertain_share: Share
    unfamiliar_share: Share | None = None  # where the card has a detector
    classes: list[ClassQuality]


class Baseline(Strict):
    """What the model answered on validation data. Drift is measured against it."""

    class_shares: list[Share]
    mean_confidence: Share


class Provenance(Strict):
    source: str
    dataset: str | None = None
    credit: str | None = None
    seed: int | None = None
    recipe: dict[str, object] | None = None
    versions: dict[str, str] = {}


class LayerSummary(Strict):
    name: str
    shape: tuple[int, ...]
    parameters: int
    multiply_adds: int


class Reference(Strict):
    """The exporter's logits for `reference_inputs(seed, ...)`."""

    seed: Annotated[int, Field(ge=0, lt=2**32)]
    logits: Annotated[list[list[float]], Field(min_length=1, max_length=16)]


class Card(Strict):
    format_version: Literal[1, 2]  # 2 only adds fields, whose defaults are what 1 means
    description: str
    labels: Annotated[list[str], Field(min_length=2)]
    input: InputSpec
    precision: Literal["float32", "int8"]
    calibration: Calibration
    thresholds: list[Share] | None = None  # of a multi-label model: each label holds from its own probability on
    rule: Rule | None = None
    detector: Detector | None = None
    background: str | None = None  # the label of a long signal in which nothing happens
    stray_share: Annotated[float, Field(gt=0, lt=1)] | None = None  # of validation windows: those labelled wrongly
    quality: Quality | None
    baseline: Baseline | None
    provenance: Provenance
    reference: Reference
    layers: list[LayerSummary]
    feature_maps: list[str]  # the graph's names for the outputs of its convolution layers
    quantised_from: str | None = None  # `weights_id` of the float32 file, so that a stale int8 file is never served
    weights_id: str

    @model_validator(mode="after")
    def _one_value_a_label(self) -> Self:
        rows = [*self.reference.logits, *([self.baseline.class_shares] if self.baseline else [])]
        rows += [each for each in (self.thresholds, self.rule.weights if self.rule else None) if each is not None]
        if any(len(row) != len(self.labels) for row in rows):
            raise ValueError("reference logits, baseline shares, thresholds and weights need one value for each label")
        if self.multi_label and (self.input.rows_are_events or self.background or (self.rule and self.rule.weights)):
            raise ValueError("a multi-label model has no beats, no background and no weights")
        if self.background is not None and (self.background not in self.labels or self.input.kind != "signal"):
            raise ValueError("background must be one of the labels of a signal model")
        return self

    @property
    def multi_label(self) -> bool:
        """Whether each label holds or not on its own."""
        return self.thresholds is not None

    @property
    def has_segments(self) -> bool:
        """Without them, a long signal's answer is only its windows and their mean."""
        return self.format_version > 1 and self.thresholds is None


def parse_card(text: str) -> Card:
    try:
        fields = json.loads(text)
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise BadModelError(f"its card has format {version}; this release reads {FORMAT_VERSION}: upgrade cnnserve")
        return Card.model_validate(fields)
    except ValidationError as error:
        raise BadModelError(f"its card is invalid: {describe_invalid(error)}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BadModelError("its card is not a JSON object with a format_version") from error


def reference_inputs(seed: int, count: int, shape: tuple[int, ...]) -> Floats:
    # RandomState's stream is frozen across NumPy releases; Generator's is not.
    return np.random.RandomState(seed).standard_normal((count, *shape)).astype(np.float32)
