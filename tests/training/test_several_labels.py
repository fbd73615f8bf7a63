"""Multi-label data and models, from the files that state them to each interface."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import cnnserve
from cnnserve.errors import UsageError
from cnnserve_training import calibrate, evaluate, export, train
from tests.support.commands import refusal, run
from tests.support.server import Server

NAMES = ["dent", "rust", "scratch"]
MARKS = (np.arange(96)[:, None] >> np.arange(3)) % 2 == 1


def part(random, marks):
    """Each label is a mark of its own, in its own third."""
    pixels = random.normal(100, 15, (18, 18))
    for place in np.flatnonzero(marks):
        pixels[6 * place : 6 * place + 6, 3:15] += 100 * (np.indices((6, 12)).sum(0) // (place + 1) % 2)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def names(marks):
    return [name for name, mark in zip(NAMES, marks, strict=True) if mark]


def write(folder, table):
    random = np.random.default_rng(0)
    folder.mkdir()
    for number, marks in enumerate(MARKS):
        part(random, marks).save(folder / f"p{number}.png")
    (folder / "labels.csv").write_text(table)
    return folder


def cells(join, head="file,labels"):
    return head + "\n" + "".join(f'p{number}.png,"{join(names(marks))}"\n' for number, marks in enumerate(MARKS))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    return train("auto", write(folder / "data", cells(";".join)), out=folder / "parts.onnx", epochs=15).path


def one_row_a_label():
    rows = (f"p{number}.png,{name}\n" for number, marks in enumerate(MARKS) for name in names(marks) or [""])
    return "file,label\n" + "".join(rows)


FORMS = {
    "semicolons": (cells(";".join), False),
    "bars and spaces": (cells(" | ".join), False),
    "python lists": (cells(str), False),
    "tags": (cells(" ".join, "file,tags"), False),
    "columns": (
        "file,dent,rust,scratch\n"
        + "".join(f"p{n}.png,{a:d},{b:d},{c:d}\n" for n, (a, b, c) in enumerate(MARKS.tolist())),
        False,
    ),
    "spaces": (cells(" ".join), True),
    "commas": (cells(", ".join), True),
    "one row a label": (one_row_a_label(), True),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_labels_or_asks(model, tmp_path, form):
    table, is_unclear = FORMS[form]
    data = write(tmp_path / "data", table)
    if is_unclear:
        assert "give --multi-label" in refusal("check", "--data", data)
    else:
        run("check", "--data", data)
    found = evaluate(model, data)
    assert dict(zip(found.inputs, found.truth, strict=True)) == {
        str(data / f"p{number}.png"): ";".join(names(marks)) for number, marks in enumerate(MARKS)
    }


def test_a_label_that_only_looks_like_several_can_be_one(tmp_path, recipe):
    data = write(tmp_path / "data", cells(lambda own: "a;b" if "dent" in own else "c;d"))
    assert "--single-label" in refusal("train", recipe(), "--data", data)
    single = train(recipe(), data, out=tmp_path / "m.onnx", epochs=1, multi_label=False)
    assert (single.card.labels, evaluate(single.path, data).count) == (["a;b", "c;d"], 96)


def test_every_interface_gives_every_label(model, tmp_path):
    random, loaded = np.random.default_rng(1), cnnserve.load(model)
    for number, marks in enumerate(MARKS[:8]):
        part(random, marks).save(tmp_path / f"{number}.png")
    files, expected = sorted(tmp_path.glob("*.png")), [*map(names, MARKS[:8])]
    assert [each.labels for each in loaded.predict_many(files)] == expected
    assert loaded.probabilities(files[-1:]).min() > 0.6
    rows = csv.DictReader(io.StringIO(run("predict", model, tmp_path, "--format", "csv").out))
    assert [row["labels"] for row in rows] == [*map(";".join, expected)]
    with Server(model) as server:
        assert [server.result("parts", file.read_bytes())["labels"] for file in files] == expected
        for place, name in enumerate(NAMES):
            explained = server.result("parts", files[-1].read_bytes(), action="explain", params={"label": name})
            assert np.reshape(explained["heat"], (3, -1)).sum(axis=1).argmax() == place
        assert server.predict("parts", files[0].read_bytes(), "explain", params={"label": "x"}).status_code == 400


def test_a_goal_moves_one_threshold(model, tmp_path):
    random = np.random.default_rng(2)
    wrongly = MARKS.copy()
    wrongly[[0, 2], 0] = True  # dents that cannot be seen
    data = [part(random, marks) for marks in MARKS], [*map(names, wrongly)]
    done = calibrate(model, data, tmp_path / "m.onnx", recall={"dent": 1})
    before = cnnserve.load(model).card.thresholds
    assert done.before.classes[0].recall < done.after.classes[0].recall == 1
    assert done.card.thresholds[0] < before[0]
    assert done.card.thresholds[1:] == before[1:]


def test_a_module_that_ends_in_sigmoids(tmp_path):
    random = np.random.default_rng(0)
    pictures = np.stack([part(random, marks) for marks in MARKS])
    module = nn.Sequential(nn.Flatten(), nn.Linear(18 * 18, 3), nn.Sigmoid())
    options = {"labels": NAMES, "kind": "image", "report": False}
    trained = train(module, (pictures, MARKS), out=tmp_path / "m.onnx", learning_rate=0.01, **options)
    assert [each.labels for each in cnnserve.load(trained).predict_many(pictures[:8])] == [*map(names, MARKS[:8])]

    nn.init.constant_(module[1].bias, 20)
    exported = cnnserve.load(
        export(module, tmp_path / "e.onnx", size=(18, 18), channels=1, mean=0, std=1, framing="stretch")
    )
    expected = module(torch.tensor(pictures[:8]) / 255).detach()
    np.testing.assert_allclose(exported.probabilities(pictures[:8]), expected, atol=1e-4)
    assert exported.predict(pictures[7]).labels == ["0", "1", "2"]


def test_a_long_signal_has_labels_in_each_window(tmp_path):
    random, times = np.random.default_rng(0), np.arange(64)

    def chord(marks):
        return marks @ np.sin(np.outer([0.3, 0.9, 2.0], times) + random.uniform(0, 6, (3, 1))) + random.normal(
            0, 0.1, 64
        )

    trained = train("auto", ([*map(chord, MARKS)], [*map(names, MARKS)]), out=tmp_path / "m.onnx", epochs=8)
    result = cnnserve.load(trained).predict(np.concatenate([chord(MARKS[3]), chord(MARKS[3]), chord(MARKS[6])]))
    assert [window.labels for window in result.windows] == [["dent", "rust"], ["dent", "rust"], ["rust", "scratch"]]
    assert result.labels == ["dent", "rust"]
    assert "all labels right" in Path(trained.report).read_text()


def test_a_model_of_one_label_is_not_measured_on_several():
    with pytest.raises(UsageError, match="gives each input one"):
        evaluate("amplitude", (np.ones((4, 2048)), ["low;high", "low;high", "high;low", "low"]), multi_label=True)
