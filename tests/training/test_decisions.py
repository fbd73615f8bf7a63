"""`calibrate`, `compare` and `evaluate --predictions`, on a model whose logits are its input's channels."""

import csv
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import cnnserve
from cnnserve.card import Provenance
from cnnserve_training import calibrate, compare, evaluate
from cnnserve_training.exporting.model_file import first_card, with_card
from cnnserve_training.intervals import interval_of, paired_interval
from tests.support.commands import attempt, refusal, run
from tests.support.models import graph_of, signal_spec
from tests.support.server import Server

pytestmark = pytest.mark.usefixtures("in_tmp_path")
LABELS = ["free", "crack", "=dent"]


def write_model(name, scale=(1, 1, 1), bias=(0, 0, 0), labels=LABELS):
    nodes = [helper.make_node("ReduceMean", ["input"], ["means"], axes=[2], keepdims=0)]
    nodes.append(helper.make_node("Gemm", ["means", "weights", "bias"], ["logits"]))
    weights = {"weights": np.diag(np.float32(scale))[:, : len(labels)], "bias": np.float32(bias)[: len(labels)]}
    graph = graph_of(
        nodes, [("input", TensorProto.FLOAT, ["n", 3, 8])], [("logits", TensorProto.FLOAT, ["n", len(labels)])], weights
    )
    Path(name).write_bytes(
        with_card(graph, first_card(graph, "", labels, signal_spec(8, 3), Provenance(source="t"), []))
    )
    return name


