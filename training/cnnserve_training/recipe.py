"""A recipe: the input, the network and how to train it, read from TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from cnnserve.card import InputSpec, Share, Strict
from cnnserve.errors import UsageError, describe_invalid
from cnnserve_training.network.layers import Layer

RECIPES = Path(__file__).parent / "recipes"


class Training(Strict):
    epochs: PositiveInt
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
    init: Literal["torch", "glorot", "he"] = "torch"
    validation_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    small_size: PositiveInt | None = None
    small_share: Share = 0.6


class Augment(Strict):
    flip: bool = False
    shift: NonNegativeInt = 0
    rotate: NonNegativeFloat = 0
    zoom: Annotated[float, Field(ge=0, lt=1)] = 0
    gain: Annotated[float, Field(ge=0, lt=1)] = 0
    noise: NonNegativeFloat = 0
    invert: Share = 0
    channels: PositiveInt | None = None


class Recipe(Strict):
    description: str = ""
    data: str | None = None
    classes: Annotated[int, Field(ge=2)] = 10  # for `inspect`; in training, the data decides
    pretrained: str | None = None
    layers: tuple[Layer, ...] = ()
    members: Annotated[int, Field(ge=1, le=16)] = 1
    input: InputSpec
    training: Training
    augment: Augment = Augment()

    def with_epochs(self, epochs: int | None) -> "Recipe":
        training = self.training.model_copy(update={"epochs": epochs or self.training.epochs})
        return self.model_copy(update={"training": training})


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
