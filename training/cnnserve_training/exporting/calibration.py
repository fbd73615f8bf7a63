"""Makes probabilities honest, and sets the threshold for `uncertain`, from validation data."""

import numpy as np

from cnnserve.answers.scores import Doubles, Scores
from cnnserve.card import Baseline, Calibration
from cnnserve_training.data.dataset import Integers

_PRIOR_SPREAD = 0.7  # of the temperature's logarithm: a few faultless examples must not drive it to zero
_MOST_FLAGGED, _HIGHEST_THRESHOLD = 0.25, 0.95


def uncalibrated(classes: int) -> Calibration:
    """The threshold is halfway from chance to 1."""
    return Calibration(temperature=1, uncertain_below=round((1 + 1 / classes) / 2, 4))


def calibrate(scores: Scores, targets: Integers) -> Calibration:
    """`targets` has the true class of each row. Blank rows play no part: no calibration changes their answer."""
    if scores.blank is not None:
        inked = ~scores.blank
        scores, targets = Scores(scores.card, scores.logits[inked]), targets[inked]
    if not len(targets):
        return uncalibrated(len(scores.card.labels))
    temperature = _likeliest_temperature(scores, targets)
    threshold = _threshold(_probabilities_at(scores, temperature), targets)
    return Calibration(temperature=temperature, uncertain_below=threshold)


def baseline_of(scores: Scores, calibration: Calibration) -> Baseline:
    probabilities = _probabilities_at(scores, calibration.temperature)
    shares = np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1]) / len(probabilities)
    return Baseline(class_shares=shares.round(6).tolist(), mean_confidence=round(probabilities.max(axis=1).mean(), 6))


def _probabilities_at(scores: Scores, temperature: float) -> Doubles:
    """What the model would answer for each row, if its card had this temperature."""
    calibration = scores.card.calibration.model_copy(update={"temperature": temperature})
    card = scores.card.model_copy(update={"calibration": calibration})
    return Scores(card, scores.logits, scores.blank).by_row().probabilities


def _likeliest_temperature(scores: Scores, targets: Integers) -> float:
    def cost(log_temperature: float) -> float:
        of_true_class = _probabilities_at(scores, np.exp(log_temperature))[np.arange(len(targets)), targets]
        return float(-np.log(of_true_class + 1e-12).sum() + (log_temperature / _PRIOR_SPREAD) ** 2 / 2)

    coarse = min(np.linspace(-3, 3, 31), key=cost)
    fine = min(coarse + np.linspace(-0.2, 0.2, 21), key=cost)
    return round(float(np.exp(fine)), 4)


def _threshold(probabilities: Doubles, targets: Integers) -> float:
    """Flags twice as many rows as are wrong, within bounds."""
    wrong_share = float(np.mean(probabilities.argmax(axis=1) != targets))
    flagged_share = min(_MOST_FLAGGED, 2 * wrong_share)
    threshold = float(np.quantile(probabilities.max(axis=1), flagged_share)) if flagged_share else 0
    lowest = uncalibrated(probabilities.shape[1]).uncertain_below
    return round(min(max(threshold, lowest), _HIGHEST_THRESHOLD), 4)
