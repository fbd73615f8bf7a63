"""The input, network and augmentation for a set of pictures."""

import math
import re
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cnnserve.answers.scores import Doubles
from cnnserve.inputs.image.colour import on_background
from cnnserve.inputs.image.decoding import load_image
from cnnserve.inputs.sources import Picture, Source
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.auto.draft import FROM_SCRATCH, HALVING_POOL, Draft, Fields, conv
from cnnserve_training.auto.sampling import mean_and_std, read_sample
from cnnserve_training.data.dataset import Part
from cnnserve_training.notes import note
from cnnserve_training.options import option

_LARGEST_SIDE = 64  # from scratch
_GREY_SPREAD = 0.02  # between a pixel's channels
_FEW_PHOTOS = 5000


@dataclass(frozen=True)
class ImageSurvey:
    """What a sample of the pictures is like."""

    sizes: list[tuple[int, int]]  # width and height
    pixels: Doubles  # some from each picture, as RGB in 0..1

    @property
    def coloured_share(self) -> float:
        return float(np.mean(self.pixels.std(axis=1) > _GREY_SPREAD))

    @property
    def channels(self) -> int:
        return 3 if self.coloured_share > 0.01 else 1

    @property
    def typical_size(self) -> tuple[float, float]:
        width, height = np.median(self.sizes, axis=0)
        return width, height

    @property
    def has_one_shape(self) -> bool:
        return len(set(self.sizes)) <= len(self.sizes) // 8 + 1

    def shows_photos(self) -> bool:
        if self.channels == 1 or min(self.typical_size) < 32:
            return False
        eight_pictures_worth = self.pixels[:: len(self.sizes) // 8 + 1]
        return len(np.unique(eight_pictures_worth, axis=0)) > 1000

    def scaling(self, channels: int) -> dict[str, list[float]]:
        return mean_and_std(self.pixels.T[:channels])


def survey_images(part: Part, least_side: int = _LARGEST_SIDE) -> ImageSurvey:
    """Large pictures may be read reduced, down to `least_side`."""

    def read(item: Source) -> tuple[tuple[int, int], Doubles]:
        decoded = load_image(item, least_side, DEFAULT_LIMITS)
        image = on_background(decoded.image if isinstance(decoded, Picture) else Image.fromarray(decoded), 255)
        thumbnail = image.resize((24, 24), Image.Resampling.NEAREST).convert("RGB")
        return image.size, np.asarray(thumbnail).reshape(-1, 3) / 255

    sizes, pixels = zip(*read_sample(part, read), strict=True)
    return ImageSurvey(list(sizes), np.concatenate(pixels))


def draft_for_images(part: Part) -> Draft:
    survey = survey_images(part)
    photos = survey.shows_photos()
    width, height = survey.typical_size
    if not survey.has_one_shape:
        width = height = min(width, height)
    scale = min(1, _LARGEST_SIDE / math.sqrt(width * height))
    width, height = (max(8, round(side * scale)) for side in (width, height))
    if photos and scale < 1 and len(part.items) < _FEW_PHOTOS:
        note(f"for a few photos, {option('pretrained')} timm/resnet18.a1_in1k gives far better accuracy")

    spec: Fields = {"kind": "image", "channels": survey.channels, "height": height, "width": width}
    spec |= {"framing": "crop" if photos else "stretch", **survey.scaling(survey.channels)}
    side = min(width, height)
    augment = {"flip": photos and _can_be_mirrored(part), "shift": max(1, side // 14), "zoom": 0.1, "gain": 0.1}
    fields = {"layers": _layers(side, photos), "input": spec, "training": FROM_SCRATCH, "augment": augment}
    return Draft(fields, len(part.items))


def draft_for_backbone(name: str, part: Part) -> Draft:
    from cnnserve_training.importing.timm_models import input_of, load_timm

    spec = input_of(load_timm(name))
    in_colour = survey_images(part).coloured_share > 0
    fields = {
        "pretrained": name,
        "input": spec.model_dump(),
        "training": {"epochs": 3, "learning_rate": 1e-4, "weight_decay": 0.01},
        "augment": {"flip": in_colour and _can_be_mirrored(part), "shift": spec.width // 16, "zoom": 0.15},
    }
    return Draft(fields, len(part.items))


def _layers(side: int, photos: bool) -> list[Fields]:
    maps = 24
    layers = [conv(maps, 3)]
    while side >= 12:
        maps, side = min(2 * maps, 128), side // 2
        layers += [HALVING_POOL, conv(maps, 3)]
    pool = {"type": "pyramid_pool", "levels": [1] if photos else [1, 2]}
    return [*layers, conv(maps, 3), pool, {"type": "batch_norm"}, {"type": "dense"}]


def _can_be_mirrored(part: Part) -> bool:
    return not any(re.search(r"left|right|clockwise", label, re.I) for label in set(part.labels))
