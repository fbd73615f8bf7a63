"""A recipe: the input, the network and how to train it, read from TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from cnnserve.card import InputSpec, Share, Strict
from cnnserve.errors import UsageError, describe_invalid
from cnnserve_training.network.layers import Layer

RECIPES = Path(__file__).parent / "recipes"
VALIDATION_SHARE = 0.1

Pooling = Literal["own", "average_and_max", "with_classes"]
ProbeName = Literal["samples", "spectrum", "kernels", "backbone"]


class Training(Strict):
    epochs: PositiveInt
    passes: PositiveInt = 1  # over the data in each epoch
    batch_size: Annotated[int, Field(ge=2)]
    optimizer: Literal["sgd", "adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat
    muon_rate: PositiveFloat = 0.05
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["constant", "one_cycle"] = "one_cycle"
    loss: Literal["cross_entropy", "logistic", "squared_error", "hinge"] = "cross_entropy"
    label_smoothing: Share = 0
    balance: Share = 0
    even_draws: Share = 0
    init: Literal["torch", "glorot", "he"] = "torch"
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = VALIDATION_SHARE
    small_size: PositiveInt | None = None
    small_share: Share = 0.6

    @property
    def evenness(self) -> float:
        """How far rare classes are weighted up in a fit that draws no batches."""
        return max(self.balance, self.even_draws)


class Augment(Strict):
    flip: bool = False
    flip_vertical: bool = False
    transpose: bool = False
    exposure: NonNegativeFloat = 0
    shift: NonNegativeInt = 0
    rotate: NonNegativeFloat = 0
    zoom: Annotated[float, Field(ge=0, lt=1)] = 0
    whole_samples: bool = False  # zooming takes the nearest sample, and so blurs nothing
    gain: Annotated[float, Field(ge=0, lt=1)] = 0
    noise: NonNegativeFloat = 0
    invert: Share = 0
    channels: PositiveInt | None = None
    tilt: NonNegativeFloat = 0
    noise_floor: NonNegativeFloat = 0
    mask: Share = 0


class Recipe(Strict):
    description: str = ""
    data: str | None = None
    classes: Annotated[int, Field(ge=2)] = 10  # for `inspect`; in training, the data decides
    background: str | None = None
    pretrained: str | None = None
    pooling: Pooling = "own"
    layers: tuple[Layer, ...] = ()
    members: Annotated[int, Field(ge=0, le=16)] = 1
    folds: bool = False
    probes: tuple[ProbeName, ...] = ()
    input: InputSpec
    training: Training
    augment: Augment = Augment()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.pretrained and self.layers:
            raise ValueError("a `pretrained` backbone brings its own layers: leave out `layers`")
        if not self.pretrained and self.pooling != "own":
            raise ValueError("`pooling` is for a `pretrained` backbone")
        if self.probes and not self.folds:
            raise ValueError("`probes` are weighed by their answers out of fold: add `folds = true`")
        if self.members < (2 if self.folds else 1) and (self.members or not self.probes):
            raise ValueError("`members` is at least 1, or 2 with `folds`; or 0 with `probes`")
        for probe in self.probes:
            if not (self.pretrained if probe == "backbone" else self.input.kind == "signal"):
                raise ValueError(f"the {probe} probe needs {'`pretrained`' if probe == 'backbone' else 'a signal'}")
        self._require_usable_augment()
        return self

    def _require_usable_augment(self) -> None:
        asked = self.augment.model_dump(exclude_defaults=True).keys()
        if self.input.kind != "image" and (idle := asked & {"flip_vertical", "transpose", "exposure"}):
            raise ValueError(f"augment.{min(idle)} is for pictures")
        if self.augment.transpose and self.input.shape[1] != self.input.shape[2]:
            raise ValueError("augment.transpose needs a square input")
        if not self.spectrogram and (idle := asked & {"tilt", "noise_floor", "mask"}):
            raise ValueError(f"augment.{min(idle)} needs a spectrogram as the first layer")

    @property
    def spectrogram(self) -> bool:
        return bool(self.layers) and self.layers[0].type == "spectrogram"

    def with_training(self, **fields: object) -> Recipe:
        return self.model_copy(update={"training": self.training.model_copy(update=fields)})


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def load_recipe(name: str) -> Recipe:
    path = RECIPES / f"{name}.toml" if name in recipe_names() else Path(name)
    if not path.is_file():
        raise UsageError(f"no recipe {name!r}: give a TOML file, auto, or one of {', '.join(recipe_names())}")
    try:
        return parse_recipe(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{name} is not valid TOML in UTF-8: {error}") from error


def parse_recipe(fields: dict[str, Any]) -> Recipe:
    if isinstance(listed := fields.get("layers"), list):
        for number, layer in enumerate(listed, start=1):  # one by one, to count layers from 1 as the builder does
            _validated(TypeAdapter(Layer), layer, f"layer {number}")
    if isinstance(spec := fields.get("input"), dict):
        fields = fields | {"input": _input_defaults(spec) | spec}
    recipe: Recipe = _validated(TypeAdapter(Recipe), fields, "recipe")
    return recipe


def _validated(adapter: TypeAdapter[Any], fields: object, subject: str) -> Any:
    try:
        return adapter.validate_python(fields)
    except ValidationError as error:
        raise UsageError(f"{subject}: {describe_invalid(error)}") from error


def _input_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    """A recipe may leave these out. The card always states them."""
    channels = spec["channels"] if isinstance(spec.get("channels"), int) else 1
    unscaled = {"channels": 1, "mean": [0] * channels, "std": [1] * channels}
    match spec.get("kind"):
        case "image":
            return unscaled | {"framing": "stretch", "crop_share": 1, "interpolation": "bicubic", "background": 255}
        case "signal":
            return unscaled | {"hop": spec.get("length"), "sample_rate": None, "standardise_each_window": False}
    return {}
