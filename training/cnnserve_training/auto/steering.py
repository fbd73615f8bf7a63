"""What a user states about the input and the schedule. It overrules a recipe, and spares `auto` the choice."""

import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, PositiveFloat, PositiveInt

from cnnserve.card import Strict
from cnnserve.errors import UsageError
from cnnserve_training.auto.draft import Fields
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.options import option, refuse_given
from cnnserve_training.recipe import Recipe, parse_recipe

_LENGTH = re.compile(r"(?P<samples>\d{1,9})|(?P<time>\d{0,9}\.?\d+) ?(?P<unit>s|ms)")
_SECONDS = {"s": 1, "ms": 0.001}


def _a_length(text: str) -> str:
    if not _LENGTH.fullmatch(text):
        raise ValueError(f"{text!r} is not a whole number of samples, or a time like 1.5s or 200ms")
    return text


class Steering(Strict):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    epochs: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    window: Annotated[str, AfterValidator(_a_length)] | None = None
    hop: Annotated[str, AfterValidator(_a_length)] | None = None

    @property
    def schedule(self) -> Fields:
        return self.model_dump(exclude={"window", "hop"}, exclude_none=True)

    def windows_at(self, rate: float | None) -> Fields:
        """Those of the input's `length` and `hop` that were stated, in samples."""
        stated = {"length": ("window", self.window), "hop": ("hop", self.hop)}
        return {field: _in_samples(name, text, rate) for field, (name, text) in stated.items() if text}


def _in_samples(name: str, text: str, rate: float | None) -> int:
    match = _LENGTH.fullmatch(text)
    assert match
    if match["samples"]:
        samples = int(match["samples"])
    elif rate:
        samples = round(float(match["time"]) * _SECONDS[match["unit"]] * rate)
    else:
        raise UsageError(f"{option(name)} is a time, but the signals have no rate: give it in samples")
    if samples < 1:
        raise UsageError(f"{option(name)} {text} is less than one sample")
    return samples


def refuse_for_other_inputs(kind: str, steering: Steering, stated: Preprocessing) -> None:
    if kind != "image":
        refuse_given("the input is not a picture", size=stated.size, framing=stated.framing)
    if kind != "signal":
        refuse_given("the input is not cut into windows", window=steering.window, hop=steering.hop)


def steered(recipe: Recipe, steering: Steering, stated: Preprocessing) -> Recipe:
    """A written recipe, with what was stated in place of its own."""
    refuse_for_other_inputs(recipe.input.kind, steering, stated)
    if not recipe.members:
        refuse_given("the recipe has only probes, which need no schedule", **steering.schedule)
    spec = recipe.input.model_dump()
    if sides := stated.sizes(axes=2):
        spec |= {"height": sides[0], "width": sides[1]}
    if stated.framing not in (None, spec.get("framing")):
        spec |= {"framing": stated.framing, "crop_share": 1}
    if windows := steering.windows_at(spec.get("sample_rate")):
        length = windows.get("length", spec["length"])
        in_proportion = {"hop": max(1, spec["hop"] * length // spec["length"])}
        spec |= in_proportion | {"min_length": spec["min_length"] and min(spec["min_length"], length)} | windows
    training = recipe.training.model_dump() | steering.schedule
    return parse_recipe(recipe.model_dump() | {"input": spec, "training": with_muon_in_step(training, recipe)})


def with_muon_in_step(training: Fields, before: Recipe) -> Fields:
    """Under Muon most weights learn at its own rate, which must follow for a stated rate to mean anything."""
    if before.training.optimizer != "muon" or training["learning_rate"] == before.training.learning_rate:
        return training
    return training | {
        "muon_rate": before.training.muon_rate * training["learning_rate"] / before.training.learning_rate
    }
