"""`train --from`."""

import numpy as np
import pytest

import cnnserve
from cnnserve.errors import UsageError
from cnnserve_training import evaluate, train
from tests.support.commands import refusal

PITCHES = {"low": 0.3, "middle": 0.8, "high": 1.5, "top": 2.4}


def tones(names, each, seed):
    random, labels = np.random.default_rng(seed), list(names) * each
    pitches = np.array([PITCHES[label] for label in labels]) * random.uniform(0.9, 1.1, len(labels))
    waves = np.sin(pitches[:, None] * np.arange(64) + random.uniform(0, 6, (len(labels), 1)))
    return waves + random.normal(0, 0.2, waves.shape), labels


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    out = tmp_path_factory.mktemp("first") / "first.onnx"
    return train("auto", tones(["low", "high"], 100, 0), out=out, epochs=6, report=False).path


def test_new_classes_alone_leave_the_old_ones_known(first, tmp_path):
    model = first
    for seed, name in enumerate(["middle", "top"], start=1):
        model = train("auto", tones([name], 60, seed), start_from=model, out=tmp_path / f"{name}.onnx").path
    found = evaluate(model, tones(PITCHES, 100, 9))
    assert [each.label for each in found.classes] == ["high", "low", "middle", "top"]
    assert min(each.recall for each in found.classes) >= 0.95
    assert found.unfamiliar_share < 0.1
    noise = np.random.default_rng(0).normal(0, 5, (20, 64))
    assert all(each.unfamiliar for each in cnnserve.load(model).predict_many(noise))


def test_with_every_class_in_the_data(first, tmp_path):
    trained = train(
        "auto", tones(PITCHES, 50, 1), test=tones(PITCHES, 50, 2), start_from=first, out=tmp_path / "m.onnx"
    )
    assert trained.evaluation.accuracy >= 0.97
    assert trained.evaluation.unfamiliar_share < 0.1


def test_a_model_without_a_summary_needs_its_old_classes(tmp_path):
    noise, labels = np.random.default_rng(0).random((60, 2048)), ["low", "high", "negative"] * 20
    signals = noise * np.tile([[1], [20], [-20]], (20, 1))
    with pytest.raises(UsageError, match="no summary of low, high"):
        train("auto", (signals[2::3], labels[2::3]), start_from="amplitude", out=tmp_path / "m.onnx")
    trained = train("auto", (signals, labels), start_from="amplitude", out=tmp_path / "m.onnx")
    assert evaluate(trained.path, (signals[:, ::-1], labels)).accuracy == 1


def test_options_that_it_would_ignore_are_refused(first, easy):
    assert "leave out --epochs" in refusal("train", "auto", "--from", first, "--data", easy["signal"], "--epochs", 3)
    assert "goes with `auto`" in refusal("train", "lenet5", "--from", first, "--data", easy["signal"])
    assert "numbers, but the model's have names" in refusal("train", "auto", "--from", first, "--data", easy["signal"])
