"""The rewrites that come before quantisation."""

import numpy as np
import onnx
from hypothesis import example, given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from cnnserve.engine.session import Session
from cnnserve_training.exporting.channels import survey_channels
from cnnserve_training.exporting.equalising import equalise_streams
from cnnserve_training.exporting.rounding import round_kernels
from cnnserve_training.exporting.stem import fold_stem
from tests.support.models import graph_of

RANDOM = np.random.default_rng(0)


def convolution(shape, kernel, **geometry):
    weights = {"w": RANDOM.normal(size=(6, shape[0] // geometry.get("group", 1), *kernel)), "b": RANDOM.normal(size=6)}
    return graph_of(
        [helper.make_node("Conv", ["x", "w", "b"], ["y"], **geometry)],
        [("x", TensorProto.FLOAT, ["n", *shape])],
        [("y", TensorProto.FLOAT, None)],
        {name: value.astype(np.float32) for name, value in weights.items()},
    )


def outputs(graph, inputs):
    return Session(graph.SerializeToString()).run(inputs.astype(np.float32))[0]


def several(count, values):
    return st.lists(values, min_size=count, max_size=count)


@given(
    st.sampled_from([1, 3]),
    several(2, st.sampled_from([12, 14, 18])),
    several(2, st.integers(1, 11)),
    several(2, st.sampled_from([2, 4, 6])),
    several(4, st.integers(0, 5)),
)
@example(3, [224, 224], [7, 7], [2, 2], [3, 3, 3, 3])
def test_a_folded_stem_computes_the_same(channels, sides, kernel, strides, pads):
    graph = convolution([channels, *sides], kernel, strides=strides, pads=pads)
    expected = outputs(graph, inputs := RANDOM.normal(size=(2, channels, *sides)))
    fold_stem(graph)
    assert [node.op_type for node in graph.graph.node] == ["SpaceToDepth", "Conv"]
    np.testing.assert_allclose(outputs(graph, inputs), expected, atol=1e-3)


def test_other_stems_are_left_alone():
    for graph in (
        convolution([3, 15, 16], [3, 3], strides=[2, 2]),
        convolution([3, "free", 16], [3, 3], strides=[2, 2]),
        convolution([3, 16, 16], [3, 3], strides=[2, 1]),
        convolution([3, 16, 16], [3, 3]),
        convolution([4, 16, 16], [3, 3], strides=[2, 2]),
        convolution([3, 16, 16], [3, 3], strides=[2, 2], dilations=[2, 2]),
        convolution([3, 16, 16], [3, 3], strides=[2, 2], group=3),
        convolution([3, 16, 16], [3, 3], strides=[2, 2], auto_pad="SAME_UPPER"),
        convolution([1, 16], [3], strides=[2]),
    ):
        before = onnx.load_from_string(graph.SerializeToString())
        fold_stem(graph)
        assert graph == before


@given(st.sampled_from([(1, 1), (3, 3), (7, 7), (5,)]))
def test_rounding_errors_cancel_within_each_kernel(kernel):
    graph = convolution([8, *[16] * len(kernel)], kernel)
    before = numpy_helper.to_array(graph.graph.initializer[0]).reshape(6, 1 if kernel == (1, 1) else 8, -1)
    round_kernels(graph, survey_channels(graph, [np.ones((1, 8, *[16] * len(kernel)), np.float32)]))
    after = numpy_helper.to_array(graph.graph.initializer[0]).reshape(before.shape)
    step = np.abs(before).max(axis=(1, 2), keepdims=True) / 64
    np.testing.assert_allclose(after / step, np.rint(after / step), atol=1e-4)
    np.testing.assert_allclose(np.abs(after / step).max(axis=(1, 2)), 64, atol=1e-4)
    assert np.abs((after - before) / step).max() < 1
    assert np.abs(((after - before) / step).sum(axis=2)).max() <= 0.501


@given(st.sampled_from([1, 2]))
def test_rounding_leaves_the_mean_output_as_it_was(groups):
    graph = convolution([8, 16, 16], [3, 3], group=groups)
    typical = (RANDOM.normal(size=(4, 8, 16, 16)) / 100 + RANDOM.uniform(0, 50, (8, 1, 1))).astype(np.float32)
    before = outputs(graph, typical).mean(axis=(0, 2, 3))
    round_kernels(graph, survey_channels(graph, [typical]))
    np.testing.assert_allclose(outputs(graph, typical).mean(axis=(0, 2, 3)), before, atol=0.01)


def residual_block(reader="Conv"):
    """One of its stream's channels reaches a hundred times as far as the others."""
    loud = np.array([100, 1, 1, 1]).reshape(4, 1, 1, 1)
    weights = {
        f"w{number}": RANDOM.normal(size=(4, 4, 1, 1)) * scale for number, scale in enumerate([loud, 0.01, 1, 1])
    }
    weights["b"] = RANDOM.normal(size=4)
    nodes = [
        helper.make_node("Conv", ["x", "w0", "b"], ["first"]),
        helper.make_node("Conv", ["first", "w1"], ["inner"]),
        helper.make_node("Relu", ["inner"], ["active"]),
        helper.make_node("Conv", ["active", "w2"], ["branch"]),
        helper.make_node("Add", ["first", "branch"], ["stream"]),
        helper.make_node(reader, ["stream", "w3"][: 1 + (reader == "Conv")], ["y"]),
    ]
    constants = {name: value.astype(np.float32) for name, value in weights.items()}
    return graph_of(nodes, [("x", TensorProto.FLOAT, ["n", 4, 8, 8])], [("y", TensorProto.FLOAT, None)], constants)


def test_an_equalised_stream_is_more_even_and_computes_the_same():
    graph, inputs = residual_block(), RANDOM.normal(size=(8, 4, 8, 8)).astype(np.float32)
    expected, survey = outputs(graph, inputs), survey_channels(graph, [inputs])
    before = survey["stream"].reaches
    equalise_streams(graph, survey)
    after = survey_channels(graph, [inputs])["stream"].reaches
    np.testing.assert_allclose(outputs(graph, inputs), expected, atol=1e-2)
    np.testing.assert_allclose(survey["stream"].reaches, after, rtol=1e-4)
    assert after.max() / after.min() < before.max() / before.min() / 4


def test_a_stream_that_anything_but_a_convolution_reads_is_left_alone():
    graph = residual_block(reader="Sigmoid")
    before = onnx.load_from_string(graph.SerializeToString())
    equalise_streams(graph, survey_channels(graph, [RANDOM.normal(size=(8, 4, 8, 8)).astype(np.float32)]))
    assert graph == before
