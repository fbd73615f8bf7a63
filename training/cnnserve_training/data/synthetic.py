"""Data sets that are generated, not recorded. Training and test parts come from different seeds."""

from collections.abc import Callable

import numpy as np

from cnnserve_training.data.dataset import Dataset, Part

_ORIENTATIONS = [f"{step * 180 / 16:g} degrees" for step in range(16)]


def amplitude() -> Dataset:
    def part(seed: int, each: int) -> Part:
        noise = np.random.default_rng(seed).random((2 * each, 2048), np.float32)
        noise[each:] *= 20
        return Part(noise, ["low"] * each + ["high"] * each)

    credit = "synthetic: uniform noise in [0, 1] (low) and in [0, 20] (high)"
    return Dataset(
        "amplitude (synthetic)", "signal", {"train": part(1, 100), "test": part(2, 500)}, ["low", "high"], credit
    )


def fingerprint() -> Dataset:
    def part(seed: int, each: int) -> Part:
        random = np.random.default_rng(seed)
        down, across = np.mgrid[-80:80, -80:80].astype(np.float32)
        patches = np.empty((16 * each, 160, 160), np.uint8)
        for number, patch in enumerate(patches):
            angle = (number % 16 + random.uniform(-0.3, 0.3)) * np.pi / 16
            along, normal = across * np.cos(angle) - down * np.sin(angle), across * np.sin(angle) + down * np.cos(angle)
            bent = normal + random.uniform(-1e-3, 1e-3) * along**2
            ridges = np.sin(2 * np.pi * bent / random.uniform(8, 13) + random.uniform(0, 2 * np.pi))
            noise = random.uniform(20, 60) * random.standard_normal(patch.shape, np.float32)
            patch[:] = (128 + random.uniform(30, 80) * ridges + noise).clip(0, 255)
        return Part(patches, _ORIENTATIONS * each)

    credit = "synthetic: noisy, gently curved ridge patterns, not real fingerprints"
    return Dataset(
        "fingerprint (synthetic)", "image", {"train": part(1, 80), "test": part(2, 30)}, _ORIENTATIONS, credit
    )


GENERATED: dict[str, Callable[[], Dataset]] = {"amplitude": amplitude, "fingerprint": fingerprint}
