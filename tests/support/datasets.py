"""Small data sets and recipes that train in a moment."""

import numpy as np
from PIL import Image

SMALL = """
layers = [{layers}, {{ type = "dense" }}]
[input]
{input}
[training]
epochs = {epochs}
batch_size = 16
{training}
"""
INPUTS = {
    "image": 'kind = "image"\nheight = 16\nwidth = 16\nmean = [0.5]\nstd = [0.25]',
    "signal": 'kind = "signal"\nlength = 64',
}
CONV = '{ type = "conv", channels = 8, kernel = 5, activation = "relu" }'


def stripes(random, upright, side=16):
    waves = np.sin(np.arange(side) * 1.2 + random.uniform(0, 6))[None].repeat(side, 0)
    return (
        (128 + 80 * (waves if upright else waves.T) + random.normal(0, 10, (side, side))).clip(0, 255).astype(np.uint8)
    )


def tone(random, quick, length=64):
    return np.sin(np.arange(length) * (1.1 if quick else 0.25) + random.uniform(0, 6)) + random.normal(0, 0.1, length)


def picture_folders(folder, each=20, names=("flat", "upright"), seed=0):
    random = np.random.default_rng(seed)
    for upright, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            Image.fromarray(stripes(random, upright)).save(folder / name / f"{number}.png")
    return folder


def blotches(random, side=48):
    """A picture that is like no other."""
    coarse = Image.fromarray(random.integers(30, 200, (8, 8, 3), np.uint8))
    return coarse.resize((side, side), Image.Resampling.BICUBIC)
