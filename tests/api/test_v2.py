"""The Open Inference Protocol, through the clients that people use."""

import asyncio
import base64
import json

import numpy as np
import pytest
import tritonclient.http as triton
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from tritonclient.utils import InferenceServerException

import cnnserve
from tests.inputs.test_any_bytes import damaged
from tests.support.models import favouring, graph_of, model_bytes, prepared, put
from tests.support.server import DIGIT, SIGNAL, Server

MNIST = cnnserve.load("mnist")
SEVEN = MNIST.kind.normalize(prepared(MNIST.card.input, DIGIT).rows)


def connect(server):
    return triton.InferenceServerClient(f"127.0.0.1:{server.port}")


def tensor(array, datatype="FP32", name="input", binary=True):
    return [triton.InferInput(name, list(array.shape), datatype).set_data_from_numpy(array, binary)]


@pytest.fixture
def client(server):
    with connect(server) as connected:
        yield connected


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("mnist", "1")
    assert not client.is_model_ready("nope")
    assert {"binary_tensor_data", "classification", "model_repository"} <= set(
        client.get_server_metadata()["extensions"]
    )
    metadata, config = client.get_model_metadata("mnist"), client.get_model_config("mnist", "1")
    assert metadata["inputs"] == [{"name": "input", "datatype": "FP32", "shape": [-1, 1, 28, 28]}]
    assert metadata["outputs"] == [{"name": "logits", "datatype": "FP32", "shape": [-1, 10]}]
    assert (config["max_batch_size"], config["input"][0]["format"], config["input"][0]["dims"]) == (
        1024,
        "FORMAT_NCHW",
        [1, 28, 28],
    )
    assert {"name": "mnist", "version": "1", "state": "READY", "reason": ""} in client.get_model_repository_index()


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
def test_tensors_go_to_the_graph_as_they_are(client, binary, compression):
    batch = np.concatenate([SEVEN, -SEVEN] * 100)
    outputs = [triton.InferRequestedOutput("logits", binary)]
    options = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    result = client.infer(
        "mnist", tensor(batch, binary=binary), outputs=outputs, request_id="r1", priority=1, timeout=10**6, **options
    )
    np.testing.assert_allclose(result.as_numpy("logits"), MNIST.network.run(batch)[0], atol=1e-4)
    assert [result.get_response()[key] for key in ("id", "model_name", "model_version")] == ["r1", "mnist", "1"]


def test_files_go_through_the_cards_preprocessing(server, client):
    np.testing.assert_allclose(
        client.infer("mnist", tensor(np.array([DIGIT] * 2, object), "BYTES")).as_numpy("logits"),
        MNIST.network.run(SEVEN)[0].repeat(2, 0),
        atol=1e-4,
    )
    assert (
        client.infer("amplitude", tensor(np.array([[SIGNAL]], object), "BYTES", binary=False))
        .as_numpy("logits")
        .argmax()
        == 1
    )
    as_text = {
        "inputs": [{"name": "input", "shape": [1], "datatype": "BYTES", "data": [base64.b64encode(DIGIT).decode()]}]
    }
    assert np.argmax(server.client.post("/v2/models/mnist/infer", json=as_text).json()["outputs"][0]["data"]) == 7


@pytest.mark.parametrize("body", [DIGIT, SEVEN.tobytes()], ids=["file", "tensor"])
def test_a_raw_body(server, body):
    response = server.client.post(
        "/v2/models/mnist/infer", content=body, headers={"Inference-Header-Content-Length": "0"}
    )
    assert (
        np.frombuffer(response.content[int(response.headers["Inference-Header-Content-Length"]) :], "<f4").argmax() == 7
    )


def test_classification(client):
    top = client.infer(
        "mnist", tensor(SEVEN), outputs=[triton.InferRequestedOutput("logits", class_count=99)]
    ).as_numpy("logits")
    value, index, label = top[0, 0].decode().split(":")
    assert (top.shape, index, label, float(value)) == (
        (1, 10),
        "7",
        "7",
        pytest.approx(MNIST.network.run(SEVEN)[0].max(), abs=1e-4),
    )


def test_metrics_and_statistics_are_shared_with_v1(server, client):
    def counts():
        rows = client.get_inference_statistics("mnist")["model_stats"][0]["inference_count"]
        return np.array(
            [
                rows,
                server.metric("requests_total", model="mnist"),
                server.metric("predictions_total", model="mnist", label="7"),
            ]
        )

    before = counts()
    client.infer("mnist", tensor(SEVEN.repeat(3, 0)))
    server.predict("mnist", DIGIT)
    assert (counts() - before).tolist() == [4, 2, 4]
    assert len(client.get_inference_statistics()["model_stats"]) == len(client.get_model_repository_index())


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (tensor(SEVEN, name="x"), "input is named 'input'"),
        (tensor(SEVEN[:, :, :9]), r"takes the shape \[-1, 1, 28, 28\]"),
        (tensor(SEVEN.astype(np.float64), "FP64"), "takes FP32"),
        (tensor(SEVEN.repeat(1025, 0)), "max_items"),
        (tensor(np.array([DIGIT, DIGIT[:99]], object), "BYTES"), "item 1: this PNG"),
    ],
)
def test_errors_reach_the_client_in_words(client, inputs, cause):
    with pytest.raises(InferenceServerException, match=cause):
        client.infer("mnist", inputs)


