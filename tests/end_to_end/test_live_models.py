import os
import shutil
import signal

import numpy as np
import onnx
import pytest

from tests.support.models import favouring, model_bytes, put
from tests.support.server import DIGIT, Server, eventually, steady_load

A, B = model_bytes(0), model_bytes(1)


def failures(server):
    return [each["error"] for each in server.client.get("/v1/models").json()["failures"]]


def load_on(server, name="m", **options):
    return steady_load(f"{server.url}/v1/models/{name}/predict", DIGIT, **options)


def test_replacing_and_adding_files_fails_no_request(tmp_path):
    put(tmp_path / "m.onnx", A)
    with Server(tmp_path, workers=2) as server, load_on(server, fresh_connections=True) as seen:
        put(tmp_path / "m.onnx", B)
        eventually(lambda: (200, "1", "b") in seen)
        put(tmp_path / "m/2/model.onnx", A)
        eventually(lambda: (200, "2", "a") in seen)
        put(tmp_path / "new.onnx", A)
        eventually(lambda: server.predict("new", DIGIT).status_code == 200)
        assert {server.predict("new", DIGIT, headers={"connection": "close"}).status_code for _ in range(30)} == {200}
        assert server.result("m", DIGIT, params={"version": "1"})["label"] == "b"
        shutil.rmtree(tmp_path / "m")
        eventually(lambda: server.metric("model_info", model="m", version="2") == 0)
    assert set(seen) == {(200, "1", "a"), (200, "1", "b"), (200, "2", "a")}


def test_a_kubernetes_volumes_symlink_swap(tmp_path):
    put(tmp_path / "..first/m.onnx", A)
    (tmp_path / "..data").symlink_to("..first")
    (tmp_path / "m.onnx").symlink_to("..data/m.onnx")
    with Server(tmp_path) as server, load_on(server) as seen:
        put(tmp_path / "..second/m.onnx", B)
        (tmp_path / "..new").symlink_to("..second")
        (tmp_path / "..new").replace(tmp_path / "..data")
        shutil.rmtree(tmp_path / "..first")
        eventually(lambda: (200, "1", "b") in seen)
    assert set(seen) == {(200, "1", "a"), (200, "1", "b")}


def test_a_bad_file_leaves_the_old_one_serving_and_shows(tmp_path):
    tampered = onnx.load_from_string(B)
    tampered.graph.CopyFrom(favouring(0).graph)
    bad = {
        "cannot load it": B[: len(B) // 8],
        "upgrade cnnserve": model_bytes(1, format_version=3),
        "differ by": tampered.SerializeToString(),
        "has no card": favouring(1).SerializeToString(),
    }
    put(tmp_path / "m.onnx", A)
    with Server(tmp_path) as server, load_on(server, callers=1) as seen:
        for cause, content in bad.items():
            put(tmp_path / "m.onnx", content)
            eventually(lambda cause=cause: cause in "".join(failures(server)))
            assert cause in server.logged("cannot load")[-1]["reason"]
        eventually(lambda: server.metric("model_load_failing", model="m") == 1)
        assert server.metric("model_load_failures_total", model="m") == len(bad)
        assert set(seen) == {(200, "1", "a")}
        (tmp_path / "m.onnx").write_bytes(B)
        eventually(lambda: (200, "1", "b") in seen)
        assert (failures(server), server.metric("model_load_failing")) == ([], 0)


def test_a_replacement_worker_waits_for_a_model_that_the_others_still_serve(tmp_path):
    put(tmp_path / "m.onnx", A)
    with Server(tmp_path, workers=2) as server:
        put(tmp_path / "m.onnx", b"corrupt")
        eventually(lambda: len(server.logged("cannot load")) == 2)
        os.kill(server.logged("ready")[0]["pid"], signal.SIGKILL)
        eventually(lambda: len(server.logged("cannot load")) == 3)
        with load_on(server, fresh_connections=True) as seen:
            eventually(lambda: seen.total() > 100)
            put(tmp_path / "m.onnx", B)
            eventually(lambda: len(server.logged("ready")) == 3 and (200, "1", "b") in seen)
    assert set(seen) == {(200, "1", "a"), (200, "1", "b")}


def test_pinning_sharing_and_shadowing(tmp_path):
    put(tmp_path / "m/9/model.onnx", A)
    put(tmp_path / "m/10/model.onnx", B)
    with Server(tmp_path) as server:

        def entry():
            return server.client.get("/v1/models/m").json()

        def labels(count):
            return [server.result("m", DIGIT)["label"] for _ in range(count)]

        assert entry()["version"] == "10"
        put(tmp_path / "m/traffic.toml", b"default = 9")
        eventually(lambda: entry()["version"] == "9")
        put(tmp_path / "m/traffic.toml", b"default = 9\nshare = 7")
        eventually(lambda: "share" in "".join(failures(server)))
        assert labels(5) == ["a"] * 5

        put(tmp_path / "m/traffic.toml", b"candidate = 10\nshadow = true")
        eventually(lambda: entry()["candidate"] == "10")
        assert labels(20) == ["a"] * 20
        tensor = {"name": "input", "shape": [1, 3, 16, 16], "datatype": "FP32", "data": [0] * 768}
        server.client.post("/v2/models/m/infer", json={"inputs": [tensor]})
        eventually(lambda: server.metric("shadow_predictions_total", version="10", outcome="disagreed") == 21)

        put(tmp_path / "m/traffic.toml", b"candidate = 10\nshare = 0.25")
        eventually(lambda: "b" in labels(5))
        assert 50 < labels(400).count("b") < 150


@pytest.mark.parametrize("route", ["inside", "relative", "absolute", "link"])
def test_external_weights_must_lie_in_the_models_folder(tmp_path, route):
    graph, folder = favouring(1), tmp_path / "models"
    [bias] = (each for each in graph.graph.initializer if each.name == "bias")
    put(folder / "good.onnx", A)
    put(folder / "inside", bias.raw_data)
    secret = put(tmp_path / "secret", np.float32([1, 2]).tobytes())
    (folder / "link").symlink_to(secret)
    onnx.external_data_helper.set_external_data(
        bias, {"relative": "../secret", "absolute": str(secret)}.get(route, route)
    )
    bias.ClearField("raw_data")
    put(folder / "m.onnx", graph.SerializeToString())
    with Server(folder) as server:
        assert server.client.get("/v2/models/m/ready").status_code == (200 if route == "inside" else 404)
