import numpy as np
import pytest

from cnnserve import load
from cnnserve.answers.decisions import softmax
from cnnserve.answers.scores import Scores
from cnnserve_training.exporting.calibration import calibrated, uncalibrated, with_baseline

CARD = load("mnist").card


def calibrate(scores, targets):
    return calibrated(scores, targets).calibration


def drawn(temperature, spread, count=20_000):
    """Logits, and true classes that follow their probabilities at this temperature."""
    random = np.random.default_rng(0)
    honest = random.normal(0, spread, (count, 10))
    targets = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    return (honest * temperature).astype(np.float32), targets


def uncertain_share(logits, calibration):
    return Scores(CARD.model_copy(update={"calibration": calibration}), logits).by_row().uncertain.mean()


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
def test_a_known_temperature_is_recovered(temperature):
    logits, targets = drawn(temperature, spread=3)
    assert calibrate(Scores(CARD, logits), targets).temperature == pytest.approx(temperature, rel=0.04)


def test_the_threshold_flags_twice_as_many_as_are_wrong():
    logits, targets = drawn(1, spread=16)
    wrong = np.mean(logits.argmax(axis=1) != targets)
    assert 0.03 < wrong < 0.12
    assert uncertain_share(logits, calibrate(Scores(CARD, logits), targets)) == pytest.approx(2 * wrong, abs=0.002)


def test_the_threshold_flags_no_more_than_a_quarter():
    logits, targets = drawn(1, spread=6)
    assert np.mean(logits.argmax(axis=1) != targets) > 0.15
    assert uncertain_share(logits, calibrate(Scores(CARD, logits), targets)) == pytest.approx(0.25, abs=0.002)


def test_the_threshold_is_at_least_halfway_from_chance_to_one():
    logits, targets = drawn(1, spread=0.5)
    assert calibrate(Scores(CARD, logits), targets).uncertain_below == 0.55
    assert uncalibrated(2).uncertain_below == 0.75


def test_the_threshold_is_at_most_095():
    answers = np.arange(2000) % 10
    targets = np.where(np.arange(2000) < 20, (answers + 1) % 10, answers)  # 99% right, and all equally confident
    assert calibrate(Scores(CARD, 8 * np.eye(10, dtype=np.float32)[answers]), targets).uncertain_below == 0.95


def test_a_few_faultless_examples_do_not_make_it_certain():
    def found(count):
        targets = np.arange(count) % 10
        return calibrate(Scores(CARD, 5 * np.eye(10, dtype=np.float32)[targets]), targets)

    assert found(4000).temperature < 0.6 < found(4).temperature < 1
    assert found(4).uncertain_below == 0.55


def test_blank_rows_play_no_part():
    logits, targets = drawn(2, spread=16, count=2000)
    blank = np.arange(2000) % 3 == 0
    without = calibrate(Scores(CARD, logits[~blank]), targets[~blank])
    assert calibrate(Scores(CARD, logits, blank), targets) == without
    assert calibrate(Scores(CARD, logits, np.ones(2000, bool)), targets) == uncalibrated(10)


def test_the_baseline_is_of_calibrated_answers_with_blank_rows_at_chance():
    logits = 6 * np.eye(10, dtype=np.float32)[[3, 3, 5, 7]]
    calibration = uncalibrated(10).model_copy(update={"temperature": 2})
    baseline = with_baseline(
        CARD.model_copy(update={"calibration": calibration}), Scores(CARD, logits, np.arange(4) == 3)
    ).baseline
    assert baseline.class_shares == [0.25, 0, 0, 0.5, 0, 0.25, 0, 0, 0, 0]
    assert baseline.mean_confidence == pytest.approx((3 * softmax(logits, 2).max() + 0.1) / 4, abs=1e-6)
