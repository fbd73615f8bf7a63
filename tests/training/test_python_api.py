"""`train`, `evaluate` and `export` on arrays and on a user's own module."""

import copy
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from cnnserve import CnnserveError, load
from cnnserve_training import LeftOutWarning, evaluate, export, train
from tests.support.commands import refusal, run
from tests.support.datasets import picture_folders, stripes, tone
from tests.support.server import ROOT

RANDOM = np.random.default_rng(0)
Y = np.arange(80) % 2
PICTURES = np.stack([stripes(RANDOM, each) for each in Y])
TONES = np.stack([tone(RANDOM, each) for each in Y])
COLOURED = RANDOM.integers(0, 256, (12, 16, 16, 3), np.uint8)
UNIT = {"size": 16, "mean": 0, "std": 1, "framing": "stretch"}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Small(nn.Module):
    """As people write them: with `view`, batch norm and dropout."""

    def __init__(self, channels=1, classes=2, ending=lambda scores: scores):
        super().__init__()
        torch.manual_seed(0)
        self.features = nn.Sequential(nn.Conv2d(channels, 4, 5), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(4))
        self.head, self.ending = nn.Sequential(nn.Dropout(0.1), nn.Linear(36, classes)), ending

    def forward(self, batch):
        return self.ending(self.head(self.features(batch).view(batch.size(0), -1)))


def unevenly_pooled(pool):
    return nn.Sequential(nn.Conv2d(3, 2, 3), pool, nn.Flatten(), nn.Linear(30, 2))


def same_weights(module, weights):
    return all(torch.equal(value, weights[name]) for name, value in module.state_dict().items())


def assert_agrees_with_predict(found, model, inputs):
    results = list(model.predict_many(inputs))
    assert found.predicted == [each.label for each in results]
    assert found.uncertain.tolist() == [each.uncertain for each in results]
    np.testing.assert_allclose(found.probabilities, model.probabilities(inputs), atol=1e-5)


def test_evaluate_agrees_with_predict_on_blank_pictures():
    pictures = [Image.new("L", (28, 28), shade) for shade in (0, 255, 128)] + [ROOT / "examples/digit.png"]
    found = evaluate("mnist", (pictures, [1, 1, 1, 7]))
    assert_agrees_with_predict(found, load("mnist"), pictures)
    np.testing.assert_allclose(found.probabilities[:3], 0.1)
    assert (found.accuracy, found.uncertain_share) == (0.25, 0.75)


def test_evaluate_agrees_with_predict_on_long_recordings():
    def recording(quiet, loud):
        return np.concatenate([RANDOM.random(2048 * quiet + 100), 20 * RANDOM.random(2048 * loud)])

    recordings = [recording(*each) for each in ((5, 0), (0, 7), (3, 2), (2, 3), (1, 0), (150, 9))]
    model = load("amplitude")
    found = evaluate(model, (recordings, ["low", "high", "low", "low", "low", "low"]))
    assert_agrees_with_predict(found, model, recordings)
    assert set(found.uncertain) == {True, False}
    assert found.inputs[5] == "x[5]"


def test_evaluate_gives_what_the_command_prints():
    np.savez("d.npz", x=PICTURES, y=Y)
    assert evaluate("mnist", (PICTURES, Y)).to_dict() == run("evaluate", "mnist", "--data", "d.npz", "--json").json()
    assert f"{evaluate('mnist', 'd.npz')}\n" == run("evaluate", "mnist", "--data", "d.npz").out


