"""Long signals, through a graph whose windows say what the test wants."""

import csv
import io
import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import cnnserve
from cnnserve.card import METADATA_KEY, Detector, Provenance, parse_card
from cnnserve.errors import BadModelError
from cnnserve.http.schemas import Answer, Explanation
from cnnserve_training.exporting.model_file import first_card, with_card
from tests.support.commands import run
from tests.support.models import graph_of, put, signal_spec
from tests.support.server import ROOT, Server

LABELS = ["normal", "inner", "outer"]
LENGTH = 8
DETECTOR = Detector(views=["last channel"], row_limits=[1], mean_limits=[1], usual_rows=1)
WINDOW_OF = {".": [8, 0, 0, 0], "i": [0, 8, 0, 0], "o": [0, 0, 8, 0], "?": [8, 0, 0, 9], "w": [0, 0.5, 0, 0]}


def signal(story):
    """A window for each letter: normal (.), inner, outer, weakly inner, or unfamiliar (?)."""
    levels = np.repeat(np.array([WINDOW_OF[letter] for letter in story], np.float32), LENGTH, axis=0)
    return levels + np.resize(np.float32([0.01, -0.01]), len(levels))[:, np.newaxis]


def model_file(path, detector=None, **changes):
    """The means of the first three channels are the logits, and that of the last is the distance."""
    nodes = [
        helper.make_node("ReduceMean", ["input"], ["means"], axes=[2], keepdims=0),
        helper.make_node("Split", ["means", "sizes"], ["logits", "distances"], axis=1),
    ]
    outputs = [("logits", TensorProto.FLOAT, ["n", 3]), ("distances", TensorProto.FLOAT, ["n", 1])]
    inputs = [("input", TensorProto.FLOAT, ["n", 4, LENGTH])]
    graph = graph_of(nodes, inputs, outputs[: 2 if detector else 1], {"sizes": np.array([3, 1])})
    card = first_card(graph, "A test model.", LABELS, signal_spec(LENGTH, 4), Provenance(source="test"), [])
    return put(path, with_card(graph, card.model_copy(update={"detector": detector, **changes})))


@pytest.fixture
def model(tmp_path):
    return lambda **changes: cnnserve.load(model_file(tmp_path / "m.onnx", **changes), threads=1)


FAULT = "." * 20 + "iii" + "." * 37


def places(result):
    return [(each.start, each.end, each.label, each.stands_out) for each in result.segments]


def test_a_short_fault_decides_the_label(model):
    bearing = model(background="normal")
    result = bearing.predict(signal(FAULT), sample_rate=LENGTH)
    assert (result.label, result.uncertain, result.top[0].label) == ("inner", False, "inner")
    assert places(result) == [(0, 160, "normal", False), (160, 184, "inner", True), (184, 480, "normal", False)]
    fault = result.segments[1]
    assert (fault.start_seconds, fault.end_seconds, fault.probability) == (20, 23, result.probability)
    assert bearing.probabilities([signal(FAULT)])[0, 1] == pytest.approx(result.probability, abs=1e-6)


def test_the_strongest_of_two_faults_decides(model):
    result = model(background="normal").predict(signal(FAULT + "ooooo" + "." * 9))
    assert (result.label, [each.label for each in result.segments if each.stands_out]) == ("outer", ["inner", "outer"])


@pytest.mark.parametrize("hop", [1, 4, None])
@pytest.mark.parametrize(
    "story", ["." * 9 + "i" + "." * 9, "." * 30 + "wwww" + "." * 30, ("." * 29 + "ii") * 100 + "."]
)
def test_strays_do_not_decide_at_any_hop(model, story, hop):
    result = model(background="normal", stray_share=0.05).predict(signal(story), hop=hop)
    assert (result.label, result.uncertain) == ("normal", False)
    assert {each.label for each in result.segments} == {"normal", "inner"}
    assert not any(each.stands_out for each in result.segments)


def test_a_lone_window_is_not_enough_even_for_a_faultless_model(model):
    assert model(background="normal", stray_share=1e-9).predict(signal("....i....")).label == "normal"


