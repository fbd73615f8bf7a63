import numpy as np
import pytest
from torch import nn

from cnnserve import load
from cnnserve.errors import UsageError
from cnnserve_training import evaluate, export, train
from cnnserve_training.exporting.background import choose_background
from tests.support.commands import card_of, run
from tests.support.models import image_spec, signal_spec


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["Ball", "Normal"], "Normal"),
        (["0_healthy", "1_worn"], "0_healthy"),
        (["not ok", "OK"], "OK"),
        (["fault", "no-fault"], "no-fault"),
        (["abnormal", "normal walk", "unhealthy"], None),
        (["idle", "normal", "worn"], None),
    ],
)
def test_auto_goes_by_the_name(labels, expected):
    assert choose_background(None, labels, signal_spec(), by_name=True) == expected
    assert choose_background(None, labels, signal_spec()) is None
    assert choose_background("", labels, signal_spec(), by_name=True) is None
    assert choose_background(None, labels, image_spec(), by_name=True) is None


def test_a_background_that_could_have_no_effect_is_refused():
    with pytest.raises(UsageError, match="'fine' is not a class: choose from ok, bad"):
        choose_background("fine", ["ok", "bad"], signal_spec())
    with pytest.raises(UsageError, match="leave out `background`"):
        choose_background("ok", ["ok", "bad"], image_spec())


def tone(label, samples, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.1, samples)
    return (np.sin(np.arange(samples) * {"healthy": 0.3, "worn": 1.5}[label]) + noise).astype(np.float32)


def test_auto_says_so_and_evaluate_agrees_with_predict(tmp_path):
    labels = ["healthy", "worn"] * 100
    data = np.stack([tone(label, 32, seed) for seed, label in enumerate(labels)]), labels
    trained = train("auto", data, out=tmp_path / "m.onnx", epochs=6, report=False)
    assert any("chose the background class: healthy" in note for note in trained.notes)
    assert (trained.card.background, trained.card.stray_share) == ("healthy", pytest.approx(0.2 / 120, rel=0.01))
    brief = np.concatenate([tone("healthy", 900), tone("worn", 200), tone("healthy", 900)])
    assert load(trained.path).predict(brief).label == "worn"
    assert evaluate(trained.path, ([brief, tone("healthy", 2000)], ["worn", "healthy"])).accuracy == 1


def test_an_import_takes_one(tmp_path):
    module = nn.Sequential(nn.Conv1d(1, 2, 3), nn.AdaptiveAvgPool1d(1), nn.Flatten())
    exported = export(module, tmp_path / "a.onnx", labels=["x", "y"], background="y", size=16, mean=0, std=1)
    assert load(exported).card.background == "y"
    run("import", tmp_path / "a.onnx", "--out", tmp_path / "b.onnx", "--background", "1", "--mean", "0", "--std", "1")
    assert card_of(tmp_path / "b.onnx")["background"] == "1"
