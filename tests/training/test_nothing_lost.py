"""A model is replaced only by one for the same task, and a checkpoint resumes only on the same data."""

import shutil

import numpy as np
import pytest
from PIL import Image
from torch import nn

from cnnserve import CnnserveError
from cnnserve_training import export, train
from cnnserve_training.api import training
from tests.support.commands import card_of, refusal, run
from tests.support.datasets import picture_folders, stripes, tone
from tests.support.server import ROOT

STORED = ROOT / "tests/release/format-1"
RANDOM = np.random.default_rng(0)
Y = np.arange(200) % 2
TONES = np.stack([tone(RANDOM, each) for each in Y])
QUICK = {"out": "m.onnx", "epochs": 1, "report": False}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("m.*")}


@pytest.mark.parametrize("kept", [["onnx", "int8.onnx"], ["int8.onnx"]])
def test_a_model_of_other_labels_is_replaced_only_when_told(recipe, easy, tmp_path, kept):
    for suffix in kept:
        shutil.copy(STORED / f"ecg.{suffix}", f"m.{suffix}")
    before = contents(tmp_path)
    command = "train", recipe(epochs=1), "--data", easy["image"], "--out", "m.onnx"
    assert "other labels (N, S, V, F): choose another --out, or give --overwrite" in refusal(*command)
    assert contents(tmp_path) == before
    assert "removed m.int8.onnx" in run(*command, "--overwrite").err
    assert card_of("m.onnx")["labels"] == ["0", "1"]


def test_a_model_of_another_input_is_kept(tmp_path):
    train("auto", (TONES, Y), sample_rate=50, **QUICK)
    before = contents(tmp_path)
    others = {"length 64, not 32": (TONES[:, :32], 50), "sample_rate 50.0, not 100": (TONES, 100)}
    others["channels 1, not 2"] = np.stack([TONES, TONES], axis=1), 50
    for difference, (x, rate) in others.items():
        with pytest.raises(CnnserveError, match=f"another input .{difference}.*overwrite=True"):
            train("auto", (x, Y), sample_rate=rate, **QUICK)
    assert contents(tmp_path) == before


def test_a_table_replaces_its_model_only_with_the_same_channels_and_length(tmp_path):
    def train_on(channels, length):
        header = ",".join(f"{name}_{at}" for name in channels for at in range(length))
        rows = np.column_stack([Y, TONES[:, : 2 * length]])
        np.savetxt("t.csv", rows, "%g", ",", header=f"label,{header}", comments="")
        return train("auto", "t.csv", **QUICK).card.input.channel_names

    assert train_on("ab", 32) == train_on("ab", 32) == ("a", "b")
    for channels, length, difference in (("ab", 16, "length 32, not 16"), ("cd", 32, "channel_names")):
        with pytest.raises(CnnserveError, match=difference):
            train_on(channels, length)


def test_auto_replaces_its_model_when_the_data_has_grown(tmp_path):
    folder = picture_folders(tmp_path / "data", 4)
    first = train("auto", folder, **QUICK).card.input
    for number in range(10):
        Image.fromarray(stripes(RANDOM, 0, side=20) // 2).save(folder / f"flat/new{number}.png")
    second = train("auto", folder, **QUICK).card.input
    assert (first.width, second.width, first.mean == second.mean) == (16, 20, False)


@pytest.mark.parametrize("content", [b"notes", b"\x08\x07"], ids=["text", "a graph with no card"])
def test_a_file_that_is_not_ours_is_kept(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(CnnserveError, match=r"m\.onnx exists, and"):
        train("auto", (TONES, Y), **QUICK)
    assert "--overwrite" in refusal("import", STORED / "imported.onnx", "--out", "m.onnx")
    assert contents(tmp_path) == {"m.onnx": content}


def test_export_keeps_a_model_of_other_labels():
    module, stated = nn.Linear(64, 2), {"size": 64, "mean": 0, "std": 1}
    for _ in range(2):
        export(module, "m.onnx", labels=["a", "b"], **stated)
    with pytest.raises(CnnserveError, match="labels in another order"):
        export(module, "m.onnx", labels=["b", "a"], **stated)
    export(module, "m.onnx", labels=["b", "a"], overwrite=True, **stated)
    assert card_of("m.onnx")["labels"] == ["b", "a"]


def test_a_checkpoint_does_not_resume_if_one_sample_has_changed(recipe, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(training, "to_onnx", stop)
        train(recipe("signal"), (TONES, Y), **QUICK)
    for row in range(0, len(TONES), 9):  # some of these are held out for validation
        changed = TONES.copy()
        changed[row, 40] += 0.001
        with pytest.raises(CnnserveError, match="another recipe, data or seed"):
            train(recipe("signal"), (changed, Y), **QUICK)
    notes = "\n".join(train(recipe("signal"), (TONES, Y), **QUICK).notes)
    assert ("resuming" in notes, "only in part" in notes) == (True, False)


def test_a_format_1_checkpoint_is_checked_as_far_as_it_can_be():
    shutil.copy(STORED / "epoch-6.safetensors", "m.checkpoint")
    command = "train", STORED / "stripes.toml", "--data", STORED / "stripes.npz", "--out", "m.onnx"
    assert "another recipe, data or seed" in refusal(*command, "--seed", 1)
    notes = run(*command).err
    assert ("after epoch 6" in notes, "could be checked only in part" in notes) == (True, True)
