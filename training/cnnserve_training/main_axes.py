"""The directions in which rows of features vary most."""

import numpy as np

from cnnserve.arrays import Doubles, Floats


def main_axes(scaled: Floats, most: int) -> Doubles:
    """Orthonormal, by a randomised search where the features are many."""
    features = scaled.shape[1]
    if features <= most:
        return np.eye(features)
    axes = np.random.default_rng(0).standard_normal((features, most), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(scaled.T @ (scaled @ axes))[0]
    return axes.astype(np.float64)
