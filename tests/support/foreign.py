"""Inputs that no model should believe."""

import numpy as np


def noise_pictures(random, count, side=32):
    """Uniform or Gaussian, in grey or colour, of any brightness and contrast."""
    shapes = [(side, side, 3)[: 2 + number % 2] for number in range(count)]
    gaussian = (
        random.normal(random.uniform(40, 210), random.uniform(5, 90), shape) for shape in shapes[::2] + shapes[1::4]
    )
    return [
        *(each.clip(0, 255).astype(np.uint8) for each in gaussian),
        *(random.integers(0, 256, each, np.uint8) for each in shapes[3::4]),
    ]


def flat_pictures(random, count, side=32):
    return [
        np.full((side, side, 3), random.integers(0, 256, 3 if number % 2 else 1), np.uint8) for number in range(count)
    ]


def black_frames(random, count, side=224):
    """With a sensor's noise."""
    frames = (random.normal(random.uniform(0, 12), random.uniform(0.5, 3), (side, side)) for _ in range(count))
    return [frame.clip(0, 255).astype(np.uint8) for frame in frames]


def idle_signals(random, spec, samples, rate, count):
    """By kind, at levels from a thousandth to ten times the training data's."""
    spread, mean, time = np.array(spec.std)[:, None], np.array(spec.mean)[:, None], np.arange(samples) / rate

    def noise(level):
        return level * spread * random.standard_normal((spec.channels, samples))

    def hum(level):
        phases = 2 * np.pi * random.choice([50, 60]) * random.uniform(0.996, 1.004) * time + random.uniform(
            0, 6, mean.shape
        )
        return level * spread * np.sin(phases) + noise(level / 100)

    levels = np.geomspace(1e-3, 10, count)
    return {
        "noise": [noise(level) + mean * (number % 2) for number, level in enumerate(levels)],
        "hum": [hum(level) for level in levels],
        "at rest": [
            mean + spread * random.standard_normal(mean.shape) + noise(10 ** random.uniform(-3.5, -2)) for _ in levels
        ],
        "silence": [noise(0)] * count,
    }


def strips_without_a_heart(random, count, rate=360, seconds=30):
    time = np.arange(rate * seconds) / rate

    def noise():
        return random.standard_normal(len(time))

    kinds = {
        "noise": noise,
        "hum": lambda: (
            np.sin(2 * np.pi * random.choice([49.9, 50, 60]) * time) + noise() * 10 ** random.uniform(-3, -1)
        ),
        "drift": lambda: (
            np.cumsum(noise()) if random.random() < 0.5 else np.sin(random.uniform(0.5, 3) * time) + noise() / 100
        ),
        "a loose lead": lambda: np.rint(noise() * random.uniform(0.2, 0.6)),
    }
    return {name: [make() for _ in range(count)] for name, make in kinds.items()}
