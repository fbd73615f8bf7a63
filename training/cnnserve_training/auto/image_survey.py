"""What a sample of the pictures is like."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from cnnserve.arrays import Doubles
from cnnserve.inputs.image.colour import on_background
from cnnserve.inputs.image.decoding import load_image
from cnnserve.inputs.sources import Picture, Source
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.auto.sampling import mean_and_std, read_sample
from cnnserve_training.data.dataset import Part

_LEAST_SIDE = 256  # that a large picture is read at, which is enough to tell that it is large
_GREY_SPREAD = 0.02  # between a pixel's channels


@dataclass(frozen=True)
class ImageSurvey:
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
        ratios = np.log([width / height for width, height in self.sizes])
        return bool(np.mean(np.abs(ratios - np.median(ratios)) < 0.05) >= 0.9)

    def shows_photos(self) -> bool:
        if self.channels == 1 or min(self.typical_size) < 32:
            return False
        eight_pictures_worth = self.pixels[:: len(self.sizes) // 8 + 1]
        return len(np.unique(eight_pictures_worth, axis=0)) > 1000

    def scaling(self, channels: int) -> dict[str, list[float]]:
        return mean_and_std(self.pixels.T[:channels])


def survey_images(part: Part, least_side: int = _LEAST_SIDE) -> ImageSurvey:
    """Large pictures may be read reduced, down to `least_side`."""

    def read(item: Source) -> tuple[tuple[int, int], Doubles]:
        decoded = load_image(item, least_side, DEFAULT_LIMITS)
        image = on_background(decoded.image if isinstance(decoded, Picture) else Image.fromarray(decoded), 255)
        thumbnail = image.resize((24, 24), Image.Resampling.NEAREST).convert("RGB")
        return image.size, np.asarray(thumbnail).reshape(-1, 3) / 255

    sizes, pixels = zip(*read_sample(part, read), strict=True)
    return ImageSurvey(list(sizes), np.concatenate(pixels))
