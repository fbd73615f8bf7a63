"""`serve --capture`, and the whole loop that it is part of."""

import io
import json
import shutil
import stat

import numpy as np
from PIL import Image

from cnnserve.card import Calibration
from cnnserve_training import train
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from tests.support.commands import refusal, run
from tests.support.models import model_bytes, put
from tests.support.server import DIGIT, SIGNAL, Server, eventually, steady_load

NEVER_SURE = {"calibration": Calibration(temperature=1, uncertain_below=1)}


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def noise(seed):
    return png(np.random.default_rng(seed).integers(0, 256, (28, 28), np.uint8))


def captured(folder):
    """Each input's content, with its answer."""
    answers = folder.rglob("*.answer.json")
    inputs = ((each, file) for each in answers for file in each.parent.glob(each.name[:24] + ".*") if file != each)
    return {file.read_bytes(): json.loads(each.read_bytes()) for each, file in inputs}


def test_only_doubtful_inputs_are_kept_and_only_for_its_user(tmp_path):
    folder = tmp_path / "kept"
    with Server(capture=folder) as server:
        server.result("mnist", DIGIT)
        server.result("amplitude", SIGNAL)
        files = [("file", ("../../escape.png", noise(0))), ("file", ("sure.png", DIGIT))]
        assert server.predict("mnist", files=files).status_code == 200
        server.result("amplitude", json={"signal": [1e4] * 5000})
        eventually(lambda: server.metric("captured_inputs_total", outcome="kept") == 2)
    found = captured(folder)
    assert (found.pop(noise(0))["reasons"], [each["model"] for each in found.values()]) == (
        ["uncertain", "unfamiliar"],
        ["amplitude"],
    )
    assert np.load(io.BytesIO(next(iter(found)))).ravel().tolist() == [1e4] * 5000
    assert {stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.rglob("*"))} == {0o700, 0o600}
    assert not list(tmp_path.rglob("*escape*"))
    for data in (folder, folder / "mnist", folder / "mnist/unsorted-captures"):
        assert "until someone sorts them" in refusal("train", "auto", "--data", data)


def test_what_a_shadow_disputes_is_kept(tmp_path):
    for version in (0, 1):
        put(tmp_path / f"models/m/{version + 1}/model.onnx", model_bytes(version))
    put(tmp_path / "models/m/traffic.toml", b"candidate = 2\nshadow = true\n")
    with Server(tmp_path / "models", capture=tmp_path / "kept") as server:
        assert not server.result("m", DIGIT)["uncertain"]
        answer = eventually(lambda: captured(tmp_path / "kept"))[DIGIT]
    assert (answer["reasons"], answer["result"]["label"], answer["shadow"]) == (
        ["shadow"],
        "a",
        {"version": "2", "labels": ["b"]},
    )


def test_workers_share_one_bound_and_a_broken_folder_fails_no_request(tmp_path):
    folder, most = tmp_path / "kept", 100_000
    with Server(
        put(tmp_path / "m.onnx", model_bytes(**NEVER_SURE)), capture=folder, capture_bytes=most, workers=2
    ) as server:
        for seed in range(60):
            server.result("m", noise(seed), headers={"connection": "close"})
        eventually(lambda: server.metric("captured_inputs_total") == 60)
        assert most / 2 < sum(each.stat().st_blocks * 512 for each in folder.rglob("*") if each.is_file()) <= most
        shutil.rmtree(folder)
        server.result("m", noise(60))
        eventually(lambda: noise(60) in captured(folder))
        shutil.rmtree(folder)
        folder.write_text("a file in the folder's place")
        server.result("m", noise(61))
        eventually(lambda: server.metric("captured_inputs_total", outcome="failed") == 1)


def test_a_missing_class_is_captured_learned_compared_and_promoted(data, tmp_path):
    parts = open_dataset(data, "fashion-mnist", DataOptions()).parts
    pixels, labels = parts["train"].items, np.array(parts["train"].labels)
    missing = "Sandal"
    known = np.flatnonzero(labels != missing)[:9000]
    old = train("auto", (pixels[known], labels[known]), kind="image", epochs=4, out=tmp_path / "old.onnx", report=False)
    np.savez(tmp_path / "test.npz", x=parts["test"].items[:3000], y=parts["test"].labels[:3000])
    truth = {png(each): label for each, label in zip(pixels[-1500:], labels[-1500:], strict=True)}
    served, folder = tmp_path / "models/clothes", tmp_path / "kept"
    put(served / "1/model.onnx", old.path.read_bytes())

    with Server(served.parent, capture=folder, settle_seconds=0) as server:
        doubtful = sum(server.result("clothes", each)["uncertain"] for each in truth)
        eventually(lambda: server.metric("captured_inputs_total", outcome="kept") == doubtful, 60)
        for file in list(folder.rglob("*.png")):  # a person's job
            (own := tmp_path / "sorted" / truth[file.read_bytes()].replace("/", "-")).mkdir(parents=True, exist_ok=True)
            file.rename(own / file.name)
        run("train", "auto", "--from", old.path, "--data", tmp_path / "sorted", "--out", tmp_path / "new.onnx")

        found = run(
            "compare", old.path, tmp_path / "new.onnx", "--data", tmp_path / "test.npz", "--require", "better", "--json"
        ).json()
        *others, added = found["classes"]
        assert (added["label"], added["old"], added["new"] > 0.7) == (missing, 0, True)
        assert np.mean([each["change"] for each in others]) > -0.02

        example = next(each for each, label in truth.items() if label == missing)
        with steady_load(f"{server.url}/v1/models/clothes/predict", example, callers=2) as seen:
            put(served / "traffic.toml", b"default = 1\ncandidate = 2\nshare = 0.3\n")
            put(served / "2/model.onnx", (tmp_path / "new.onnx").read_bytes())
            eventually(lambda: any(version == "2" for _, version, _ in list(seen)))
            put(served / "traffic.toml", b"default = 2\n")
            eventually(lambda: all(server.predict("clothes", example).json()["version"] == "2" for _ in range(20)))
        assert {(status, version) for status, version, _ in seen} == {(200, "1"), (200, "2")}
