"""The layers that a recipe can list."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from cnnserve.card import Strict

ActivationName = Literal["relu", "sigmoid", "tanh", "gaussian", "gelu"]


class Weighted(Strict):
    batch_norm: bool = False
    activation: ActivationName | None = None


class Conv(Weighted):
    type: Literal["conv"]
    channels: PositiveInt | None = None  # None: one for each class
    kernel: PositiveInt
    stride: PositiveInt = 1
    padding: NonNegativeInt = 0
    groups: PositiveInt = 1
    dilation: PositiveInt = 1


class Dense(Weighted):
    type: Literal["dense"]
    units: PositiveInt | None = None  # None: one for each class


class Pool(Strict):
    """A stride below the size makes the windows overlap."""

    type: Literal["max_pool", "average_pool", "stochastic_pool", "mixed_pool"]
    size: PositiveInt
    stride: PositiveInt | None = None  # None: the size


class GlobalPool(Strict):
    type: Literal["global_pool"]
    mode: Literal["average", "max"] = "average"


class PyramidPool(Strict):
    type: Literal["pyramid_pool"]
    levels: Annotated[list[PositiveInt], Field(min_length=1)]


class SpectralPool(Strict):
    type: Literal["spectral_pool"]
    size: PositiveInt  # of the output


class Spectrogram(Strict):
    """A signal as a picture: bands by frames, in decibels. Frames overlap by half."""

    type: Literal["spectrogram"]
    frame: Annotated[int, Field(ge=4, multiple_of=2)]
    bands: PositiveInt
    mel_rate: PositiveFloat | None = None  # the signal's rate, for bands on the mel scale. None: of equal width
    from_peak: bool = False  # whether the loudest cell is 0 dB, so that the signal's level plays no part


class Slopes(Strict):
    """Beside each channel of a signal, its change from the sample before."""

    type: Literal["slopes"]


class Activation(Strict):
    type: ActivationName


class Dropout(Strict):
    type: Literal["dropout"]
    rate: Annotated[float, Field(ge=0, lt=1)]


class BatchNorm(Strict):
    type: Literal["batch_norm"]


class LocalResponseNorm(Strict):
    type: Literal["local_response_norm"]
    size: PositiveInt = 5
    alpha: PositiveFloat = 1e-4
    beta: PositiveFloat = 0.75
    k: PositiveFloat = 2.0


class Flatten(Strict):
    type: Literal["flatten"]


class Repeat(Strict):
    type: Literal["repeat"]
    times: PositiveInt
    widen: PositiveInt = 1  # each round multiplies the convolutions' channels by this
    layers: list[Layer]


Layer = Annotated[
    Conv
    | Dense
    | Pool
    | GlobalPool
    | PyramidPool
    | SpectralPool
    | Spectrogram
    | Slopes
    | Activation
    | Dropout
    | BatchNorm
    | LocalResponseNorm
    | Flatten
    | Repeat,
    Field(discriminator="type"),
]
Repeat.model_rebuild()
