"""Any values on /v2: they reach the graph as they are, and one caller's never touch another's."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from onnx import TensorProto, helper
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from tests.api.test_v2 import MNIST, SEVEN, connect, tensor
from tests.support.models import graph_of, put
from tests.support.server import Server, eventually

SHADOWED = "shadow_predictions_total"
TABLE = np.arange(20, dtype=np.float32).reshape(10, 2)
ECHOED = {"INT64": TensorProto.INT64, "UINT64": TensorProto.UINT64, "INT8": TensorProto.INT8}
ECHOED |= {"BOOL": TensorProto.BOOL, "FP32": TensorProto.FLOAT, "FP16": TensorProto.FLOAT16}


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    folder, node = tmp_path_factory.mktemp("graphs"), helper.make_node

    def save(name, nodes, source, output, weights=None):
        graph = graph_of(nodes, [("input", *source)], [("y", *output)], weights or {})
        put(folder / f"{name}.onnx", graph.SerializeToString())

    for name, element in ECHOED.items():
        save(name, [node("Identity", ["input"], ["y"])], (element, ["n", 3]), (element, ["n", 3]))
    lookup = [node("Gather", ["table", "input"], ["y"])]
    save("lookup", lookup, (TensorProto.INT64, ["n", 1]), (TensorProto.FLOAT, ["n", 1, 2]), {"table": TABLE})
    steps = ["bytes", "scale", "zero"]
    quantize = [node("DynamicQuantizeLinear", ["input"], steps), node("DequantizeLinear", steps, ["y"])]
    save("quantized", quantize, (TensorProto.FLOAT, ["n", 3]), (TensorProto.FLOAT, ["n", 3]))
    with Server(folder) as server:
        yield server


def at_once(server, model, arrays, datatype="FP32", output="y"):
    """The output or the error for each."""

    def outcome(call):
        try:
            return call.get_result().as_numpy(output)
        except InferenceServerException as error:
            return error

    with triton.InferenceServerClient(f"127.0.0.1:{server.port}", concurrency=len(arrays)) as client:
        # Each `async_infer` pauses after sending, so they are sent while the server cannot read them.
        for process in (family := server.family()):
            process.suspend()
        try:
            calls = [client.async_infer(model, tensor(array, datatype)) for array in arrays]
        finally:
            for process in family:
                process.resume()
        return list(map(outcome, calls))


def post(server, datatype, data):
    body = {"inputs": [{"name": "input", "datatype": datatype, "shape": [1, 3], "data": data}]}
    return server.client.post(f"/v2/models/{datatype}/infer", json=body)


def test_a_tensor_that_the_engine_refuses_fails_only_its_caller(graphs):
    indices = [99 if number % 8 == 3 else number % 10 for number in range(24)]
    outcomes = at_once(graphs, "lookup", [np.array([[index]]) for index in indices], "INT64")
    for index, outcome in zip(indices, outcomes, strict=True):
        if index == 99:
            assert (outcome.status(), "out of data bounds" in outcome.message()) == ("422", True)
        else:
            assert outcome.tolist() == [[TABLE[index].tolist()]]


def test_a_graph_that_mixes_rows_gets_each_callers_tensor_alone(graphs):
    row = np.array([[0, 0.5, 1]], np.float32)
    outcomes = at_once(graphs, "quantized", [row, row * 1e30, row, row * np.nan] * 4)
    np.testing.assert_allclose(outcomes[::2], [row] * 8, atol=0.01)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("datatype", "values"),
    [
        ("INT64", [2**53 + 1, -(2**63), 2**63 - 1]),
        ("UINT64", [2**64 - 2, 0, 2**64 - 1]),
        ("INT8", [0, -128, 127]),
        ("BOOL", [False, False, True]),
    ],
)
def test_whole_numbers_stay_exact(graphs, datatype, values, binary):
    inputs = tensor(np.array([values], triton_to_np_dtype(datatype)), datatype, binary=binary)
    with connect(graphs) as client:
        echoed = client.infer(datatype, inputs, outputs=[triton.InferRequestedOutput("y", binary)])
        best = client.infer(datatype, inputs, outputs=[triton.InferRequestedOutput("y", class_count=1)])
    assert echoed.as_numpy("y").tolist() == [values]
    assert best.as_numpy("y").tolist() == [[b"%d:2" % values[2]]]


@pytest.mark.parametrize(
    ("datatype", "value"),
    [("INT64", 2**63), ("INT64", 1e17), ("INT64", 0.5), ("UINT64", -1), ("INT8", 128), ("BOOL", 2), ("FP32", 1e39)],
)
def test_a_number_that_its_type_cannot_hold_is_refused(graphs, datatype, value):
    assert post(graphs, datatype, [[1.0, 0, 1]]).json()["outputs"][0]["data"] == [1, 0, 1]
    refused = post(graphs, datatype, [1, value, 0])
    assert (refused.status_code, refused.json()["error"]) == (422, f"value 1 does not fit {datatype}")


@pytest.mark.parametrize("values", [[np.nan, -np.inf, np.inf], [3, np.nan, 1], [-np.inf, 2, -0.5]])
def test_nan_and_infinity_are_read_from_json_as_tritons_clients_write_them(graphs, values):
    row = np.array([values], np.float32)
    with connect(graphs) as client:
        result = client.infer("FP32", tensor(row, binary=False), request_id="NaN, Infinity")
    np.testing.assert_array_equal(result.as_numpy("y"), row)
    assert result.get_response()["id"] == "NaN, Infinity"


@pytest.mark.parametrize("datatype", ["FP32", "FP16"])
def test_nan_and_infinity_come_back_in_binary_and_are_null_in_json(graphs, datatype):
    row = np.array([[np.nan, -np.inf, 2]], triton_to_np_dtype(datatype))
    with connect(graphs) as client:
        assert client.infer(datatype, tensor(row, datatype)).as_numpy("y").tobytes() == row.tobytes()
        body, length = client.generate_request_body(tensor(row, datatype), [triton.InferRequestedOutput("y", False)])
    headers = {"Inference-Header-Content-Length": str(length)}
    text = graphs.client.post(f"/v2/models/{datatype}/infer", content=body, headers=headers).text
    assert json.loads(text, parse_constant=pytest.fail)["outputs"][0]["data"] == [None, None, 2]


def test_random_bytes_touch_neither_other_rows_nor_the_drift_figures(server):
    noise = np.frombuffer(np.random.default_rng(0).bytes(SEVEN.nbytes), np.float32).reshape(SEVEN.shape)
    assert np.isnan(noise).any()

    def counts():
        names = ["predictions_total", "confidence_count", "batch_size_count"]
        return np.array([server.metric(name, model="mnist") for name in names])

    before = counts()
    outcomes = at_once(server, "mnist", [SEVEN, noise, np.concatenate([noise, SEVEN])] * 6, output="logits")
    predictions, confidences, batches = counts() - before
    sevens = [logits[-1:] for logits in outcomes[::3] + outcomes[2::3]]
    np.testing.assert_allclose(sevens, [MNIST.network.run(SEVEN)[0]] * 12, atol=1e-4)
    assert [logits.shape for logits in outcomes[1::3]] == [(1, 10)] * 6
    assert (predictions, confidences) == (12, 12) and batches < len(outcomes)
    assert np.isfinite(server.metric("confidence_sum", model="mnist"))


def test_a_shadow_is_compared_on_finite_values_only(tmp_path):
    for version, operation in (("1", "Identity"), ("2", "Sqrt")):
        source, output = ((name, TensorProto.FLOAT, ["n", 3]) for name in ("input", "y"))
        graph = graph_of([helper.make_node(operation, ["input"], ["y"])], [source], [output], {})
        put(tmp_path / "FP32" / version / "model.onnx", graph.SerializeToString())
    put(tmp_path / "FP32/traffic.toml", b"candidate = 2\nshadow = true")
    with Server(tmp_path) as server, connect(server) as client:
        for values in ([np.nan, 1, 2], [-1, -2, -3], [1, 2, 3]):
            client.infer("FP32", tensor(np.array([values], np.float32)))
        eventually(lambda: server.metric(SHADOWED) >= 2)
        assert [server.metric(SHADOWED, outcome=each) for each in ("agreed", "failed", "disagreed")] == [1, 1, 0]