def drawn(count, seed):
    """True classes follow the softmax of the channels."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 3, (count, 3))
    return logits[:, :, None].repeat(8, 2), np.array(LABELS)[(logits + random.gumbel(size=logits.shape)).argmax(1)]


@pytest.fixture
def data(in_tmp_path):
    (x_val, y_val), (x_test, y_test) = drawn(3000, 0), drawn(3000, 1)
    np.savez("d.npz", x_train=x_val[:9], y_train=y_val[:9], x_val=x_val, y_val=y_val, x_test=x_test, y_test=y_test)
    return "d.npz"


def test_with_no_goal_an_import_gets_its_calibration(data):
    run("calibrate", write_model("m.onnx", scale=(4, 4, 4)), "--data", data, "--out", "c.onnx")
    card = cnnserve.load("c.onnx").card
    assert card.calibration.temperature == pytest.approx(4, rel=0.1)
    assert (card.quality.split, card.quality.count, card.rule) == ("test", 3000, None)
    assert card.baseline.class_shares == pytest.approx([1 / 3] * 3, abs=0.03)
    assert cnnserve.load("m.onnx").card.quality is None


def test_goals_are_just_met_and_carry_over_to_new_data(data):
    done = calibrate(write_model("m.onnx"), data, "c.onnx", recall={"crack": 0.97}, precision={"free": 0.95})
    free, crack, _ = evaluate("c.onnx", drawn(3000, 0)).classes
    assert (0.97 <= crack.recall < 0.98, 0.95 <= free.precision < 0.96) == (True, True)
    assert done.after.classes[1].recall == pytest.approx(0.97, abs=0.02)
    assert done.after.classes[2].recall < done.before.classes[2].recall
    assert "the true figure is likely" in str(done)


def test_every_interface_applies_the_rule(data):
    run("calibrate", write_model("m.onnx"), "--data", data, "--out", "c.onnx", "--recall", "crack=99%")
    doubtful = np.float32([[1], [0], [-3]]).repeat(8, 1)
    plain, ruled = (cnnserve.load(name).predict(doubtful) for name in ("m.onnx", "c.onnx"))
    assert (plain.label, ruled.label, ruled.top[0].label, ruled.uncertain) == ("free", "crack", "crack", True)
    assert ruled.probability == pytest.approx(0.265, abs=0.02)
    long = cnnserve.load("c.onnx").predict(np.tile(doubtful, 3))
    assert {long.label, *(each.label for each in (*long.windows, *long.segments))} == {"crack"}
    np.save("x.npy", doubtful)
    assert "crack" in run("predict", "c.onnx", "x.npy").out
    assert run("explain", "c.onnx", "x.npy").json()["explained"]["label"] == "crack"
    with Server("c.onnx") as server:
        assert server.result("c", Path("x.npy").read_bytes())["label"] == "crack"
        tensor = {"name": "input", "datatype": "FP32", "shape": [1, 3, 8], "data": doubtful.ravel().tolist()}
        assert (
            np.argmax(server.client.post("/v2/models/c/infer", json={"inputs": [tensor]}).json()["outputs"][0]["data"])
            == 1
        )
        assert server.metric("predictions_total", label="crack") == 2


def test_few_examples_do_not_prove_a_goal():
    assert "does not prove the goal, which takes 381" in str(
        calibrate(write_model("m.onnx"), drawn(60, 0), "c.onnx", recall={"crack": 0.99})
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--recall", "rust=0.9"), "not a class"),
        (("--recall", "crack=99"), "at most 1"),
        (("--recall", "crack"), "like crack=0.99"),
        (("--recall", "crack=0.999", "--recall", "free=0.999"), "cannot meet these goals together"),
        (("--out", "m.onnx"), "the model itself"),
    ],
)
def test_goals_that_cannot_be_set_write_nothing(data, options, message):
    assert message in refusal("calibrate", write_model("m.onnx"), "--data", data, "--out", "c.onnx", *options)
    assert not Path("c.onnx").exists()


def test_a_pipeline_can_gate_on_compare(data):
    good, bad = write_model("good.onnx"), write_model("bad.onnx", bias=(4, 0, 0))
    worse = attempt("compare", good, bad, "--data", data, "--json")
    found = worse.json()
    assert (worse.status, found["passed"]) == (3, False)
    assert found["overall"]["old"] == evaluate(good, data).accuracy
    assert found["overall"]["change"] == pytest.approx((len(found["fixed"]) - len(found["broken"])) / 3000, abs=1e-6)
    assert {each["truth"] for each in found["fixed"]} == {"free"}
    assert found["broken"][0]["input"].startswith("d.npz: test example")
    assert min(found["milliseconds"].values()) > 0
    assert attempt("compare", bad, good, "--data", data, "--class-tolerance", 1, "--require", "better").status == 0
    assert "recall of free is lower" in attempt("compare", bad, good, "--data", data).out
    assert attempt("compare", good, good, "--data", data).status == 0
    assert attempt("compare", good, good, "--data", data, "--require", "better").status == 3


def test_a_class_that_one_model_lacks_is_wrong_there(data):
    found = compare(write_model("two.onnx", labels=LABELS[:2]), write_model("three.onnx"), data)
    assert (found.classes[2].old, found.classes[2].new > 0.7) == (0, True)


def test_intervals_hold_the_truth_as_often_as_they_say():
    random, alone = np.random.default_rng(0), np.arange(200)
    assert interval_of(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe's example, 1998
    for groups in (alone, alone // 5):
        trials = (random.choice([1, -1, 0], 200, p=[0.15, 0.05, 0.8])[groups] for _ in range(1000))
        held = [low <= 0.1 <= high for low, high in (paired_interval(each, groups) for each in trials)]
        assert 0.91 < np.mean(held) < 0.98


def test_each_input_has_a_row_and_each_mistake_a_name():
    for number, (signal, label) in enumerate(zip(*drawn(30, 0), strict=True)):
        Path("data", label).mkdir(parents=True, exist_ok=True)
        np.save(f"data/{label}/{number}", signal)
    Path("data/free/cut.npy").write_bytes(b"\x93NUMPY")
    finished = run("evaluate", write_model("m.onnx", bias=(0, -99, 0)), "--data", "data", "--predictions", "p.csv")
    with Path("p.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 31
    assert {row["truth"] for row in rows} == {"free", "crack", "'=dent"}
    assert [row["input"] for row in rows if row["error"]] == ["data/free/cut.npy"]
    mistakes, report = (
        [row for row in rows if row["correct"] == "false" and not row["error"]],
        Path("m-evaluation.html").read_text(),
    )
    assert mistakes
    assert all(row["input"] in report and row["predicted"] != row["truth"] for row in mistakes)
    for text in (finished.out, report):
        assert "Never predicted, though the data has examples: crack" in text
        assert "95% interval" in text
    Path("labels.csv").write_text("file,label\n")
    assert "holds something else" in refusal("evaluate", "m.onnx", "--data", "data", "--predictions", "labels.csv")
