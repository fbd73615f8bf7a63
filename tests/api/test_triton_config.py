"""Each setting of a config.pbtxt that callers can notice is honoured, or refused by name."""

import numpy as np
import pytest
import tritonclient.http as triton
from onnx import TensorProto, helper
from tritonclient.utils import InferenceServerException

from cnnserve.serving.triton_config import read_triton_config
from tests.api.test_v2 import connect, tensor
from tests.support.models import graph_of, model_bytes, put
from tests.support.server import Server

TUNING = """
platform: 'onnxruntime_onnx'  # reshape { shape: [9] } max_batch_size: 9
instance_group [ { count: 2, kind: KIND_GPU, gpus: [0, 1] } ]
dynamic_batching { preferred_batch_size: [2] priority_queue_policy [ { key: 1 value { max_queue_size: 3 } } ] }
optimization { execution_accelerators { cpu_execution_accelerator [ { name: "openvino" } ] } }
parameters { key: "intra_op_thread_count" value: { string_value: "0" } }
model_warmup [ { name: "w" inputs [ { key: "input" value { dims: [4] zero_data: true } } ] } ]
"""
LABELLED = "output [{ name: 'same' label_filename: 'a#.txt' }, { name: 'negated' label_filename: \"b.txt\" }]"
# The graph's shape, the config, and the shapes that callers then send and get.
FITTING = {
    "input": (["n", 2, 2], "max_batch_size: 2 input { dims: 4 reshape { shape: [2, 2] } }", [-1, 4], [-1, 2, 2]),
    "output": (
        ["n", 4],
        "max_batch_size: 2 output { name: 'same' dims: [4, 1, 1] reshape: { shape: 4 } }",
        [-1, 4],
        [-1, 4, 1, 1],
    ),
    "scalars": (["n"], "max_batch_size: 2 input { dims: 1 reshape { shape: [] } }", [-1, 1], [-1]),
    "free": (
        ["n", "m", 1],
        "max_batch_size: 2 input { dims: [1, -1] reshape { shape: [-1, 1] } }",
        [-1, 1, -1],
        [-1, -1, 1],
    ),
    "lone-input": ([1, 4], "input { name: 'input' dims: [2, 2] reshape { shape: [1, 4] } }", [2, 2], [1, 4]),
    "lone-output": ([1, 4, 1], "output { name: 'same' dims: 4 reshape { shape: [1, 4, 1] } }", [1, 4, 1], [4]),
    "unbatched": (["n", 2], "input { dims: [-1, 2] } output { name: 'same' dims: [-1, 2] }", [-1, 2], [-1, 2]),
    "narrowed": (["n", "m"], "max_batch_size: 2 input { dims: 4 format: FORMAT_NONE }", [-1, 4], [-1, -1]),
    "labelled": (["n", 4], "max_batch_size: 2" + TUNING + LABELLED, [-1, 4], [-1, 4]),
}
REFUSED = {
    "input { dims: [4": "cannot be read",
    "input { name: 'x' }": "names the input 'x'",
    "output { name: 'y' }": "names the output 'y'",
    "input { data_type: TYPE_FP16 }": "the type FP16, but the graph has FP32",
    "max_batch_size: 2": "no free first size",
    "input { dims: [1, 5] }": "the shape [1, 5], but the graph has [1, 4]",
    "input { dims: 5 reshape { shape: [1, 4] } }": "differ in size",
    "output { name: 'same' label_filename: 'absent.txt' }": "absent.txt",
    "output { name: 'same' label_filename: '../labelled/b.txt' }": "own folder",
    "version_policy { latest { } }": "version_policy",
    "backend: 'python'": "the backend 'python'",
    "sequence_batching { control_input [ { name: 'START' } ] }": "sequence_batching",
    "model_transaction_policy { decoupled: true }": "decoupled",
}


