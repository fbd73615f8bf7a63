"""Folders of transformers and timm models, as the hub keeps them."""

import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from cnnserve import load
from tests.support.commands import refusal, run
from tests.support.handwriting import encoded

NAMES = ["rust", "healthy", "mildew"]
PATCHES = np.random.default_rng(1).integers(0, 256, (3, 5, 5, 3), np.uint8)
PICTURES = [Image.fromarray(each).resize((160, 80), Image.Resampling.BICUBIC) for each in PATCHES]


@pytest.fixture
def folder(tmp_path):
    import transformers

    torch.manual_seed(0)
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], id2label=dict(enumerate(NAMES)))
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "theirs")
    set_processor(tmp_path / "theirs", "ViT", size=32)
    return tmp_path / "theirs"


def set_processor(folder, family, **settings):
    settings["image_processor_type"] = f"{family}ImageProcessor"
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))


def command(folder):
    return "import", folder, "--out", folder.parent / "ours.onnx"


def imported(folder):
    assert run(*command(folder)).err == ""
    return load(folder.parent / "ours.onnx")


@pytest.mark.parametrize(
    ("family", "settings", "framing", "crop_share"),
    [
        ("ConvNext", {"size": 32, "crop_pct": 0.8, "image_mean": [0.4, 0.5, 0.6]}, "crop", 0.8),
        ("ViT", {"size": 32, "do_rescale": False, "image_mean": 120, "image_std": 60}, "stretch", 1),
        ("ViT", {"size": 32, "do_normalize": False}, "stretch", 1),
        ("MobileViT", {"size": 48, "crop_size": 32}, "crop", 32 / 48),  # it takes blue first
    ],
)
def test_a_transformers_folder_gives_the_pipelines_answers(folder, family, settings, framing, crop_share):
    import transformers

    set_processor(folder, family, **settings)
    model = imported(folder)
    assert (model.card.labels, model.card.input.framing, model.card.input.crop_share) == (NAMES, framing, crop_share)
    answers = transformers.pipeline("image-classification", str(folder))(PICTURES)
    theirs = [[next(each["score"] for each in row if each["label"] == name) for name in NAMES] for row in answers]
    np.testing.assert_allclose(model.probabilities([encoded(each) for each in PICTURES]), theirs, atol=2e-3)


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("DeiT", {"size": 40, "crop_size": 32}, "neither stretches a whole picture nor crops"),
        ("ViT", {"size": 32, "resample": 0}, "the nearest filter"),
        ("ViT", {"do_resize": False}, "does not resize"),
        ("MobileNetV2", {"size": {"shortest_edge": 32}, "do_center_crop": False}, "a size of its own"),
    ],
)
def test_preprocessing_that_a_card_cannot_state_is_refused(folder, family, settings, cause):
    set_processor(folder, family, **settings)
    assert cause in refusal(*command(folder))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "code of its own"),
        ({"architectures": ["ResNetModel"]}, "not an image classifier"),
        ({"problem_type": "regression"}, "not for classification"),
        ({"depths": [2]}, "are missing"),
    ],
)
def test_other_models_are_refused(folder, change, cause):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert cause in refusal(*command(folder))


def test_pickled_weights_are_not_read(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    assert "has no model.safetensors" in refusal(*command(folder))


def test_a_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "cnnserve_training.importing.transformers_models", raising=False)
    assert "cnnserve[pretrained]" in refusal(*command(folder))


def test_timm_weights_in_an_older_layout_go_through_its_key_filter(tmp_path):
    import timm

    arguments = {"img_size": 32, "window_size": 4, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1]}
    network = timm.create_model("swin_tiny_patch4_window7_224", num_classes=3, **arguments).eval()
    inputs = {"input_size": [3, 32, 32], "mean": [0] * 3, "std": [1] * 3, "crop_pct": 1.0, "crop_mode": "center"}
    config = {"architecture": "swin_tiny_patch4_window7_224", "num_classes": 3, "label_names": NAMES}
    (folder := tmp_path / "theirs").mkdir()
    (folder / "config.json").write_text(json.dumps(config | {"model_args": arguments, "pretrained_cfg": inputs}))
    older = {
        key.replace("head.fc.", "head.").replace("layers.1.downsample", "layers.0.downsample"): value
        for key, value in network.state_dict().items()
    }
    save_file(older, folder / "model.safetensors")
    model, pixels = imported(folder), np.asarray(PICTURES[0].resize((32, 32)))
    theirs = network(torch.tensor(pixels).permute(2, 0, 1)[None] / 255).softmax(1).detach()
    assert model.card.labels == NAMES
    np.testing.assert_allclose(model.probabilities([encoded(pixels)]), theirs, atol=1e-4)

    save_file({"other": torch.zeros(1)}, folder / "model.safetensors")
    assert "timm cannot load the weights" in refusal(*command(folder))


def test_a_multi_label_model_says_so_itself(folder):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"problem_type": "multi_label_classification"}))
    assert set(run("inspect", run(*command(folder)).out.strip(), "--json").json()["thresholds"]) == {0.5}