def test_an_hour_that_strays_more_than_validation_did_raises_no_alarm_but_shows_a_fault(model):
    bearing = model(background="normal", stray_share=0.03)
    story = "".join(np.random.default_rng(0).choice([".", "i"], 3600, p=[0.85, 0.15]))
    assert "iiii" in story
    assert bearing.predict(signal(story)).label == "normal"
    assert bearing.predict(signal(story + "o" * 10)).label == "outer"


def test_without_a_background_several_classes_are_uncertain(model):
    mixed, stray = model().predict(signal(FAULT)), model().predict(signal(FAULT.replace("iii", ".i.")))
    assert (mixed.label, mixed.uncertain, stray.uncertain) == ("normal", True, False)
    assert mixed.probability == pytest.approx(0.95, abs=0.001)


def test_only_a_sustained_unfamiliar_stretch_is_a_segment_and_uncertain(model):
    bearing = model(detector=DETECTOR, background="normal")
    result = bearing.predict(signal("." * 20 + "????" + "." * 36))
    assert (result.label, result.uncertain, result.unfamiliar) == ("normal", True, False)
    assert [(each.start, each.unfamiliar) for each in result.segments] == [(0, False), (160, True), (192, False)]
    lone = bearing.predict(signal("." * 20 + "?" + "." * 39))
    assert (lone.uncertain, places(lone)) == (False, [(0, 480, "normal", False)])


def test_overlapping_windows_meet_halfway_and_cover_the_signal(model):
    result = model().predict(signal("...iiii...")[:-2], hop=2)
    assert [each.start for each in result.segments] == [0, *(each.end for each in result.segments[:-1])]
    assert [each.end for each in result.segments] == pytest.approx([24, 56, 78], abs=1)
    assert result.segments[0].start_seconds is None


def timed(story, step=0.125):
    rows = (f"{place * step},{','.join(map(str, row))}" for place, row in enumerate(signal(story)))
    return "\n".join(["time (s),a,b,c,d", *rows]).encode()


def test_a_files_own_rate_gives_seconds_unless_it_is_in_doubt(model):
    assert model().predict(timed(FAULT)).segments[1].start_seconds == pytest.approx(20)
    lines = timed(FAULT).splitlines()
    assert model().predict(b"\n".join(lines[:9] + lines[105:])).segments[1].start_seconds is None


def test_a_card_of_format_1_gets_no_new_field_or_rule(model):
    result = model(format_version=1).predict(timed(FAULT))
    assert (set(result.fields), result.uncertain) == (
        {"label", "index", "probability", "uncertain", "top", "windows"},
        False,
    )


def test_a_background_must_be_a_label(model):
    with pytest.raises(BadModelError, match="background must be one of the labels"):
        model(background="healthy")


def test_every_route_agrees_and_unfamiliar_windows_are_counted(tmp_path):
    path = model_file(tmp_path / "m.onnx", DETECTOR, background="normal")
    with Server(tmp_path) as server:
        for story in (FAULT + "?", FAULT + ".i" * 2100):  # the second is written in steps
            expected = cnnserve.load(path).predict(timed(story)).to_dict()
            served = server.predict("m", timed(story)).json()
            Answer.model_validate(served, extra="forbid")
            assert served["results"] == [expected]
            why = server.client.post("/v1/models/m/explain", content=timed(story)).json()
            Explanation.model_validate(why, extra="forbid")
            assert why["results"][0]["segments"] == expected["segments"]
        assert server.metric("unfamiliar_predictions_total", model="m") == 1
        raw = {"Inference-Header-Content-Length": "0"}
        reply = server.client.post("/v2/models/m/infer", content=timed(FAULT), headers=raw)
        text_length = int(reply.headers["Inference-Header-Content-Length"])
        assert np.frombuffer(reply.content[text_length:], np.float32)[:3].argmax() == LABELS.index("inner")


def test_the_command_shows_what_stands_out(tmp_path):
    path = model_file(tmp_path / "m.onnx", DETECTOR, background="normal")
    fault, odd = put(tmp_path / "fault.csv", timed(FAULT)), put(tmp_path / "odd.csv", timed("????"))
    lines = run("predict", path, fault, odd).out.splitlines()
    assert (lines[1], "uncertain  unfamiliar" in lines[2]) == ("  20.00 to 23.00 s  inner 99.9%", True)

    def rows(model):
        return list(csv.DictReader(io.StringIO(run("predict", model, fault, odd, "--format", "csv").out)))

    assert [(row["label"], row["unfamiliar"]) for row in rows(path)] == [("inner", "false"), ("normal", "true")]
    assert "unfamiliar" not in rows(model_file(tmp_path / "plain.onnx"))[0]


