"""The rewrites that come before quantisation."""

import numpy as np
import onnx
from hypothesis import example, given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from cnnserve.engine.session import Session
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
    round_kernels(graph)
    after = numpy_helper.to_array(graph.graph.initializer[0]).reshape(before.shape)
    step = np.abs(before).max(axis=(1, 2), keepdims=True) / 64
    np.testing.assert_allclose(after / step, np.rint(after / step), atol=1e-4)
    np.testing.assert_allclose(np.abs(after / step).max(axis=(1, 2)), 64, atol=1e-4)
    assert np.abs((after - before) / step).max() < 1
    assert np.abs(((after - before) / step).sum(axis=2)).max() <= 0.501
