"""`check`, and what `train` does about copies."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from cnnserve_training import check, train
from cnnserve_training.auditing.copies import connected
from cnnserve_training.auditing.neighbours import nearest
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from tests.support.commands import run
from tests.support.datasets import blotches, tone

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def pictures(tmp_path):
    random = np.random.default_rng(0)
    for role, count in (("train", 20), ("test", 5)):
        for label in "ab":
            (tmp_path / "data" / role / label).mkdir(parents=True)
            for number in range(count):
                blotches(random).save(tmp_path / f"data/{role}/{label}/{number}.png")
    return tmp_path / "data"


def sets(found):
    return sorted(sorted(each["input"].partition("data/")[2] for each in alike) for alike in found)


def test_each_kind_of_copy_is_named(pictures):
    assert not any(value for name, value in check(pictures).to_dict().items() if name != "count")
    a, b = pictures / "train/a", pictures / "train/b"
    Image.open(a / "0.png").save(a / "same.bmp")
    Image.open(a / "1.png").resize((130, 100)).save(a / "resized.jpg", quality=50)
    ImageEnhance.Brightness(Image.open(a / "2.png")).enhance(0.5).save(pictures / "test/a/darker.png")
    shutil.copy(a / "3.png", b / "twice.png")
    (b / "cut.png").write_bytes((b / "0.png").read_bytes()[:99])
    found = run("check", "--data", pictures, "--json").json()
    assert sets(found["exact_copies"]) == [
        ["train/a/0.png", "train/a/same.bmp"],
        ["train/a/3.png", "train/b/twice.png"],
    ]
    assert sets(found["near_copies"]) == [
        ["test/a/darker.png", "train/a/2.png"],
        ["train/a/1.png", "train/a/resized.jpg"],
    ]
    assert sets(found["across_parts"]) == [["test/a/darker.png", "train/a/2.png"]]
    assert sets(found["conflicting_labels"]) == [["train/a/3.png", "train/b/twice.png"]]
    assert [each["name"] for each in found["unreadable"]] == [str(b / "cut.png")]
    assert "twice.png (b)" in run("check", "--data", pictures).out


def test_copies_of_a_series_are_named_by_their_rows(tmp_path):
    random = np.random.default_rng(0)
    series = np.stack([tone(random, number % 2) for number in range(60)])
    series[40] = (3 * series[2] + 1).round(3)
    np.savetxt("t.csv", np.column_stack([np.arange(60) % 2, series]), delimiter=",")
    assert [[each.input for each in alike] for alike in check("t.csv").near_copies] == [
        ["t.csv: data row 3", "t.csv: data row 41"]
    ]


def test_copies_in_the_test_part_are_in_no_figure(pictures, recipe):
    for number in range(3):
        Image.open(pictures / f"train/a/{number}.png").save(pictures / f"test/a/copy{number}.jpg")
    Image.open(pictures / "train/a/9.png").save(pictures / "test/b/flawed.jpg")  # near, but under another label
    finished = run("train", recipe(epochs=1), "--data", pictures, "--out", "m.onnx")
    assert run("inspect", "m.onnx", "--json").json()["quality"]["count"] == 11
    assert "copy2.jpg: it is a copy of" in finished.err

    shutil.rmtree(pictures / "test")
    shutil.copytree(pictures / "train", pictures / "test")
    assert "the whole test part is a copy" in run("train", recipe(epochs=1), "--data", pictures, "--out", "m.onnx").err
    assert run("inspect", "m.onnx", "--json").json()["quality"]["split"] == "validation"


def test_repeated_shots_do_not_flatter_validation():
    random = np.random.default_rng(0)
    things = [blotches(random, 16) for _ in range(40)]
    shots = [ImageEnhance.Brightness(each).enhance(light) for each in things for light in (0.9, 1, 1.1, 1.2)]
    arbitrary = np.arange(40).repeat(4) % 2
    assert train("auto", (shots, arbitrary), epochs=8, report=False).card.quality.accuracy < 0.75


def test_swapped_labels_are_the_first_suspects(data):
    test = open_dataset(data, "fashion-mnist", DataOptions()).parts["test"]
    labels, random = np.array(test.labels[:4000]), np.random.default_rng(0)
    swapped = random.permutation(4000)[:200]
    labels[swapped] = [random.choice(sorted(set(test.labels) - {label})) for label in labels[swapped]]
    suspects = check((test.items[:4000], labels), "fashion-mnist").suspects[:200]
    assert np.isin([each.input for each in suspects], [f"x[{number}]" for number in swapped]).mean() >= 0.8


def test_close_pairs_are_found_in_a_large_set():
    vectors = np.random.default_rng(0).normal(size=(6000, 32)).astype(np.float32)
    vectors[3000:] = vectors[:3000] + 0.1 * vectors[3000:]
    others, _ = nearest(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 4)
    assert (others[:, 0] == (np.arange(6000) + 3000) % 6000).mean() > 0.99


def test_chains_of_pairs_are_joined():
    joined = connected(np.array([0, 1, 2, 3, 4, 4, 6]), np.array([3, 2, 5]), np.array([2, 1, 3]))
    assert joined.tolist() == [0, 1, 1, 1, 1, 1, 6]
