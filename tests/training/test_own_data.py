"""`train auto` and `evaluate` on data as users keep it."""

import json
import resource
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
import soundfile

from cnnserve.inputs.kinds import kind_of
from cnnserve.inputs.options import DEFAULT_OPTIONS
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.examples import make_examples
from cnnserve_training.data.split import held_out
from tests.support.commands import card_of, refusal, run
from tests.support.datasets import picture_folders, tone
from tests.support.models import image_spec, prepared, signal_spec
from tests.support.server import DIGIT, Server

RANDOM = np.random.default_rng(0)
CLASSES = np.arange(60) % 2
TONES = np.stack([tone(RANDOM, each) for each in CLASSES]).round(3)
NAMES = ["grave é", "aigu, net"]


def opened(path, **options):
    return open_dataset(path, None, DataOptions(**options))


def auto(data, out, *options):
    finished = run("train", "auto", "--data", data, "--out", out, "--epochs", 12, *options)
    return finished, card_of(out)


def test_from_folders_to_a_served_answer(tmp_path):
    names = ("<b>plat é", "=debout")
    picture_folders(tmp_path / "data/Train", 30, [unicodedata.normalize("NFD", name) for name in names])
    test = picture_folders(tmp_path / "data/test", 7, names, seed=1)
    own = tmp_path / "data/Train" / names[1]
    (own / "0.png").rename(own / "0.PNG")
    for clutter in (".DS_Store", "._1.png", "Thumbs.db"):
        (own / clutter).write_bytes(b"\0\1")
    (own / "broken.png").write_bytes(DIGIT[:80])

    finished, card = auto(tmp_path / "data", tmp_path / "models/mine.onnx")
    assert [line for line in finished.err.splitlines() if "left out" in line] == [
        f"left out {own}/broken.png: this PNG file is truncated or corrupt: it ends early"
    ]
    assert "chose the network" in finished.err
    assert (card["labels"], card["input"]["channels"], card["input"]["width"]) == (list(names), 1, 16)
    assert (card["quality"]["split"], card["quality"]["count"], card["quality"]["accuracy"]) == ("test", 14, 1)
    measured = run("evaluate", tmp_path / "models/mine.onnx", "--data", tmp_path / "data", "--json").json()
    assert (measured["accuracy"], measured["count"]) == (1, 14)
    report = (tmp_path / "models/mine.html").read_text()
    assert "&lt;b&gt;plat é" in report
    assert "<b>plat" not in report
    assert ",'=debout," in run("predict", tmp_path / "models/mine.onnx", test / names[1], "--format", "csv").out
    with Server(tmp_path / "models") as server:
        assert [server.result("mine", (test / name / "3.png").read_bytes())["label"] for name in names] == list(names)


@pytest.mark.parametrize(
    "spec",
    [image_spec(), image_spec(9, framing="crop", crop_share=0.9), image_spec(16, 1), image_spec(28, 1, framing="ink")],
)
def test_training_and_serving_make_the_same_tensor(tmp_path, spec):
    dataset = opened(picture_folders(tmp_path, 3))
    part = dataset.parts["train"]
    learned = kind_of(spec).normalize(make_examples(spec, part, dataset.class_names(), DEFAULT_OPTIONS).rows[:])
    assert (
        learned
        == np.concatenate([kind_of(spec).normalize(prepared(spec, file.read_bytes()).rows) for file in part.items])
    ).all()


def rows(form, head=""):
    lines = (
        form.format(v=",".join(map(str, row)), n=number, c=each, name=NAMES[each])
        for number, (row, each) in enumerate(zip(TONES, CLASSES, strict=True))
    )
    return head + "\n".join(lines) + "\n"


