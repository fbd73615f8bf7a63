"""The figures that a user reads are those of what a server would answer."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from cnnserve import CnnserveError
from cnnserve.card import Detector, Provenance, Quality
from cnnserve_training import evaluate
from cnnserve_training.exporting.model_file import Model, first_card
from cnnserve_training.exporting.publish import write_models
from tests.support.commands import card_of, refusal, run
from tests.support.models import graph_of, signal_spec

RIPPLE = np.resize([0.1, -0.1], 8)
TOO_SHORT = RIPPLE[:3]


def by_sign(detector=True):
    """A window is `up` or `down` by its mean, and unfamiliar if that is past 5."""
    nodes = [
        helper.make_node("ReduceMean", ["input"], ["mean"], axes=[2], keepdims=0),
        helper.make_node("Mul", ["mean", "signs"], ["logits"]),
        helper.make_node("Abs", ["mean"], ["distances"]),
    ]
    outputs = [("logits", TensorProto.FLOAT, ["n", 2]), ("distances", TensorProto.FLOAT, ["n", 1])]
    inputs = [("input", TensorProto.FLOAT, ["n", 1, 8])]
    graph = graph_of(nodes, inputs, outputs[: 1 + detector], {"signs": np.float32([3, -3])})
    model = Model(graph, first_card(graph, "", ["up", "down"], signal_spec(8), Provenance(source="test"), []))
    limits = Detector(views=["level"], row_limits=[5], mean_limits=[5], usual_rows=1)
    return model.updated(detector=limits if detector else None)


def signal(*levels):
    return np.concatenate([level + RIPPLE for level in levels])


def saved(folder, *signals):
    folder.mkdir(parents=True)
    for number, each in enumerate(signals):
        np.save(folder / f"{number}.npy", each)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_models([by_sign()], tmp_path / "m.onnx")
    saved(tmp_path / "data/up", signal(1, 1, -1), signal(9), TOO_SHORT)
    saved(tmp_path / "data/down", signal(-1, -1, -1), signal(1))
    saved(tmp_path / "foreign", signal(9), signal(-9, -9), signal(7), signal(1), TOO_SHORT)
    return tmp_path


def test_refused_files_count_as_wrong_and_windows_are_scored_too(files):
    found = run("evaluate", "m.onnx", "--data", "data", "--json").json()
    assert (found["count"], found["refused"], found["accuracy"], found["window_accuracy"]) == (5, 1, 3 / 5, 6 / 8)
    assert [(each["count"], each["recall"]) for each in found["classes"]] == [(3, pytest.approx(2 / 3)), (2, 1 / 2)]
    assert (found["unfamiliar_share"], found["foreign"]) == (1 / 4, None)


def test_the_summary_and_the_report_say_the_same(files):
    shown = run("evaluate", "m.onnx", "--data", "data", "--foreign", "foreign").out
    for text in (shown, (files / "m-evaluation.html").read_text()):
        for part in ("60.00%", "by window", "wrong: 1 of the 5", "75.00% (3 of 4)", "outright: 1", "data: 25.00%"):
            assert part in text


def test_foreign_inputs_may_be_arrays(files):
    data = [signal(1), signal(-1)], ["up", "down"]
    found = evaluate("m.onnx", data, foreign=np.stack([signal(9), signal(1)]))
    assert found.to_dict()["foreign"] == {"count": 2, "refused": 0, "caught": 1, "caught_share": 0.5}
    assert (found.unfamiliar.tolist(), found.window_accuracy) == ([False, False], None)
    assert evaluate("m.onnx", data, foreign=[TOO_SHORT]).foreign.caught_share is None
    for bad, cause in (([], "no inputs"), ("missing", "needs a folder"), (3, "not a int")):
        with pytest.raises(CnnserveError, match=cause):
            evaluate("m.onnx", data, foreign=bad)


def test_foreign_inputs_need_a_detector(files):
    write_models([by_sign(detector=False)], files / "m.onnx")
    assert "has no detector" in refusal("evaluate", "m.onnx", "--data", "data", "--foreign", "foreign")


def test_inspect_leads_with_the_file_that_is_served(tmp_path):
    common = {"split": "test", "count": 100, "refused": 2, "calibration_error": 0, "uncertain_share": 0, "classes": []}
    original = by_sign().updated(quality=Quality(accuracy=0.9, **common))
    quality = Quality(accuracy=0.8, window_accuracy=0.7, **common)
    twin = original.updated(precision="int8", quantised_from=original.card.weights_id, quality=quality)
    write_models([original, twin], path := tmp_path / "m.onnx")
    assert card_of(path)["quality"]["accuracy"] == 0.8
    served, other = [line for line in run("inspect", path).out.splitlines() if "test examples" in line]
    assert served.split(maxsplit=1) == [
        "accuracy",
        "80.00% on 100 test examples (2 refused, counted as wrong); 70.00% by window",
    ]
    assert other.split()[:3] == ["in", "float32", "90.00%"]
