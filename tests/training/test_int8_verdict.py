"""Whether a twin is as good as its original, tried on twins with known flaws."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from cnnserve.card import Provenance
from cnnserve_training.data.examples import Examples, Selection
from cnnserve_training.data.split import Split
from cnnserve_training.exporting.agreement import judge
from cnnserve_training.exporting.model_file import as_served, first_card
from cnnserve_training.exporting.trial_rows import trials_of
from tests.support.models import graph_of, signal_spec

CLASSES, LENGTH = 3, 16
WAVE = np.resize(np.float32([1, -1]), LENGTH)


def loudest_channel(step=1e-6, ceiling=1e6):
    """Its answer is the channel that swings most, once samples are rounded to `step` and clipped to `ceiling`."""
    nodes = [
        helper.make_node("Div", ["input", "step"], ["steps"]),
        helper.make_node("Round", ["steps"], ["whole"]),
        helper.make_node("Abs", ["whole"], ["sizes"]),
        helper.make_node("Mul", ["sizes", "step"], ["rounded"]),
        helper.make_node("Min", ["rounded", "ceiling"], ["clipped"]),
        helper.make_node("ReduceMean", ["clipped"], ["means"], axes=[2], keepdims=0),
        helper.make_node("Mul", ["means", "sharpness"], ["logits"]),
    ]
    weights = {"step": np.float32(step), "ceiling": np.float32(ceiling), "sharpness": np.float32(80)}
    sides = [("input", TensorProto.FLOAT, ["n", CLASSES, LENGTH])], [("logits", TensorProto.FLOAT, ["n", CLASSES])]
    graph, spec = graph_of(nodes, *sides, weights), signal_spec(LENGTH, CLASSES)
    return as_served(graph, first_card(graph, "", list("abc"), spec, Provenance(source="test"), []), threads=1)


def examples(targets, own=1.0, others=0.3, groups=None):
    targets, each = np.asarray(targets), np.arange(len(targets))
    swings = np.where(np.eye(CLASSES, dtype=bool)[targets], np.reshape(own, (-1, 1)), np.reshape(others, (-1, 1)))
    rows = (swings[..., np.newaxis] * WAVE).astype(np.float32)
    return Examples(Selection(rows, each), targets, each, each, each if groups is None else groups)


EVEN = np.arange(6000) % CLASSES
PLAIN, FEW = examples(EVEN), examples(EVEN[:26])


def finding(twin, train=PLAIN, validation=FEW, test=None, labelled=True):
    verdict = judge(loudest_channel(), twin, Split(train, validation, test), labelled)
    return "as good" if verdict.as_good else verdict.finding


def test_a_fine_twin_is_kept():
    assert finding(loudest_channel(step=0.01), test=PLAIN) == "as good"


def test_a_twin_too_coarse_for_quiet_signals_is_dropped():
    assert finding(loudest_channel(step=0.5)).startswith("at a tenth of the level")


@pytest.mark.parametrize("labelled", [True, False])
def test_a_few_faultless_validation_inputs_prove_nothing(labelled):
    loud = np.arange(6000) % 20 == 0
    train = examples(EVEN, own=np.where(loud, 9, 1), others=np.where(loud, 5, 0.3), groups=np.zeros(6000, int))
    assert "may cost" in finding(loudest_channel(ceiling=3), train, labelled=labelled)


def test_one_group_that_suffers_is_enough():
    groups = np.arange(6000) // 30
    train = examples(EVEN, own=np.where(groups, 1, 9), others=np.where(groups, 0.3, 5), groups=groups)
    assert "one group" in finding(loudest_channel(ceiling=3), train)


def test_one_class_that_suffers_is_enough():
    rare = np.arange(6000) < 10
    train = examples(np.where(rare, 2, EVEN % 2), own=np.where(rare, 9, 1), others=np.where(rare, 5, 0.3))
    assert "the class c" in finding(loudest_channel(ceiling=3), train, examples(EVEN % 2))


def test_close_calls_may_flip():
    close = np.arange(6000) % 13 == 0
    train = examples(EVEN, others=np.where(close, 0.9999, 0.3))
    verdict = judge(loudest_channel(), loudest_channel(step=0.01), Split(train, train, None), labelled=False)
    assert verdict.as_good
    assert 3 < float(verdict.finding.split()[2].rstrip("%")) < 8


@pytest.mark.parametrize(("harmed", "expected"), [(1, "as good"), (6, "it loses 6.00 points on the test part")])
def test_a_loss_on_the_test_part_vetoes_unless_chance_explains_it(harmed, expected):
    loud = np.arange(100) < harmed
    test = examples(np.ones(100, int), own=np.where(loud, 9, 1), others=np.where(loud, 5, 0.3))
    assert finding(loudest_channel(ceiling=3), test=test) == expected


def test_trials_reach_rare_classes_and_groups_and_vary_only_what_they_must():
    each = np.arange(1000)
    many = examples(np.where(each < 3, 1, 0), groups=np.where(each == 999, 1, 0))
    assert {0, 1, 2, 999} <= set(trials_of(many, 8, learned=False).chosen.tolist())

    trials = trials_of(FEW, 100, learned=False)
    rows = np.concatenate(list(trials.batches()))
    unchanged = (rows == FEW.rows[trials.chosen]).all(axis=(1, 2))
    assert unchanged.tolist() == [True] * 26 + [False] * 74
    np.testing.assert_allclose(np.concatenate(list(trials.batches(0.1))), rows / 10, atol=0.02)