def echo(shape):
    nodes = [helper.make_node("Identity", ["input"], ["same"]), helper.make_node("Neg", ["input"], ["negated"])]
    source, *outputs = ((name, TensorProto.FLOAT, shape) for name in ("input", "same", "negated"))
    return graph_of(nodes, [source], outputs, {}).SerializeToString()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    models = {name: (echo(shape), config) for name, (shape, config, *_) in FITTING.items()}
    models |= {f"refused{number}": (echo([1, 4]), config) for number, config in enumerate(REFUSED)}
    models["imported"] = model_bytes(), "input { name: 'data' dims: [3, 16, 16] } output { name: 'fc' dims: 2 }"
    for name, (graph, config) in models.items():
        put(folder / name / "1/model.onnx", graph)
        put(folder / name / "config.pbtxt", config.encode())
    put(folder / "labelled/a#.txt", b"a0\na1\na2\na3\n")
    put(folder / "labelled/b.txt", b"b0\r\nb1")
    with Server(folder) as server, connect(server) as connected:
        connected.server = server
        yield connected


def counting(shape):
    sizes = [2 if size == -1 else size for size in shape]
    return np.arange(np.prod(sizes), dtype=np.float32).reshape(sizes)


@pytest.mark.parametrize("name", FITTING)
def test_callers_see_the_shapes_that_it_gives(client, name):
    _, text, sent, got = FITTING[name]
    metadata, config = client.get_model_metadata(name), client.get_model_config(name)
    assert (metadata["inputs"][0]["shape"], metadata["outputs"][0]["shape"]) == (sent, got)
    batches = text.startswith("max_batch_size")
    assert config["max_batch_size"] == (2 if batches else 0)
    assert (config["input"][0]["dims"], config["output"][0]["dims"]) == (sent[batches:], got[batches:])

    values = counting(sent)
    same = client.infer(name, tensor(values)).as_numpy("same")
    assert same.ravel().tolist() == values.ravel().tolist()
    assert all(stated in (-1, size) for size, stated in zip(same.shape, got, strict=True))
    best = client.infer(name, tensor(values), outputs=[triton.InferRequestedOutput("same", class_count=1)])
    assert best.as_numpy("same").shape == ((2, 1) if batches else (1,))


def test_each_output_has_its_own_labels(client):
    wanted = [triton.InferRequestedOutput(name, class_count=3) for name in ("same", "negated")]
    result = client.infer("labelled", tensor(counting([1, 4]) + 1), outputs=wanted)
    assert result.as_numpy("same").tolist() == [[b"4.000000:3:a3", b"3.000000:2:a2", b"2.000000:1:a1"]]
    assert result.as_numpy("negated").tolist() == [[b"-1.000000:0:b0", b"-2.000000:1:b1", b"-3.000000:2"]]


def test_only_the_outputs_listed_are_served(client):
    inputs = tensor(counting([1, 4]))
    assert [each["name"] for each in client.infer("output", inputs).get_response()["outputs"]] == ["same"]
    with pytest.raises(InferenceServerException, match="no output 'negated'"):
        client.infer("output", inputs, outputs=[triton.InferRequestedOutput("negated")])


@pytest.mark.parametrize(("shape", "cause"), [([3, 4], "max_batch_size is 2"), ([1, 5], r"the shape \[-1, 4\]")])
def test_requests_keep_to_it(client, shape, cause):
    with pytest.raises(InferenceServerException, match=cause):
        client.infer("narrowed", tensor(counting(shape)))


def test_a_model_imported_in_place_is_served_under_its_new_names(client):
    assert client.infer("imported", tensor(counting([1, 3, 16, 16]))).as_numpy("logits").shape == (1, 2)


@pytest.mark.parametrize(("number", "cause"), list(enumerate(REFUSED.values())))
def test_what_cannot_be_honoured_is_refused_and_logged(client, number, cause):
    assert not client.is_model_ready(f"refused{number}")
    reasons = [entry["reason"] for entry in client.server.logged("cannot load") if entry["model"] == f"refused{number}"]
    assert cause in reasons[0]


@pytest.mark.parametrize(
    ("policy", "served"),
    [
        ("", ["2", "10", "9"]),
        ("version_policy: { all: {} }", ["2", "10", "9"]),
        ("version_policy: { latest: { num_versions: 2 } }", ["10", "9"]),
        ("version_policy: { specific: { versions: [2, 3] } }", ["2"]),
    ],
)
def test_version_policies(tmp_path, policy, served):
    put(tmp_path / "config.pbtxt", policy.encode())
    assert read_triton_config(tmp_path).served_versions(["2", "10", "9"]) == served