REQUEST = {"id": "1", "inputs": [{"name": "input", "shape": [1], "datatype": "BYTES", "data": ["1,2"]}]}
REQUEST |= {"outputs": [{"name": "logits", "parameters": {"classification": 2}}], "parameters": {"hop": 3}}
JSON = st.recursive(
    st.none() | st.integers(-2, 2**63) | st.floats(-9, 9) | st.sampled_from(["FP32", "", "input"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["binary_data_size", "classification"]), inner)
    ),
)


@settings(max_examples=300)
@given(damaged([json.dumps(REQUEST).encode()]), st.sampled_from([*REQUEST, "name", "shape", "datatype", "data"]), JSON)
def test_any_request_gets_a_4xx(server, content, key, value):
    changed = REQUEST | {"inputs": [REQUEST["inputs"][0] | {key: value}], key: value}
    for body in (content, json.dumps(changed)):
        assert 400 <= server.client.post("/v2/models/amplitude/infer", content=body).status_code < 500


@pytest.mark.filterwarnings("ignore")  # kserve's own, as it loads
@pytest.mark.parametrize("binary", [True, False])
def test_kserves_client(server, binary):
    from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

    async def talk():
        client = InferenceRESTClient(RESTConfig(protocol="v2"))
        source = InferInput("input", list(SEVEN.shape), "FP32")
        source.set_data_from_numpy(SEVEN, binary)
        assert await client.is_server_live(server.url)
        assert await client.is_server_ready(server.url)
        assert await client.is_model_ready(server.url, "mnist")
        response = await client.infer(server.url, InferRequest("mnist", [source]), "mnist")
        await client.close()
        return response.outputs[0].as_numpy()

    np.testing.assert_allclose(asyncio.run(talk()), MNIST.network.run(SEVEN)[0], atol=1e-4)


def test_a_triton_folder_without_cards(tmp_path):
    put(tmp_path / "plain/3/model.onnx", favouring(1).SerializeToString())
    put(tmp_path / "plain/config.pbtxt", b'max_batch_size: 8\noutput [{ name: "logits" label_filename: "names.txt" }]')
    put(tmp_path / "plain/names.txt", b"cat\r\ndog\r\n")
    nodes = [
        helper.make_node("Cast", ["data"], ["scores"], to=TensorProto.FLOAT),
        helper.make_node("Neg", ["scores"], ["other"]),
    ]
    outputs = [(name, TensorProto.FLOAT, [1, 4]) for name in ("scores", "other")]
    fixed = graph_of(nodes, [("data", TensorProto.UINT8, [1, 4])], outputs, {}).SerializeToString()
    put(tmp_path / "fixed/1/model.onnx", fixed)
    row = np.array([[1, 9, 3, 4]], np.uint8)
    with Server(tmp_path) as server, connect(server) as client:
        best = [triton.InferRequestedOutput("logits", class_count=1)]
        assert (
            client.infer("plain", tensor(np.zeros((5, 3, 16, 16), np.float32)), "3", best).as_numpy("logits").tolist()
            == [[b"5.000000:1:dog"]] * 5
        )
        assert client.get_model_config("fixed")["max_batch_size"] == 0
        assert client.infer("fixed", tensor(row, "UINT8", "data")).as_numpy("other").tolist() == [[-1, -9, -3, -4]]
        refused = server.predict("plain", DIGIT)
        assert (refused.status_code, "cnnserve import" in refused.text) == (409, True)


def test_loading_and_unloading_need_the_admin_key_and_reach_every_worker(client, tmp_path):
    with pytest.raises(InferenceServerException, match="CNNSERVE_ADMIN_KEY"):
        client.unload_model("mnist")
    put(tmp_path / "m.onnx", model_bytes())
    user, admin = {"X-API-Key": "user"}, {"X-API-Key": "admin"}
    with Server(tmp_path, workers=2, api_key="user", admin_key="admin") as server, connect(server) as own:

        def statuses():
            return {server.predict("m", DIGIT, headers=user | {"connection": "close"}).status_code for _ in range(20)}

        with pytest.raises(InferenceServerException, match="admin key"):
            own.unload_model("m", headers=user)
        own.unload_model("m", headers=admin)
        assert statuses() == {404}
        assert own.get_model_repository_index(headers=user)[0]["state"] == "UNAVAILABLE"
        with pytest.raises(InferenceServerException, match="overrides are refused"):
            own.load_model("m", headers=admin, config="{}")
        own.load_model("m", headers=admin)
        assert statuses() == {200}
