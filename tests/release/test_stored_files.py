"""What users stored with a release still opens, and gives the answers that it gave then.

The files in format-1/ were written by commit 897128d from generated data, and answers.jsonl by its `predict`. They are
never made again: a later format gets a folder of its own.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.commands import card_of, run
from tests.support.server import Server

STORED = Path(__file__).parent / "format-1"
CASES = [json.loads(line) for line in (STORED / "answers.jsonl").read_text().splitlines()]
TOLERANCE = {"float32": 1e-4, "int8": 5e-3}  # CPUs round differently


def as_recorded(recorded, tolerance):
    if isinstance(recorded, dict):
        return {key: as_recorded(value, tolerance) for key, value in recorded.items()}
    if isinstance(recorded, list):
        return [as_recorded(each, tolerance) for each in recorded]
    return pytest.approx(recorded, abs=tolerance) if isinstance(recorded, float) else recorded


def predicted(model, file, precision="float32"):
    wanted = "auto" if precision == "int8" else precision
    answer = run("predict", model, STORED / file, "--format", "jsonl", "--precision", wanted).json()
    del answer["path"]
    return answer


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['model']}-{case['precision']}-{case['input']}")
def test_a_model_file_answers_as_it_did(case):
    expected = as_recorded(case["answer"], TOLERANCE[case["precision"]])
    assert predicted(STORED / case["model"], case["input"], case["precision"]) == expected


def test_the_server_takes_them_up_with_their_int8_files():
    with Server(STORED) as server:
        listed = server.client.get("/v1/models").json()
        precisions = {each["name"]: each["precision"] for each in listed["models"]}
        assert precisions == {
            "ecg": "int8",
            "imported": "int8",
            "trained-image": "float32",
            "trained-signal": "float32",
        }
        for case in CASES:
            if precisions[name := Path(case["model"]).stem] == case["precision"]:
                expected = as_recorded(case["answer"], TOLERANCE[case["precision"]])
                assert server.result(name, (STORED / case["input"]).read_bytes()) == expected


def train_stripes(out):
    return run("train", STORED / "stripes.toml", "--data", STORED / "stripes.npz", "--out", out)


def test_a_recipe_builds_the_same_network(tmp_path):
    train_stripes(tmp_path / "m.onnx")
    now, then = card_of(tmp_path / "m.onnx"), card_of(STORED / "trained-image.onnx")
    assert now["provenance"]["recipe"] == then["provenance"]["recipe"]
    assert (now["layers"], now["labels"], now["input"]) == (then["layers"], then["labels"], then["input"])
    assert [predicted(tmp_path / "m.onnx", f"{label}.png")["label"] for label in now["labels"]] == now["labels"]


def test_a_finished_checkpoint_exports_the_same_model(tmp_path):
    shutil.copy(STORED / "epoch-6.safetensors", tmp_path / "m.checkpoint")
    assert "after epoch 6" in train_stripes(tmp_path / "m.onnx").err
    for case in (each for each in CASES if each["model"] == "trained-image.onnx"):
        assert predicted(tmp_path / "m.onnx", case["input"])["top"] == as_recorded(case["answer"]["top"], 1e-3)


def test_an_unfinished_checkpoint_resumes(tmp_path):
    shutil.copy(STORED / "epoch-2.safetensors", tmp_path / "m.checkpoint")
    assert "after epoch 2" in train_stripes(tmp_path / "m.onnx").err
    for case in (each for each in CASES if each["model"] == "trained-image.onnx"):
        assert predicted(tmp_path / "m.onnx", case["input"])["top"] == as_recorded(case["answer"]["top"], 0.05)