RATE = 250
STRIP = np.loadtxt(ROOT / "examples/ecg.csv", delimiter=",", skiprows=1)[:, 1]


def ecg_with(path, limit=None):
    """The bundled graph. With a limit, its distance is a beat's mean difference from the usual one."""
    graph = onnx.load(ROOT / "models/ecg.onnx")
    card = parse_card(next(each.value for each in graph.metadata_props if each.key == METADATA_KEY))
    del graph.graph.output[1:]
    if limit:
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1]), "test_channel"))
        graph.graph.node.extend(
            [
                helper.make_node("Gather", [graph.graph.input[0].name, "test_channel"], ["test_difference"], axis=1),
                helper.make_node("GlobalLpPool", ["test_difference"], ["test_size"]),
                helper.make_node("Flatten", ["test_size"], ["test_distances"]),
            ]
        )
        graph.graph.output.append(helper.make_tensor_value_info("test_distances", TensorProto.FLOAT, ["n", 1]))
    detector = DETECTOR.model_copy(update={"row_limits": [limit], "mean_limits": [limit]}) if limit else None
    return cnnserve.load(
        put(path, with_card(graph, card.model_copy(update={"format_version": 2, "detector": detector})))
    )


@pytest.fixture(scope="module")
def ecg(tmp_path_factory):
    return ecg_with(tmp_path_factory.mktemp("ecg") / "ecg.onnx")


def test_an_ecg_counts_its_beats(ecg):
    result = ecg.predict(STRIP, sample_rate=RATE)
    assert ({"N": 13, "S": 0, "V": 1}.items() <= result.beat_counts.items(), result.uncertain) == (True, False)
    assert [each.label for each in result.segments] == ["N", "V", "N"]


@pytest.mark.parametrize(
    ("seconds", "noise", "before", "after", "label"),
    [
        (3, 0.002, 2, 2, "pause"),
        (3, 0, 2, 2, "unreadable"),
        (20, 0.002, 2, 2, "unreadable"),
        (20, 0, 2, 0, "unreadable"),
        (20, 0, 0, 2, "unreadable"),
    ],
)
def test_a_stretch_without_beats_is_a_segment(ecg, seconds, noise, before, after, label):
    gap = STRIP[-1] + np.random.default_rng(0).normal(0, noise, seconds * RATE)
    lead = np.concatenate([*[STRIP] * before, gap, *[STRIP - STRIP[0] + STRIP[-1]] * after])
    result = ecg.predict(lead, sample_rate=RATE)
    [found] = [each for each in result.segments if each.stands_out]
    assert (found.label, found.probability, result.uncertain) == (label, None, True)
    start = before * len(STRIP) / RATE
    assert (found.start_seconds, found.end_seconds) == pytest.approx((start, start + seconds), abs=1)
    assert [each.start for each in result.segments] + [len(lead)] == [0, *(each.end for each in result.segments)]
    assert json.dumps(result.to_dict(), allow_nan=False)


def test_a_run_of_unfamiliar_beats_is_unreadable_and_not_counted_as_a_class(tmp_path):
    ecg = ecg_with(tmp_path / "ecg.onnx", limit=3)
    assert not ecg.predict(np.tile(STRIP, 6), sample_rate=RATE).uncertain
    noise = np.random.default_rng(0).normal(0, np.ptp(STRIP) / 2, 8 * RATE)
    result = ecg.predict(np.concatenate([*[STRIP] * 4, noise, *[STRIP] * 4]), sample_rate=RATE)
    [found] = [each for each in result.segments if each.stands_out]
    assert (found.label, found.unfamiliar, result.uncertain) == ("unreadable", True, True)
    assert (found.start_seconds, found.end_seconds) == pytest.approx((48, 56), abs=2)
    assert sum(result.beat_counts.values()) == len(result.windows)
    assert result.beat_counts["unreadable"] >= 5
