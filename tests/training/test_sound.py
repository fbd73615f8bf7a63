"""Sound files: the spectrogram in the graph, level, stereo, and quiet around a word."""

import io

import numpy as np
import pytest
import soundfile
import torch

import cnnserve
from cnnserve_training import train
from cnnserve_training.network import layers
from cnnserve_training.network.spectrogram import DECIBELS, PEAK, Spectrogram

RATE = 8000
CLASSES = np.arange(60) % 2


def whistle(random, rising, level=None):
    count = random.integers(1500, 3000)
    pitch = np.linspace(*random.uniform(0.8, 1.2) * np.array([500, 2000])[:: 1 if rising else -1], count)
    return (level or random.uniform(0.05, 0.4)) * np.hanning(count) * np.sin(2 * np.pi * np.cumsum(pitch) / RATE)


def wav(samples, rate=RATE):
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV")
    return file.getvalue()


def trained(folder, clips, epochs, rate=RATE):
    for number, (clip, label) in enumerate(zip(clips, CLASSES, strict=True)):
        (folder / "data" / str(label)).mkdir(parents=True, exist_ok=True)
        (folder / f"data/{label}/{number}.wav").write_bytes(wav(clip, rate))
    return cnnserve.load(train("auto", folder / "data", out=folder / "m.onnx", epochs=epochs, report=False))


@pytest.fixture(scope="module")
def whistles(tmp_path_factory):
    random = np.random.default_rng(0)
    clips = [whistle(random, each) for each in CLASSES]
    clips[::3] = [np.stack([each, each / 2], axis=1) for each in clips[::3]]
    return trained(tmp_path_factory.mktemp("whistles"), clips, epochs=20)


def hiss(count):
    return np.random.default_rng(0).normal(0, 3e-4, count)


@pytest.mark.parametrize(
    "change",
    [
        lambda clip: clip,
        lambda clip: clip / 10,
        lambda clip: np.stack([clip, clip / 3], axis=1),
        lambda clip: np.pad(clip, RATE),
        lambda clip: np.pad(clip, (3 * RATE, 0)) + hiss(3 * RATE + len(clip)) + 0.01,
    ],
    ids=["as it is", "quieter", "stereo", "amid silence", "after hiss"],
)
def test_the_same_sound_has_the_same_label(whistles, change):
    random = np.random.default_rng(1)
    results = list(whistles.predict_many(wav(change(whistle(random, each))) for each in CLASSES[:20]))
    assert [each.index for each in results] == CLASSES[:20].tolist()


def test_the_graph_takes_the_waveform(whistles):
    assert whistles.card.layers[0].name.startswith("mel spectrogram")
    assert 2500 < whistles.card.input.length <= 3000
    assert whistles.predict(wav(np.zeros(2 * RATE))).unfamiliar
    assert len(whistles.explain(wav(whistle(np.random.default_rng(1), True))).to_dict()["feature_maps"]) == 4


def test_two_sounds_get_windows_from_the_first_to_the_last(whistles):
    random = np.random.default_rng(1)
    first, second = whistle(random, True), whistle(random, False)
    windows = whistles.predict(wav(np.pad(np.concatenate([first, second, second]), 2 * RATE))).to_dict()["windows"]
    assert windows[0]["start"] == pytest.approx(2 * RATE, abs=800)
    assert windows[-1]["end"] == pytest.approx(2 * RATE + len(first) + 2 * len(second), abs=800)
    assert (windows[0]["label"], windows[-1]["label"]) == ("1", "0")


def test_level_is_kept_where_it_is_the_signal(tmp_path):
    random = np.random.default_rng(0)

    def clip(loud):
        return whistle(random, random.random() < 0.5, level=random.uniform(0.8, 1.2) * (0.5 if loud else 0.05))

    model = trained(tmp_path, [*map(clip, CLASSES)], epochs=12)
    assert not model.card.input.standardise_each_window
    assert [each.index for each in model.predict_many(wav(clip(each)) for each in CLASSES)] == CLASSES.tolist()


@pytest.mark.parametrize(("speed", "rate"), [(1 / 6, 16_000), (1, 48_000)])
def test_a_high_rate_is_kept_only_if_it_holds_something(tmp_path, speed, rate):
    random = np.random.default_rng(0)
    pitches = random.uniform(1.5, 2.5, len(CLASSES)) * speed
    clips = [0.3 * np.hanning(9000) * np.sin(np.arange(9000) * each) for each in pitches]
    assert trained(tmp_path, clips, epochs=1, rate=48_000).card.input.sample_rate == rate


def test_the_spectrogram_has_the_power_and_place_of_its_input():
    front = Spectrogram(layers.Spectrogram(type="spectrogram", frame=128, bands=15), 4000)
    noise = front(0.1 * torch.randn(8, 1, 4000, generator=torch.Generator().manual_seed(0)))
    assert noise.shape == (8, 1, 15, 62)
    assert (10 ** ((noise - PEAK) * DECIBELS / 10)).mean().item() == pytest.approx(0.01, rel=0.05)
    quarter_of_the_rate = front(torch.sin(torch.arange(4000) * torch.pi / 2).view(1, 1, -1))
    assert (quarter_of_the_rate.argmax(2) == 7).all()
