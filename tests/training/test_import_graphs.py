"""The shapes that other exporters give to a graph, and files that are not ONNX."""

import io
import pickle
import zipfile

import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from onnx import TensorProto, helper

from cnnserve import load
from cnnserve.answers.decisions import softmax
from tests.support.commands import refusal, run
from tests.support.handwriting import encoded
from tests.support.models import graph_of

RANDOM = np.random.default_rng(0)
NAMES = ["rust", "healthy", "mildew"]
SCALING = ("--mean", "0", "--std", "1")
UNIT = (*SCALING, "--framing", "stretch")
KERNELS = RANDOM.normal(0, 0.2, (3, 3, 8, 8)).astype(np.float32)
PIXELS = RANDOM.integers(0, 256, (4, 8, 8, 3), np.uint8)
LOGITS = np.einsum("nhwc,kchw->nk", PIXELS / 255, KERNELS)


def convolutional(shape=("n", 3, 8, 8), ending="Softmax", last=False, kernels=KERNELS):
    nodes = [
        helper.make_node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2] if last else [0, 1, 2, 3]),
        helper.make_node("Conv", ["planes", "w"], ["maps"]),
        helper.make_node("Flatten", ["maps"], ["z"]),
        helper.make_node(ending, ["z"], ["p"]),
    ]
    return graph_of(nodes, [("x", TensorProto.FLOAT, shape)], [("p", TensorProto.FLOAT, ["n", 3])], {"w": kernels})


def dense(height, width):
    weights = RANDOM.normal(0, 0.1, (height * width, 3)).astype(np.float32)
    nodes = [helper.make_node("Flatten", ["x"], ["rows"]), helper.make_node("MatMul", ["rows", "w"], ["z"])]
    source = ("x", TensorProto.FLOAT, ["n", height, width])
    return graph_of(nodes, [source], [("z", TensorProto.FLOAT, ["n", 3])], {"w": weights}), weights


def command(graph, folder, *options):
    onnx.save(graph, folder / "theirs.onnx")
    return "import", folder / "theirs.onnx", "--out", folder / "ours.onnx", *options


def imported(graph, folder, *options):
    run(*command(graph, folder, *options))
    return load(folder / "ours.onnx")


def assert_gives(model, expected, pixels=PIXELS):
    np.testing.assert_allclose(model.probabilities([encoded(each) for each in pixels]), expected, atol=1e-4)


@pytest.mark.parametrize("last", [False, True])
def test_free_channels_are_found_by_trial(tmp_path, last):
    model = imported(convolutional(("n", "a", "b", "c"), last=last), tmp_path, *UNIT, "--size", "8x8")
    assert_gives(model, softmax(LOGITS, 1))


def test_a_graph_that_runs_on_any_channels_is_asked_about(tmp_path):
    nodes = [helper.make_node("ReduceMean", ["x"], ["y"], axes=[1, 2], keepdims=0)]
    graph = graph_of(nodes, [("x", TensorProto.FLOAT, ["n", "c", 8, 8])], [("y", TensorProto.FLOAT, ["n", 8])], {})
    assert "give it with --channels" in refusal(*command(graph, tmp_path, *UNIT))
    assert imported(graph, tmp_path, *UNIT, "--channels", 1).card.input.shape == (1, 8, 8)


def test_grey_pictures_with_no_channel_axis(tmp_path):
    graph, weights = dense(8, 12)
    pixels = RANDOM.integers(0, 256, (4, 8, 12), np.uint8)
    assert_gives(imported(graph, tmp_path, *UNIT), softmax(pixels.reshape(4, -1) / 255 @ weights, 1), pixels)


