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
    layers: "list[Layer]"


Layer = Annotated[
    Conv
    | Dense
    | Pool
    | GlobalPool
    | PyramidPool
    | SpectralPool
    | Activation
    | Dropout
    | BatchNorm
    | LocalResponseNorm
    | Flatten
    | Repeat,
    Field(discriminator="type"),
]
Repeat.model_rebuild()