HEAD = ",".join(f"t{number}" for number in range(64))
TABLES = {
    "ucr": (rows("{c},{v}").replace(",", "\t"), "01"),
    "old ucr": (rows("  {c}.0000000e+00,{v}").replace(",", "  "), "01"),
    "label last": (rows("{v},{c}.0"), "01"),
    "names first": (rows('"{name}",{v}'), NAMES),
    "header": (rows('{n},"{name}",{v}', f"id,Class,{HEAD}\n"), NAMES),
    "units and a total": (rows("{c},{v}", f"label,{HEAD}\n{',-' * 64}\n") + "Total" + ",9" * 64, "01"),
    "pandas": (rows('{n},{v},"{name}"', f",{HEAD.replace('t', '')},label\n"), NAMES),
    "spreadsheet": (
        "\ufeff"
        + rows("{v},x{c}", f"Tones\n\n{HEAD},Zustand\n").replace(",", ";").replace(".", ",").replace("\n", "\r\n")
        + ";;;\r\n",
        ["x0", "x1"],
    ),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables(tmp_path, form):
    text, names = TABLES[form]
    (tmp_path / "t.csv").write_bytes(text.encode())
    part = opened(tmp_path / "t.csv").parts["train"]
    assert part.labels == [names[each] for each in CLASSES]
    np.testing.assert_allclose([each.values[0] for each in part.items], TONES)


def test_an_unclear_table_says_what_to_do(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text(rows("{c},{v},{c}"))
    assert "--label-column" in refusal("train", "auto", "--data", table)
    assert opened(table, label_column="-1").parts["train"].items[59].values.shape == (1, 65)
    table.write_bytes(TABLES["names first"][0].encode("cp1252"))
    assert "CSV UTF-8" in refusal("train", "auto", "--data", table)
    table.write_text(rows("{c},{v}").replace(str(TONES[9, 5]), "NaN"))
    assert "is 'NaN'" in refusal("train", "auto", "--data", table)


def test_channels_in_wide_and_long_tables(tmp_path):
    (tmp_path / "wide.csv").write_text(
        rows("{v},{v},{c}", f"{HEAD.replace('t', 'ax_')},{HEAD.replace('t', 'ay_')},label\n")
    )
    assert opened(tmp_path / "wide.csv").parts["train"].items[59].values.shape == (2, 64)
    steps = (
        f"s{number // 4},{at / 50},{value},{-value},{CLASSES[number]}"
        for number, row in enumerate(TONES)
        for at, value in enumerate(row)
    )
    (tmp_path / "long.csv").write_text("subject,time,x,y,activity\n" + "\n".join(steps))
    part = opened(tmp_path / "long.csv").parts["train"]
    assert (len(part.items), len(set(part.groups))) == (60, 15)
    np.testing.assert_allclose(part.items[7].values, [TONES[7], -TONES[7]])
    _, card = auto(tmp_path / "long.csv", tmp_path / "m.onnx")
    assert (card["input"]["channels"], card["quality"]["accuracy"]) == (2, 1)


def test_size_alone_can_tell_classes_apart_and_a_rare_class_counts(tmp_path):
    classes = (np.arange(300) % 15 == 0).astype(int)
    noise = RANDOM.normal(size=(300, 50, 3)) * (1 + 2 * classes)[:, None, None]
    np.savez(
        tmp_path / "d.npz",
        X_train=noise[:150],
        y_train=np.eye(2)[classes[:150]],
        X_test=noise[150:],
        y_test=classes[150:],
    )
    finished, card = auto(tmp_path / "d.npz", tmp_path / "m.onnx")
    assert "balance 0.3" in finished.err
    assert (card["input"]["channels"], card["quality"]["classes"][1]["recall"]) == (3, 1)


def test_recordings_are_windowed_and_never_straddle_the_split(tmp_path):
    for number in range(24):
        (folder := tmp_path / "data" / NAMES[number % 2]).mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{number}.WAV", tone(RANDOM, number % 2, 200 + 30 * number) / 2, 8000, format="WAV")
    dataset = opened(tmp_path / "data")
    examples = make_examples(signal_spec(), dataset.parts["train"], dataset.class_names(), DEFAULT_OPTIONS)
    held = held_out(examples.targets, examples.groups, 0.2, 0)
    assert len(examples) > 100
    assert set(examples.targets[held]) == {0, 1}
    assert not set(examples.owners[held]) & set(examples.owners[~held])
    _, card = auto(tmp_path / "data", tmp_path / "m.onnx")
    assert (card["input"]["sample_rate"], card["quality"]["accuracy"]) == (8000, 1)


def test_data_larger_than_the_memory_allowed(tmp_path):
    """600 MB of tensors, under a 400 MB limit on memory that is not backed by a file."""
    picture_folders(tmp_path, 100)
    script = f"""
from pathlib import Path
from cnnserve.card import ImageInput
from cnnserve.inputs.options import DEFAULT_OPTIONS
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.discover import open_dataset
from cnnserve_training.data.examples import make_examples
dataset = open_dataset(Path({str(tmp_path)!r}), None, DataOptions())
spec = ImageInput.model_validate_json({image_spec(1000).model_dump_json()!r})
examples = make_examples(spec, dataset.parts["train"], dataset.class_names(), DEFAULT_OPTIONS)
print(sum(examples.rows[[row]].nbytes for row in range(len(examples))))
"""
    limited = subprocess.check_output(
        [sys.executable, "-c", script], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**8,) * 2)
    )
    assert json.loads(limited) == 6 * 10**8


def test_mistakes_in_data_get_one_line(tmp_path):
    np.savez(tmp_path / "pickled.npz", x=np.array([{}, {}]), y=[0, 1])
    assert "pickles are never loaded" in refusal("train", "auto", "--data", tmp_path / "pickled.npz")
    assert "does not exist" in refusal("train", "auto", "--data", tmp_path / "absent")
    assert "--data" in refusal("train", "auto")
    assert "two classes" in refusal(
        "train", "auto", "--data", picture_folders(tmp_path / "one", names=["only"]), "--out", tmp_path / "m.onnx"
    )
    assert "labels that the model lacks: flat, upright" in refusal(
        "evaluate", "mnist", "--data", picture_folders(tmp_path / "two")
    )
    assert "takes signal input" in refusal("evaluate", "amplitude", "--data", tmp_path / "two")
