"""Trials that settle how pictures are framed, and which changes to them keep the label."""

import re
from collections.abc import Callable

from torch import Tensor, nn

from cnnserve.card import Framing, ImageInput
from cnnserve_training.auto.draft import Fields
from cnnserve_training.auto.image_survey import ImageSurvey
from cnnserve_training.auto.trials import Trials
from cnnserve_training.evidence import Outcome
from cnnserve_training.fitting.augment import exposed
from cnnserve_training.fitting.probes import features_of
from cnnserve_training.notes import note

_LEAST_SKILL, _SKILL_KEPT = 0.05, 0.85  # mean recall above chance, and the share of it that a change must leave
_STOPS = 0.5  # of exposure
# A probe that cannot tell two such classes apart cannot show that mirroring swaps them.
_NAMES_A_DIRECTION = re.compile(
    r"left|right|clockwise|upside|mirror|flip|rotat|degree|(?<![a-z])(up|down)(?![a-z])", re.I
)


def probed(
    extractor: nn.Module, spec: ImageInput, trials: Trials, *changes: Callable[[Tensor], Tensor]
) -> list[Outcome]:
    """For the pictures as they are, and then after each change."""
    examples, device = trials.examples(spec), trials.hardware.device
    extractor.to(device).eval()

    def after(change: Callable[[Tensor], Tensor]) -> Tensor:
        return features_of(lambda pictures: extractor(change(pictures)), spec, examples, device)

    return trials.of_probe(after(nn.Identity()), examples, tuple(map(after, changes)))


def choose_framing(extractor: nn.Module, spec: ImageInput, survey: ImageSurvey, trials: Trials) -> Framing:
    """The whole picture stretched, unless another way is shown to be better. Cropping needs the firmest proof."""
    width, height = survey.typical_size
    fits_as_it_is = survey.has_one_shape and abs(width / height * spec.height / spec.width - 1) < 0.05
    if fits_as_it_is or not trials.are_possible:
        return "stretch"
    framings: list[Framing] = ["stretch", "pad", "crop"]
    found = {each: probed(extractor, spec.model_copy(update={"framing": each}), trials)[0] for each in framings}
    chosen: Framing = "pad" if found["pad"].beats(found["stretch"]) else "stretch"
    if found["crop"].beats(found[chosen], by_errors=2) and not found["crop"].loses_a_class_of(found[chosen]):
        chosen = "crop"
    note(f"tried framing by {', '.join(f'{each} ({found[each].recall:.0%})' for each in framings)}: chose {chosen}")
    return chosen


def harmless_changes(extractors: list[nn.Module], spec: ImageInput, trials: Trials) -> Fields:
    """As augmentation. A change keeps the label if what was learned without it still holds, for every extractor."""
    changes: dict[str, Callable[[Tensor], Tensor]] = {"exposure": lambda x: exposed(x, spec, 2**-_STOPS)}
    if not any(_NAMES_A_DIRECTION.search(label) for label in trials.dataset.class_names()):
        changes |= {"flip": lambda x: x.flip(-1), "flip_vertical": lambda x: x.flip(-2)}
        if spec.height == spec.width:
            changes["transpose"] = lambda x: x.transpose(-1, -2)
    if not trials.are_possible:
        return {}
    outcomes = [probed(extractor, spec, trials, *changes.values()) for extractor in extractors]
    outcomes = [each for each in outcomes if each[0].skill >= _LEAST_SKILL]
    harmless = [
        name
        for number, name in enumerate(changes, start=1)
        if outcomes and not any(_harms(each[0], each[number]) for each in outcomes)
    ]
    note(f"tried {', '.join(changes)}: the label is kept by {', '.join(harmless) or 'none'}")
    return {name: _STOPS if name == "exposure" else True for name in harmless}


def _harms(before: Outcome, after: Outcome) -> bool:
    loses_skill = after.skill < _SKILL_KEPT * before.skill or after.loses_a_class_of(before)
    return loses_skill and before.beats(after, by_errors=2)
