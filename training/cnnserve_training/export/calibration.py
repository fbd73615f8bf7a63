"""Makes probabilities honest, and sets the threshold for `uncertain`, from validation data."""

import numpy as np

from cnnserve.card import Baseline, Calibration, Floats
from cnnserve.runtime.scores import Doubles, softmax
from cnnserve_training.data.dataset import Integers

_PRIOR_SPREAD = 0.7  # of the temperature's logarithm: a few faultless examples must not drive it to zero
_MOST_FLAGGED, _HIGHEST_THRESHOLD = 0.25, 0.95


def uncalibrated(classes: int) -> Calibration:
    return Calibration(temperature=1, uncertain_below=round((1 + 1 / classes) / 2, 4))


def calibrate(logits: Floats, targets: Integers) -> Calibration:
    """The threshold flags twice as many validation examples as are wrong, and is at least halfway from chance to 1."""

    def cost(log_temperature: float) -> float:
        own = softmax(logits, np.exp(log_temperature))[np.arange(len(targets)), targets]
        return float(-np.log(own + 1e-12).sum() + (log_temperature / _PRIOR_SPREAD) ** 2 / 2)

    coarse = min(np.linspace(-3, 3, 31), key=cost)
    temperature = round(float(np.exp(min(coarse + np.linspace(-0.2, 0.2, 21), key=cost))), 4)
    flagged = min(_MOST_FLAGGED, 2 * float(np.mean(logits.argmax(axis=1) != targets)))
    threshold = float(np.quantile(softmax(logits, temperature).max(axis=1), flagged)) if flagged else 0
    least = uncalibrated(logits.shape[1]).uncertain_below
    return Calibration(
        temperature=temperature, uncertain_below=round(min(max(threshold, least), _HIGHEST_THRESHOLD), 4)
    )


def baseline_of(probabilities: Doubles) -> Baseline:
    shares = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1]) / len(probabilities)
    return Baseline(class_shares=shares.round(6).tolist(), mean_confidence=round(probabilities.max(axis=1).mean(), 6))