def test_arrays_train_the_same_model_as_the_command(recipe, capsys):
    np.savez("d.npz", x=PICTURES, y=Y, groups=np.arange(80) // 4)
    run("train", recipe(), "--data", "d.npz", "--out", "command.onnx")
    trained = train(recipe(), (PICTURES, Y), groups=np.arange(80) // 4)
    assert (trained.path.name, trained.report.exists(), len(trained.history)) == ("small.onnx", True, 6)
    assert load(trained).card.weights_id == load("command.onnx").card.weights_id == trained.card.weights_id
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "x",
    [
        torch.tensor(PICTURES[:, None] / 255, requires_grad=True),
        list(torch.from_numpy(PICTURES)),
        PICTURES.astype(np.int64).tolist(),
        [Image.fromarray(each) for each in PICTURES],
        PICTURES.astype(np.uint16) * 257,
    ],
    ids=["tensor", "tensors", "lists", "pillow", "16 bits"],
)
def test_each_form_of_the_same_pictures_gives_the_same_answers(x):
    model = load("fashion-mnist")
    found = evaluate(model, (x, torch.from_numpy(Y).float()))
    np.testing.assert_allclose(found.probabilities, model.probabilities(PICTURES), atol=1e-5)
    assert found.truth[:2] == model.labels[:2]


def test_auto_on_recordings_of_many_lengths_with_parts_and_names():
    x = [tone(RANDOM, each, 100 + number) for number, each in enumerate(Y)]
    parts = {"data": (x[:50], Y[:50]), "validation": (x[50:60], Y[50:60]), "test": (x[60:], Y[60:])}
    trained = train("auto", **parts, labels=["slow", "quick"], sample_rate=50, epochs=4, report=False)
    found = trained.evaluation
    assert (found.split, found.count, found.accuracy, found.inputs[0]) == ("test", 20, 1, "test x[0]")
    assert (trained.card.input.sample_rate, trained.report) == (50, None)
    assert load("model.onnx").predict(x[61]).label == "quick"


@pytest.mark.parametrize("ending", [lambda scores: scores, nn.Softmax(1), lambda scores: {"logits": scores}])
def test_a_users_module_is_trained_and_gets_its_weights(ending):
    module = Small(ending=ending)
    module.head[1].bias.requires_grad = False
    frozen = module.head[1].bias.clone()
    trained = train(module, (PICTURES, Y), kind="image", epochs=12, learning_rate=0.02)
    assert (module.training, trained.evaluation.accuracy, trained.card.baseline is None) == (True, 1, False)
    assert torch.equal(module.head[1].bias, frozen)
    spec = trained.card.input
    assert (spec.shape, spec.mean[0]) == ((1, 16, 16), pytest.approx(0.5, abs=0.02))
    again = evaluate(module, (PICTURES, Y), size=16, mean=spec.mean, std=spec.std, framing="stretch")
    calibrated = again.probabilities ** (1 / trained.card.calibration.temperature)
    expected = calibrated / calibrated.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(load(trained).probabilities(PICTURES), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("module", "options", "logits_of"),
    [
        (Small(3), {}, lambda module, batch: module(batch)),
        (Small(3).double(), {}, lambda module, batch: module(batch.double())),
        (Small(3, ending=nn.Softmax(1)), {}, lambda module, batch: module(batch).log()),
        (Small(3, 1), {}, lambda module, batch: nn.functional.pad(module(batch), (1, 0))),
        (Small(3), {"bgr": True}, lambda module, batch: module(batch.flip(1))),
        (
            nn.Sequential(nn.Linear(3, 1), nn.Flatten(), nn.Linear(256, 2)),
            {"channels_last": True},
            lambda module, batch: module(batch.movedim(1, -1)),
        ),
        (unevenly_pooled(nn.AdaptiveAvgPool2d((3, 5))), {}, lambda module, batch: module(batch)),
        (unevenly_pooled(nn.AdaptiveMaxPool2d((5, 3))), {}, lambda module, batch: module(batch)),
        (Small(3, ending=torch.squeeze), {}, lambda module, batch: module(batch)),
    ],
    ids=["plain", "double", "softmax", "one output", "bgr", "channels last", "average pool", "max pool", "squeeze"],
)
def test_an_exported_module_answers_as_torch_does_and_is_left_as_it_was(module, options, logits_of):
    weights = copy.deepcopy(module.state_dict())
    exported = export(module, "m.onnx", labels=["a", "b"], **UNIT, **options)
    assert module.training
    assert same_weights(module, weights)
    with torch.no_grad():
        batch = torch.from_numpy(COLOURED).permute(0, 3, 1, 2).contiguous() / 255
        expected = logits_of(module.eval(), batch).softmax(1)
    np.testing.assert_allclose(load(exported).probabilities(COLOURED), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_a_signal_module_with_weight_norm_has_its_channels_found():
    module = nn.Sequential(nn.utils.weight_norm(nn.Conv1d(6, 3, 5)), nn.AdaptiveAvgPool1d(1))
    card = load(export(module, "m.onnx", size=50, mean=0, std=1, sample_rate=100)).card
    assert (card.input.shape, card.input.sample_rate, card.labels) == ((6, 50), 100, ["0", "1", "2"])


def test_a_module_may_take_signals_without_an_axis_of_channels():
    module = nn.Sequential(nn.Linear(64, 2), nn.Softmax(1))
    model = load(export(module, "m.onnx", size=64, mean=0, std=1))
    np.testing.assert_allclose(model.probabilities(TONES), module(torch.tensor(TONES).float()).detach(), atol=1e-4)


def test_a_module_that_cannot_be_exported_is_refused_before_it_trains(capfd, tmp_path):
    with pytest.raises(CnnserveError, match="cannot be exported"):
        train(Small(ending=torch.special.i0), (PICTURES, Y), kind="image")
    assert (capfd.readouterr().out, list(tmp_path.iterdir())) == ("", [])


def test_files_that_are_left_out_are_reported(tmp_path):
    folder = picture_folders(tmp_path / "data", 3, names=("0", "1"))
    (folder / "1/broken.png").write_bytes(b"")
    with pytest.warns(LeftOutWarning, match="broken.png") as caught:
        found = evaluate("mnist", folder)
    assert [each.name for each in found.left_out] == [str(folder / "1/broken.png")]
    assert (found.count, found.refused, len(found.inputs)) == (7, 1, 6)
    assert caught[0].filename == __file__


def spoiled(inputs, value):
    inputs = inputs.astype(np.float64)
    inputs[3, 5] = value
    return inputs


ANY_CHANNELS = nn.Sequential(nn.Flatten(), nn.Unflatten(1, (1, -1)), nn.AdaptiveAvgPool1d(2))
REFUSED = {
    'give kind="image" or kind="signal"': lambda: train("auto", (PICTURES, Y)),
    "x[3]: sample 5 is nan": lambda: train("auto", (spoiled(TONES, np.nan), Y)),
    "x[3]: its pixels run from -1": lambda: evaluate("mnist", (spoiled(PICTURES, -1), Y)),
    "x[1]: an input is a path": lambda: evaluate("mnist", ([PICTURES[0], None], [0, 1])),
    "y[1] is nan": lambda: train("auto", (TONES[:2], ["a", float("nan")])),
    "y needs one entry for each of the 80": lambda: train("auto", (TONES, Y[:5])),
    "groups needs one entry": lambda: train("auto", (TONES, Y), groups=[1]),
    "x is empty": lambda: evaluate("mnist", ([], [])),
    "a pair (x, y)": lambda: train("auto", TONES),
    "no option 'epoch'": lambda: train("auto", (TONES, Y), epoch=1),
    "epochs: Input should be greater than 0": lambda: train("auto", (TONES, Y), epochs=0),
    "leave out `augment`": lambda: train("auto", (TONES, Y), augment={"shift": 1}),
    "leave out `label_column`": lambda: train("auto", (TONES, Y), label_column=0),
    "leave out `groups`": lambda: train("amplitude", groups=Y),
    "leave out `pretrained`": lambda: train(Small(), (PICTURES, Y), pretrained="timm/resnet18.a1_in1k"),
    "leave out `mean`": lambda: evaluate("mnist", (PICTURES, Y), mean=0),
    "leave out `sample_rate`": lambda: evaluate("mnist", (PICTURES, Y), sample_rate=50),
    "leave out `precision`": lambda: evaluate(load("mnist"), (PICTURES, Y), precision="float32"),
    "leave out `crop_share`": lambda: export(Small(), "m.onnx", **UNIT, crop_share=0.9),
    "3 outputs, but it needs one for each of 2": lambda: train(Small(classes=3), (PICTURES, Y), kind="image"),
    "the pictures differ in size": lambda: train(Small(), ([PICTURES[0], PICTURES[1, :9]], [0, 1]), kind="image"),
    "give `size`": lambda: export(Small(), "m.onnx", mean=0, std=1),
    "give `mean`, `std`, `framing`": lambda: export(Small(), "m.onnx", size=16),
    "Small fails on its input": lambda: export(Small(), "m.onnx", **UNIT | {"size": 40}),
    "say which with `channels`": lambda: export(ANY_CHANNELS, "m.onnx", **UNIT),
    "returns a tuple": lambda: export(Small(ending=lambda scores: (scores, scores)), "m.onnx", **UNIT),
    "2 outputs, but there are 3 labels": lambda: export(Small(), "m.onnx", labels=["a", "b", "c"], **UNIT),
    "map each class number to its label": lambda: export(Small(), "m.onnx", labels={"a": 0, "b": 2}, **UNIT),
    "labels.txt: No such file": lambda: export(Small(), "m.onnx", labels="labels.txt", **UNIT),
    "at least 8 usable inputs": lambda: export(Small(), "m.onnx", calibrate=PICTURES[:3], **UNIT),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_mistake_is_named_and_nothing_is_written(message, tmp_path):
    with pytest.raises(CnnserveError, match=re.escape(message)):
        REFUSED[message]()
    assert not list(tmp_path.iterdir())


def test_a_command_names_its_own_flags(tmp_path):
    folder = picture_folders(tmp_path / "data", 1)
    assert "leave out --label-column" in refusal("evaluate", "mnist", "--data", folder, "--label-column", "0")


UNTOUCHED = """
import logging, multiprocessing, os, sys, threading, warnings

def settings():
    root = logging.getLogger()
    return list(warnings.filters), root.level, list(root.handlers), root.manager.disable, threading.active_count()

def watch(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime") and "onnxruntime" not in sys.modules:
        switches.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"

switches = []
del os.environ["ORT_DISABLE_TELEMETRY"]
sys.addaudithook(watch)
import numpy as np
before = settings()
import cnnserve_training.exporting.rounding
from cnnserve_training import evaluate, export
x, y = np.random.default_rng(0).integers(0, 256, (24, 48, 48, 3), np.uint8), np.arange(24) % 2
evaluate("mnist", (x, y))
assert "torch" not in sys.modules and settings() == before

import torch
from cnnserve_training import train
layers = torch.nn.Conv2d(3, 48, 3), torch.nn.ReLU(), torch.nn.Conv2d(48, 48, 3), torch.nn.AdaptiveAvgPool2d(1)
module = torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(48, 2))
torch.set_num_threads(67)
before, random = settings(), torch.get_rng_state()
exported = export(module, "m.onnx", size=48, mean=0, std=1, framing="stretch", calibrate=x)
assert "as fast here" in exported.notes[-1], exported.notes
with torch.no_grad():
    train(module, (x, y), epochs=1)
assert settings() == before, (settings(), before)
assert torch.get_num_threads() == 67 and torch.equal(torch.get_rng_state(), random)
assert multiprocessing.get_start_method(allow_none=True) is None
assert switches == ["1"], switches
"""


def test_the_rest_of_the_process_is_left_as_it_was():
    finished = subprocess.run([sys.executable, "-c", UNTOUCHED], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", ""), finished.stderr
