"""What a signal model's card learns from its data: channel names, the least rate and the least length."""

import io

import numpy as np
import pytest
import scipy.io
import soundfile

from cnnserve import load
from cnnserve.errors import BadInputError, UsageError
from cnnserve_training import LeftOutWarning, evaluate, train
from cnnserve_training.auto.channel_names import shared_names

RECIPE = """
layers = [{ type = "conv", channels = 4, kernel = 5 }, { type = "global_pool" }, { type = "dense" }]
input = { kind = "signal", length = 32, channels = 2 }
training = { epochs = 15, batch_size = 8, learning_rate = 0.03 }
"""


def trained(recipe, data, folder, **options):
    return load(train(recipe, data, out=folder / "m.onnx", report=False, **options).path)


def csv(columns):
    rows = (",".join(f"{value:.3f}" for value in row) for row in zip(*columns.values(), strict=True))
    return "\n".join([",".join(columns), *rows]).encode()


@pytest.mark.parametrize("is_written", [False, True])
def test_files_in_any_order_train_and_are_answered_by_name(tmp_path, is_written):
    random = np.random.default_rng(0)

    def file(label, order):
        return csv({name: random.normal(3 * (name.lower() == label), 0.3, 32) for name in order})

    labels = ["a", "b"] * 12
    files = [file(label, ["wab", "bwa", "BAw"][number % 3]) for number, label in enumerate(labels)]
    (recipe := tmp_path / "r.toml").write_text(RECIPE)
    model = trained(recipe if is_written else "auto", (files, labels), tmp_path, column="a,b", epochs=15)
    assert model.card.input.channel_names == ("a", "b")
    for order in ("ab", "ba", "BwA"):
        assert [model.predict(file(label, order)).label for label in "ab"] == ["a", "b"]
    with pytest.raises(BadInputError, match="there is no 'b'"):
        model.predict(file("a", "aw"))


def test_a_pattern_is_kept_for_new_files(tmp_path):
    random = np.random.default_rng(0)

    def file(number):
        variables = {
            f"X{number}_FE_time": random.normal(size=32),
            f"X{number}_DE_time": random.normal(number % 2 * 4, 1, 32),
        }
        scipy.io.savemat(tmp_path / f"{number}.mat", variables)
        return tmp_path / f"{number}.mat"

    model = trained("auto", ([*map(file, range(24))], [0, 1] * 12), tmp_path, column="*_DE_time", epochs=10)
    assert [model.predict(file(number)).label for number in (300, 301)] == ["0", "1"]


@pytest.mark.parametrize(
    ("by_file", "column", "kept"),
    [
        ([("x", "y"), ("x", "y"), ("Y", "X"), ()], None, ("x", "y")),
        ([("x", "y")] * 19 + [("p", "q")], None, ("x", "y")),
        ([("x", "y"), ("p", "q")], "0,1", None),
        ([("X1_DE", "X1_FE"), ("X22_FE", "X22_DE")], "X*", ("*_DE", "*_FE")),
        ([("ax", "ay"), ("ay", "ax")], "a?", ("ax", "ay")),
        ([("first",), ("second",)], None, None),
        ([("Volt", "Volt")], None, None),
        ([("data:0", "data:1")], None, None),
    ],
)
def test_the_names_that_files_share(by_file, column, kept):
    assert shared_names(by_file, column) == kept


def test_files_that_disagree_on_names_are_refused():
    with pytest.raises(UsageError, match="some have x, y, and others p, q"):
        shared_names([("x", "y"), ("p", "q")], None)


@pytest.mark.parametrize(("tones", "taken", "refused"), [((2000, 3000), 8000, 3000), ((100, 200), 1000, 150)])
def test_the_least_rate_is_that_which_holds_what_was_learned(tmp_path, tones, taken, refused):
    random = np.random.default_rng(0)

    def tone(label, rate):
        seconds = np.arange(round(0.02 * rate) + 1) / rate
        return np.sin(2 * np.pi * (tones[label] * seconds + random.random())) + random.normal(0, 0.05, len(seconds))

    labels = [0, 1] * 40
    data = np.array([tone(label, 12_000) for label in labels]), labels
    model = trained("auto", data, tmp_path, sample_rate=12_000, epochs=6)
    assert [model.predict(tone(label, taken), sample_rate=taken).label for label in (0, 1)] == ["0", "1"]
    with pytest.raises(BadInputError, match="too low to hold"):
        model.predict(tone(0, refused), sample_rate=refused)


def test_series_of_different_lengths_are_all_kept_and_answered(tmp_path):
    random = np.random.default_rng(0)

    def padded(lengths):
        rows = np.full((len(lengths), 90), np.nan)
        for number, length in enumerate(lengths):
            rows[number, :length] = random.normal(number % 2 * 4, 1, length)
        return rows, np.arange(len(lengths)) % 2

    result = train("auto", padded([3, *random.integers(10, 70, 59)]), out=tmp_path / "m.onnx", epochs=10, report=False)
    assert not result.left_out
    rows, labels = padded([2, 2, *random.integers(10, 70, 16), 90, 90])
    measured = evaluate(result.path, (rows, labels))
    assert (measured.count, measured.accuracy >= 0.9) == (20, True)
    assert load(result.path).predict(rows[3]).label == "1"


def test_test_files_below_the_learned_rate_count_as_refused(tmp_path):
    random = np.random.default_rng(0)

    def file(label, rate):
        seconds = np.arange(round(0.02 * rate) + 1) / rate
        wave = np.sin(2 * np.pi * ((2000, 3000)[label] * seconds + random.random()))
        soundfile.write(content := io.BytesIO(), wave / 2 + random.normal(0, 0.02, len(wave)), rate, format="WAV")
        return content.getvalue()

    for part, rates in (("train", [12_000] * 40), ("test", [12_000] * 3 + [3000])):
        for label in (0, 1):
            (folder := tmp_path / "data" / part / str(label)).mkdir(parents=True)
            for number, rate in enumerate(rates):
                (folder / f"{number}.wav").write_bytes(file(label, rate))
    with pytest.warns(LeftOutWarning):
        result = train("auto", tmp_path / "data", out=tmp_path / "m.onnx", epochs=6, report=False)
    assert (result.card.quality.refused, result.card.quality.accuracy, len(result.left_out)) == (2, 6 / 8, 2)
