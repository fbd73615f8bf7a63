"""What `auto` settles by trial, and what a user can overrule."""

import tomllib

import numpy as np
import pytest
from PIL import Image

import cnnserve
from cnnserve_training import train
from tests.support.commands import card_of, refusal, run
from tests.support.datasets import picture_folders, tone

pytestmark = pytest.mark.usefixtures("in_tmp_path")
CLASSES = np.arange(80) % 2


def trained(inputs, classes=CLASSES, epochs=1, **options):
    return train("auto", (inputs, classes), epochs=epochs, report=False, overwrite=True, **options)


def grain(random, height, width):
    return random.normal(110, 12, (height, width)).clip(0, 255).astype(np.uint8)


def test_a_mark_at_the_edge_is_not_cropped_away():
    random = np.random.default_rng(0)

    def strip(marked):
        pixels = grain(random, 24, random.integers(50, 90))
        pixels[6:18, slice(0, 8) if random.random() < 0.5 else slice(-8, None)] = 250 if marked else 110
        return Image.fromarray(pixels)

    model = trained([*map(strip, CLASSES)], epochs=6)
    assert model.card.input.framing != "crop"
    assert [result.index for result in cnnserve.load(model).predict_many(map(strip, CLASSES))] == CLASSES.tolist()


def test_a_shape_that_stretching_would_lose_is_padded():
    random = np.random.default_rng(0)
    pictures = [Image.new("L", (40, 20) if wide else (20, 40), int(random.integers(30, 220))) for wide in CLASSES]
    assert trained(pictures).card.input.framing == "pad"


@pytest.mark.parametrize(("turns", "harmful", "harmless"), [(0, "flip", "flip_vertical"), (1, "flip_vertical", "flip")])
def test_only_flips_that_keep_the_label_are_used(turns, harmful, harmless):
    random = np.random.default_rng(0)
    pictures = np.stack([grain(random, 16, 16) for _ in CLASSES])
    pictures[CLASSES == 0, :, :4] = pictures[CLASSES == 1, :, -4:] = 240
    augment = trained(np.rot90(pictures, turns, (1, 2)), kind="image").card.provenance.recipe["augment"]
    assert (augment.get(harmful), augment.get("transpose"), augment.get(harmless)) == (None, None, True)


def test_figures_from_folds_are_not_from_memory():
    noise = np.random.default_rng(0).normal(size=(80, 64))
    model = trained(noise, epochs=30)
    remembered = np.mean([result.index for result in cnnserve.load(model).predict_many(noise)] == CLASSES)
    quality = model.card.quality
    assert (quality.split, quality.count) == ("cross-validation", 80)
    assert quality.accuracy < 0.7 < remembered
    assert quality.uncertain_share > 0.8


def test_a_models_recipe_trains_it_again(tmp_path):
    random = np.random.default_rng(0)
    np.savez("tones", x=[tone(random, each) for each in CLASSES], y=np.array(["normal", 'a "b"\n'])[CLASSES])
    run("train", "auto", "--data", "tones.npz", "--epochs", 2, "--seed", 3, "--sample-rate", 100)
    text = run("inspect", "tones.onnx", "--recipe").out
    assert "--seed 3" in text.splitlines()[0]
    (tmp_path / "again.toml").write_text(text)
    run("train", "again.toml", "--data", "tones.npz", "--seed", 3)
    first, second = card_of("tones.onnx"), card_of("again.onnx")
    assert first["background"] == "normal"
    for field in ("weights_id", "input", "calibration", "background"):
        assert second[field] == first[field]


def test_a_bundled_model_has_its_recipe():
    assert tomllib.loads(run("inspect", "mnist", "--recipe").out)["input"]["framing"] == "ink"
    assert "ONNX file" in refusal("inspect", "lenet5", "--recipe")


def test_windows_in_samples_or_seconds():
    random = np.random.default_rng(0)
    signals = np.stack([tone(random, each, 400) for each in CLASSES])
    model = trained(signals, sample_rate=200, window="0.5s", hop=75, learning_rate=0.006, batch_size=8)
    training = model.card.provenance.recipe["training"]
    assert (model.card.input.length, model.card.input.hop) == (100, 75)
    assert (training["learning_rate"], training["muon_rate"], training["batch_size"]) == (0.006, pytest.approx(0.1), 8)


@pytest.mark.parametrize("is_written", [False, True])
def test_size_and_framing(tmp_path, recipe, is_written):
    options = "--size", "12x20", "--framing", "pad", "--epochs", 1, "--batch-size", 4, "--device", "cpu"
    run(
        "train",
        recipe() if is_written else "auto",
        "--data",
        picture_folders(tmp_path / "d"),
        "--out",
        "m.onnx",
        *options,
    )
    card = card_of("m.onnx")
    assert [card["input"][name] for name in ("height", "width", "framing")] == [12, 20, "pad"]
    assert card["provenance"]["recipe"]["training"]["batch_size"] == 4


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("image", ("--window", 8), "leave out --window"),
        ("signal", ("--size", 8), "leave out --size"),
        ("signal", ("--window", "1s"), "the signals have no rate"),
        ("signal", ("--window", "0.5"), "like 1.5s"),
        ("signal", ("--hop", "1ms", "--sample-rate", 50), "less than one sample"),
    ],
)
def test_steering_that_cannot_apply_is_refused(easy, kind, options, message):
    assert message in refusal("train", "auto", "--data", easy[kind], *options)


def test_a_gpu_that_is_not_there_is_refused(easy, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "no GPU" in refusal("train", "auto", "--data", easy["signal"], "--device", "cuda")


def test_of_backbones_that_are_as_good_the_cheapest_is_taken(tmp_path):
    data = picture_folders(tmp_path / "d", each=12)
    finished = run("train", "auto", "--data", data, "--pretrained", "auto", "--out", "m.onnx")
    recipe = tomllib.loads(run("inspect", "m.onnx", "--recipe").out)
    assert (recipe["pretrained"], recipe["input"]["width"]) == ("timm/mobilenetv3_small_100.lamb_in1k", 160)
    assert "ms of a core" in finished.err
    unseen = sorted(picture_folders(tmp_path / "unseen", each=4, seed=1).glob("*/*"))
    assert [each.label for each in cnnserve.load("m.onnx").predict_many(unseen)] == [
        each.parent.name for each in unseen
    ]
