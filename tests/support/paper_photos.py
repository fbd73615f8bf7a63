"""MNIST digits as phones photograph them on paper: under shadows, and with a desk in view."""

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from tests.support.handwriting import encoded, enlarged, thinned

HEIGHT, WIDTH = 400, 300
DOWN, ACROSS = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)


def _turned(random):
    """Distances along and across a random direction, from a random point."""
    top, left = random.uniform(0.1, 0.9, 2) * (HEIGHT, WIDTH)
    angle, down, across = random.uniform(0, 2 * np.pi), DOWN - top, ACROSS - left
    return np.cos(angle) * across + np.sin(angle) * down, np.cos(angle) * down - np.sin(angle) * across


def _shadow(random, softness):
    """The light that is left, at least a half."""
    along, beside = _turned(random)
    shapes = [
        along > 0,
        (along > 0) & (beside > 0),  # a phone's corner
        np.hypot(along, beside * random.uniform(1, 2)) < random.uniform(70, 200),  # a hand
        (along > 0) & (np.abs(beside) < random.uniform(20, 60)),  # a finger or an arm
    ]
    shape = ndimage.uniform_filter(shapes[random.integers(4)].astype(np.float32), int(random.integers(*softness)))
    return 1 - random.uniform(0.2, 0.5) * ndimage.uniform_filter(shape, 3)


def _on_desk(photo, random):
    """One to four of the page's edges are in view, a little askew."""
    tilt = random.uniform(-0.08, 0.08)
    down, across = DOWN + tilt * (ACROSS - WIDTH / 2), ACROSS - tilt * (DOWN - HEIGHT / 2)
    beyond = [down, HEIGHT - down, across, WIDTH - across]
    sides = random.permutation(4)[: random.choice([1, 1, 2, 4])]
    desk = np.any([beyond[side] < random.uniform(5, 35) for side in sides], axis=0)
    grain = ndimage.uniform_filter(random.normal(0, 1, (HEIGHT, WIDTH)), (3, 40))
    wood = random.uniform(20, 200) * np.array([1.2, 0.95, 0.7]) * (1 + random.uniform(0, 1) * grain[..., None])
    return np.where(desk[..., None], wood, photo)


def photographed(digit, random, softness=None, desk=False):
    side = int(random.integers(90, 230))
    strokes = Image.fromarray(thinned(digit)).resize((side, side)) if random.random() < 0.4 else enlarged(digit, side)
    ink = np.zeros((HEIGHT, WIDTH, 1), np.float32)
    top, left = random.integers(35, HEIGHT - 35 - side), random.integers(35, WIDTH - 34 - side)
    ink[top : top + side, left : left + side, 0] = np.asarray(strokes) / 255
    photo = random.uniform(185, 245, 3) * (1 - ink) + random.uniform(0, 100, 3) * ink
    photo = _on_desk(photo, random) if desk else photo
    light = 1 - random.uniform(0, 0.2) * (np.hypot(*_turned(random)) / HEIGHT) ** 2
    light *= _shadow(random, softness) if softness else 1
    photo = photo * light[..., None] + random.normal(0, random.uniform(0, 4), ink.shape)
    return encoded(Image.fromarray(photo.clip(0, 255).astype(np.uint8)).filter(ImageFilter.SMOOTH), "JPEG", quality=80)


SCENES = {
    "a hard shadow": lambda digit, random: photographed(digit, random, softness=(1, 4)),
    "a soft shadow": lambda digit, random: photographed(digit, random, softness=(15, 90)),
    "a desk's edge": lambda digit, random: photographed(digit, random, desk=True),
    "a desk and a shadow": lambda digit, random: photographed(digit, random, softness=(1, 60), desk=True),
}