def test_a_shape_of_a_picture_or_a_signal_is_never_guessed_in_silence(tmp_path):
    square, long, thin = (dense(*shape)[0] for shape in ((28, 28), (16, 128), (3, 128)))
    assert "a grey picture's or a signal's" in refusal(*command(square, tmp_path, *SCALING))
    assert imported(square, tmp_path, *SCALING, "--channels-last").card.input.kind == "signal"
    (tmp_path / "ours.onnx").unlink()
    assert "taken as 16 channels of 128 samples" in run(*command(long, tmp_path, *SCALING)).err
    assert "takes signals" in refusal(*command(thin, tmp_path, *UNIT))


@pytest.mark.parametrize(("attribute", "labels"), [("classlabels_strings", NAMES), ("classlabels_int64s", [3, 5, 8])])
def test_a_label_and_a_sequence_of_maps(tmp_path, attribute, labels):
    graph = convolutional()
    graph.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    graph.graph.node.append(helper.make_node("ArgMax", ["p"], ["label"], axis=1))
    graph.graph.node.append(helper.make_node("ZipMap", ["p"], ["maps_out"], domain="ai.onnx.ml", **{attribute: labels}))
    key = TensorProto.STRING if labels is NAMES else TensorProto.INT64
    one_map = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    graph.graph.output[0].CopyFrom(helper.make_tensor_value_info("label", TensorProto.INT64, ["n", 1]))
    graph.graph.output.append(helper.make_value_info("maps_out", helper.make_sequence_type_proto(one_map)))
    model = imported(graph, tmp_path, *UNIT)
    assert model.card.labels == list(map(str, labels))
    assert_gives(model, softmax(LOGITS, 1))


def test_names_and_channel_order_in_the_metadata(tmp_path):
    graph = convolutional(kernels=KERNELS[:, ::-1])
    helper.set_model_props(graph, {"names": "{0: 'rust', 1: 'healthy'}"})
    assert "3 classes, but names 2 itself" in refusal(*command(graph, tmp_path, *UNIT))
    helper.set_model_props(graph, {"names": repr(dict(enumerate(NAMES))), "Image.BitmapPixelFormat": "Bgr8"})
    model = imported(graph, tmp_path, *UNIT)
    assert model.card.labels == NAMES
    assert_gives(model, softmax(LOGITS, 1))


@pytest.mark.parametrize(("ending", "options"), [("Softmax", ()), ("Sigmoid", ("--single-label",)), ("Sigmoid", ())])
def test_logits_are_taken_from_before_the_last_activation(tmp_path, ending, options):
    model = imported(convolutional(ending=ending), tmp_path, *UNIT, *options)
    assert not {ending, "Log"} & {node.op_type for node in onnx.load(tmp_path / "ours.onnx").graph.node}
    scores = np.exp(LOGITS) if ending == "Softmax" else 1 / (1 + np.exp(-LOGITS))
    assert model.card.multi_label == (ending == "Sigmoid" and not options)
    assert_gives(model, scores if model.card.multi_label else scores / scores.sum(axis=1, keepdims=True))


def saved_by_torch(**options):
    torch.save({"w": torch.zeros(2)}, file := io.BytesIO(), **options)
    return file.getvalue()


def zipped(member):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(member, "")
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("model.onnx", saved_by_torch, "cnnserve_training.export"),
        ("model.bin", lambda: saved_by_torch(_use_new_zipfile_serialization=False), "cnnserve_training.export"),
        ("cut.ckpt", lambda: saved_by_torch()[:100], "cnnserve_training.export"),
        ("model", lambda: pickle.dumps([1]), "a Python pickle"),
        ("model", lambda: zipped("model.weights.h5"), "a Keras model"),
        ("model", lambda: b"\x89HDF\r\n\x1a\n" + bytes(50), "a Keras model"),
        ("model", lambda: b"\x1c\0\0\0TFL3" + bytes(50), "TensorFlow Lite"),
        ("model", lambda: safetensors.numpy.save({"w": KERNELS}), "weights but no network"),
        ("model.onnx", lambda: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.onnx", bytes, "holds no graph"),
    ],
)
def test_other_files_are_named(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content())
    assert advice in refusal("import", tmp_path / name, "--out", tmp_path / "ours.onnx")
