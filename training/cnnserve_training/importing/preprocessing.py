"""What a user states about the inputs of a model from elsewhere, and the card's input that follows from it."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from cnnserve.card import Framing, InputSpec, Strict
from cnnserve.errors import UsageError, describe_invalid
from cnnserve_training.options import option, refuse_given

Interpolation = Literal["bilinear", "bicubic", "lanczos"]

_ONE_OR_SEVERAL = BeforeValidator(lambda values: np.ravel(values).tolist())


class Preprocessing(Strict):
    mean: Annotated[list[float], _ONE_OR_SEVERAL] | None = None
    std: Annotated[list[PositiveFloat], _ONE_OR_SEVERAL] | None = None
    size: Annotated[list[PositiveInt], Field(min_length=1, max_length=2), _ONE_OR_SEVERAL] | None = None
    channels: PositiveInt | None = None
    framing: Framing | None = None
    crop_share: float | None = None
    interpolation: Interpolation | None = None
    bgr: bool | None = None
    channels_last: bool | None = None
    sample_rate: PositiveFloat | None = None

    def sizes(self, axes: int) -> tuple[int, ...] | None:
        """A picture's height and width, or a signal's length. One number stands for a square."""
        if self.size is None:
            return None
        if len(self.size) > axes:
            raise UsageError(f"the input is a signal, so {option('size')} is one number: its length")
        return tuple(self.size * axes if len(self.size) == 1 else self.size)


def input_spec(shape: tuple[int, ...], stated: Preprocessing) -> InputSpec:
    """`shape` is that of one example, channels first."""
    channels, *sizes = shape
    is_image = len(sizes) == 2
    if stated.channels not in (None, channels):
        raise UsageError(f"{option('channels')} is {stated.channels}, but the model takes {channels}")
    if stated.bgr and not (is_image and channels == 3):
        raise UsageError(f"{option('bgr')} needs a model of pictures with three channels")
    if stated.mean is None or stated.std is None or (is_image and stated.framing is None):
        raise _not_stated(stated, is_image)

    fields = _image_fields(sizes, stated) if is_image else _signal_fields(sizes[0], stated)
    for name, values in (("mean", stated.mean), ("std", stated.std)):
        by_channel = values * channels if len(values) == 1 else values
        fields[name] = by_channel[::-1] if stated.bgr else by_channel  # a card's are in RGB order
    try:
        return TypeAdapter(InputSpec).validate_python(fields | {"channels": channels})
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error


def _image_fields(sides: list[int], stated: Preprocessing) -> dict[str, Any]:
    refuse_given("the model takes images", sample_rate=stated.sample_rate)
    if stated.framing != "crop" and stated.crop_share != 1:
        refuse_given(f"{stated.framing} framing does not crop", crop_share=stated.crop_share)
    return {
        "kind": "image",
        "height": sides[0],
        "width": sides[1],
        "framing": stated.framing,
        "crop_share": 1 if stated.crop_share is None else stated.crop_share,
        "interpolation": stated.interpolation or "bilinear",
        "background": 255,
    }


def _signal_fields(length: int, stated: Preprocessing) -> dict[str, Any]:
    refuse_given("the model takes signals", **stated.model_dump(include={"framing", "crop_share", "interpolation"}))
    window = {"length": length, "hop": length, "standardise_each_window": False}
    return {"kind": "signal", "sample_rate": stated.sample_rate, **window}


def _not_stated(stated: Preprocessing, is_image: bool) -> UsageError:
    needed = ["mean", "std", "framing"] if is_image else ["mean", "std"]
    missing = ", ".join(option(name) for name in needed if getattr(stated, name) is None)
    if is_image:
        imagenet = _example(mean="0.485,0.456,0.406", std="0.229,0.224,0.225", framing="crop", crop_share="0.875")
        plain = _example(mean="0", std="1", framing="stretch")
        examples = f"For ImageNet's usual: {imagenet}. For pixels of 0..1, resized whole: {plain}"
    else:
        examples = f"For samples as they are: {_example(mean='0', std='1')}"
    return UsageError(
        f"the model does not say how its inputs were prepared, and a guess could be wrong: give {missing}. {examples}"
    )


def _example(**values: str) -> str:
    return " ".join(option(name, value) for name, value in values.items())
