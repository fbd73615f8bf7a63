"""The recipe for a set of pictures, with a network from scratch."""

import math

from cnnserve.card import ImageInput
from cnnserve_training.auto.draft import FROM_SCRATCH, HALVING_POOL, Fields, conv
from cnnserve_training.auto.image_survey import ImageSurvey, survey_images
from cnnserve_training.auto.image_trials import choose_framing, harmless_changes, probed
from cnnserve_training.auto.schedule import scheduled
from cnnserve_training.auto.steering import Steering
from cnnserve_training.auto.trials import Trials
from cnnserve_training.importing.preprocessing import Preprocessing, input_spec
from cnnserve_training.network.features import RandomPatches
from cnnserve_training.notes import note
from cnnserve_training.options import option
from cnnserve_training.recipe import Recipe

_USUAL_SIDE, _OTHER_SIDES = 64, (32, 128)
_FEW_PHOTOS = 5000


def recipe_for_images(trials: Trials, steering: Steering, stated: Preprocessing) -> Recipe:
    survey, count = survey_images(trials.part), len(trials.part.items)
    photos, patches = survey.shows_photos(), RandomPatches(1 if stated.framing == "ink" else survey.channels)
    if photos and min(survey.typical_size) > _USUAL_SIDE and count < _FEW_PHOTOS:
        note(f"for a few photos, {option('pretrained', 'auto')} gives far better accuracy")

    spec = _input_at(_USUAL_SIDE, survey, stated)
    if not stated.framing:
        stated = stated.model_copy(update={"framing": choose_framing(patches, spec, survey, trials)})
    specs = list(dict.fromkeys(_input_at(side, survey, stated) for side in (_USUAL_SIDE, *_OTHER_SIDES)))
    is_reduced = math.prod(survey.typical_size) > _USUAL_SIDE**2
    spec = _best_size(specs, patches, trials) if is_reduced and len(specs) > 1 and trials.are_possible else specs[0]

    side = min(spec.width, spec.height)
    augment = {"shift": max(1, side // 14), "zoom": 0.1, "gain": 0.1} | harmless_changes([patches], spec, trials)
    fields = {"layers": _layers(side, photos), "input": spec.model_dump(), "training": FROM_SCRATCH, "augment": augment}
    return scheduled(fields, count, trials, steering)


def _input_at(side: int, survey: ImageSurvey, stated: Preprocessing) -> ImageInput:
    """With as many pixels as a square of that side, or as the pictures have if that is fewer."""
    width, height = survey.typical_size
    if not survey.has_one_shape:
        width = height = math.sqrt(width * height)
    scale = min(1, side / math.sqrt(width * height))
    sides = stated.sizes(axes=2) or tuple(max(8, round(each * scale)) for each in (height, width))
    channels, scaling = survey.channels, survey.scaling(survey.channels)
    if stated.framing == "ink":  # what it makes is light on black, whatever the paper was
        channels, scaling = 1, {"mean": [0.13], "std": [0.31]}
    prepared = Preprocessing.model_validate(
        {"framing": stated.framing or "stretch", "interpolation": "bicubic", **scaling}
    )
    spec = input_spec((channels, *sides), prepared)
    assert isinstance(spec, ImageInput)
    return spec


def _best_size(specs: list[ImageInput], patches: RandomPatches, trials: Trials) -> ImageInput:
    """The first, unless a trial shows that another is better."""
    outcomes = {spec: probed(patches, spec, trials)[0] for spec in specs}
    best = min(specs, key=lambda spec: outcomes[spec].loss)
    chosen = best if outcomes[best].beats(outcomes[specs[0]], by_errors=2) else specs[0]
    tried = ", ".join(f"{spec.height}x{spec.width} ({outcome.recall:.0%})" for spec, outcome in outcomes.items())
    note(f"tried the sizes {tried}: chose {chosen.height}x{chosen.width}")
    return chosen


def _layers(side: int, photos: bool) -> list[Fields]:
    maps, stride = 24, 2 if side > 96 else 1
    layers, side = [conv(maps, 2 * stride + 1, stride)], side // stride
    while side >= 12:
        maps, side = min(2 * maps, 128), side // 2
        layers += [HALVING_POOL, conv(maps, 3)]
    pool = {"type": "pyramid_pool", "levels": [1] if photos else [1, 2]}
    return [*layers, conv(maps, 3), pool, {"type": "batch_norm"}, {"type": "dense"}]
