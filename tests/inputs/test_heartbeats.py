"""Finding beats by their energy, on drawn ECGs whose beats are known."""

import numpy as np
import pytest

from cnnserve.card import BeatInput
from cnnserve.inputs.beats.kind import cut_beats
from cnnserve.limits import Limits

RATE = 250
SPEC = BeatInput(kind="beats", sample_rate=180, before=48, after=57, min_seconds=5, finder="energy", context="full")
# Bell curves of (delay, width, height).
P_WAVE = [(-0.17, 0.025, 0.12)]
NORMAL = [*P_WAVE, (-0.025, 0.008, -0.12), (0, 0.011, 1.1), (0.028, 0.01, -0.25), (0.27, 0.05, 0.28)]
TALL_T_WAVE = [*NORMAL[:-1], (0.27, 0.045, 0.9)]
WIDE = [(0, 0.04, 1.2), (0.28, 0.07, -0.5)]
FAINT = [(0, 0.03, -0.45), (0.28, 0.07, 0.2)]


def draw(beats, seconds):
    lead, around = np.random.default_rng(0).normal(0, 0.008, seconds * RATE), np.arange(-100, 140)
    for at, waves in beats.items():
        for delay, width, height in waves:
            lead[round(at * RATE) + around] += height * np.exp(-(((around / RATE - delay) / width) ** 2) / 2)
    return lead


def steady(seconds, interval=0.8, waves=NORMAL):
    return dict.fromkeys(np.arange(0.6, seconds - 0.6, interval).round(2).tolist(), waves)


def cut(lead):
    return cut_beats(SPEC, lead[np.newaxis].astype(np.float32), RATE, Limits())


def times_found(lead):
    return (cut(lead).spans.peaks / RATE).tolist()


@pytest.mark.parametrize("waves", [NORMAL, TALL_T_WAVE, WIDE], ids=["normal", "tall T wave", "wide"])
@pytest.mark.parametrize("interval", [0.36, 0.8, 2.2])
def test_each_beat_is_found_once_at_any_pace(waves, interval):
    beats = steady(30, interval, waves)
    assert times_found(draw(beats, 30)) == pytest.approx(list(beats), abs=0.03)


@pytest.mark.parametrize("waves", [WIDE, FAINT], ids=["wide", "faint"])
def test_early_beats_are_found_among_sharp_ones(waves):
    beats = {at: each for at, each in steady(30).items() if at not in (8.6, 16.6)}
    beats |= dict.fromkeys([8.3, 16.3, 16.8], waves)
    assert times_found(draw(beats, 30)) == pytest.approx(sorted(beats), abs=0.03)


def test_a_long_run_of_fast_wide_beats_is_found():
    beats = {at: each for at, each in steady(90).items() if not 30 < at < 50.5}
    beats |= dict.fromkeys(np.arange(30.2, 50, 0.33).tolist(), WIDE)
    assert times_found(draw(beats, 90)) == pytest.approx(sorted(beats), abs=0.04)


@pytest.mark.parametrize("left", [[], P_WAVE], ids=["arrest", "P waves alone"])
@pytest.mark.parametrize("seconds", [1, 3, 20])
def test_a_pause_has_no_beats(seconds, left):
    beats = {at: left if 20 < at < 20 + seconds else each for at, each in steady(60).items()}
    expected = [at for at, each in beats.items() if each is NORMAL]
    assert times_found(draw(beats, 60)) == pytest.approx(expected, abs=0.02)


LOOSE_LEADS = {
    "flat": lambda times, random: 0 * times,
    "last bit": lambda times, random: 0.005 * (random.random(len(times)) < 0.002),
    "noise": lambda times, random: random.normal(0, 0.05, len(times)),
    "50 Hz": lambda times, random: np.sin(2 * np.pi * 50 * times),
    "60 Hz": lambda times, random: np.sin(2 * np.pi * 60 * times),
    "drift": lambda times, random: 2 * np.sin(2 * np.pi * times / 3),
}


@pytest.mark.parametrize("fault", LOOSE_LEADS)
@pytest.mark.parametrize("seconds", [3, 300])
def test_a_loose_lead_has_no_beats_even_for_most_of_a_recording(fault, seconds):
    before, after = draw(steady(20), 20), draw(steady(20), 20)
    loose = LOOSE_LEADS[fault](np.arange(seconds * RATE) / RATE, np.random.default_rng(1))
    loose *= np.interp(np.arange(len(loose)) / RATE, [0, 0.2, seconds - 0.2, seconds], [0, 1, 1, 0])  # with no jolt
    expected = [*steady(20), *(at + 20 + seconds for at in steady(20))]
    assert times_found(np.concatenate([before, loose, after])) == pytest.approx(expected, abs=0.02)


def test_beats_are_followed_across_pieces_as_they_shrink():
    beats = steady(1000, 0.75)  # 300 s, where the first piece ends, is within a beat
    beats = {at + 0.15: each for at, each in beats.items()}
    lead = draw(beats, 1001) * np.interp(np.arange(1001), [700, 720], [1, 0.3]).repeat(RATE)
    assert times_found(lead) == pytest.approx(list(beats), abs=0.02)


@pytest.mark.parametrize(("gain", "offset"), [(1000, 0), (1e-3, 0), (-1, 0), (-200, 1024)])
def test_unit_offset_and_polarity_do_not_matter(gain, offset):
    lead = draw(steady(30) | {9.0: WIDE}, 30)
    plain, changed = cut(lead), cut(gain * lead + offset)
    assert changed.spans.peaks.tolist() == plain.spans.peaks.tolist()
    np.testing.assert_allclose(changed.rows[:], plain.rows[:], atol=0.01)


def test_a_row_is_the_same_whatever_is_asked_for_with_it():
    rows = cut(draw(steady(60) | {9.0: WIDE}, 60)).rows
    np.testing.assert_array_equal(np.concatenate([rows[:1], rows[1:30], rows[30:]]), rows[:])
