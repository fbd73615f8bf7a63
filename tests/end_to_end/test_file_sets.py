"""A graph, its external weights and its int8 twin, copied over those in service."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.end_to_end.test_live_models import A, failures
from tests.support.models import graph_of, put
from tests.support.server import DIGIT, ROOT, Server, eventually

ONES = {"inputs": [{"name": "x", "shape": [1, 512], "datatype": "FP32", "data": [1] * 512}]}
RELEASED = ROOT / "tests/release/format-1"


def exported(folder, weight, bias):
    """As torch exports: large tensors in a second file, and small ones in the graph. It gives 512 * weight + bias."""
    weights = {"w": np.full((512, 512), weight, np.float32), "b": np.full(1, bias, np.float32)}
    nodes = [helper.make_node("MatMul", ["x", "w"], ["wx"]), helper.make_node("Add", ["wx", "b"], ["y"])]
    graph = graph_of(nodes, [("x", TensorProto.FLOAT, ["n", 512])], [("y", TensorProto.FLOAT, ["n", 512])], weights)
    folder.mkdir(parents=True)
    onnx.save(graph, folder / "model.onnx", save_as_external_data=True, location="model.onnx.data")
    return folder


def copy_slowly(source, target):
    """In place, as cp does."""
    content = source.read_bytes()
    with target.open("wb") as file:
        file.write(content[: len(content) // 2])
        file.flush()
        time.sleep(0.15)
        file.write(content[len(content) // 2 :])


@contextmanager
def outputs_under_load(server):
    seen, running = set(), [True]

    def call():
        while running:
            response = server.client.post("/v2/models/m/infer", json=ONES, headers={"connection": "close"})
            seen.update(response.json()["outputs"][0]["data"] if response.status_code == 200 else [response.text])

    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(call) for _ in range(2)]
        try:
            eventually(lambda: seen)
            yield seen
        finally:
            running.clear()
        assert [each.result() for each in calls] == [None] * 2


def test_a_graph_and_its_weights_change_together_in_either_order(tmp_path):
    served = exported(tmp_path / "models/m/1", 1, 0.25)
    orders = {2: ["model.onnx", "model.onnx.data"], 3: ["model.onnx.data", "model.onnx"]}
    with Server(tmp_path / "models", workers=2, settle_seconds=3) as server, outputs_under_load(server) as seen:
        for weight, order in orders.items():
            new = exported(tmp_path / str(weight), weight, weight / 4)
            for name in order:
                copy_slowly(new / name, served / name)
                time.sleep(0.6)
            eventually(lambda weight=weight: 512.25 * weight in seen)
            eventually(lambda weight=weight: len(server.logged("loaded")) == 2 * weight)
        assert seen == {512.25, 1024.5, 1536.75}

        shutil.copy(exported(tmp_path / "weights alone", 4, 0) / "model.onnx.data", served)
        eventually(lambda: 2048.75 in seen)
        (served / "model.onnx.data").write_bytes(b"short")
        eventually(lambda: "too short" in "".join(failures(server)))
    assert seen == {512.25, 1024.5, 1536.75, 2048.75}


@pytest.mark.parametrize(
    "order", [(".onnx", ".int8.onnx"), (".int8.onnx", ".onnx")], ids=["float32 first", "int8 first"]
)
def test_an_int8_pair_is_never_served_as_float32_on_the_way(tmp_path, order):
    for suffix in order:
        shutil.copy(RELEASED / f"imported{suffix}", tmp_path / f"m{suffix}")
    with Server(tmp_path) as server:
        for suffix in order:
            copy_slowly(ROOT / f"models/fashion-mnist{suffix}", tmp_path / f"m{suffix}")
            time.sleep(0.5)
        eventually(lambda: len(server.result("m", DIGIT)["top"]) == 5)
        assert [each["precision"] for each in server.logged("loaded")] == ["int8", "int8"]
        assert not server.logged("cannot load")


def test_after_good_bad_good_nothing_is_failing_and_explain_never_stopped(tmp_path):
    good = put(tmp_path / ".good", (ROOT / "models/mnist.onnx").read_bytes())
    bad = put(tmp_path / ".bad", b"corrupt")

    def point_at(file):
        (tmp_path / ".new").symlink_to(file)
        (tmp_path / ".new").replace(tmp_path / "m.onnx")

    point_at(good)
    with Server(tmp_path, workers=2) as server:
        point_at(bad)
        eventually(lambda: len(server.logged("cannot load")) == 2 and server.metric("model_load_failing") == 1)
        assert len(server.result("m", DIGIT, action="explain")["feature_maps"]) == 2
        point_at(good)
        eventually(lambda: server.metric("model_load_failing") == 0)
        assert failures(server) == []
        assert 'cnnserve_requests_total{code="500",model="m"} 0.0' in server.client.get("/metrics").text


def test_tritons_folder_forms_are_served_and_nothing_is_skipped_in_silence(tmp_path):
    exported(tmp_path / "folder-form/1/model.onnx", 1, 0)
    put(tmp_path / "named/1/net.onnx", A)
    put(tmp_path / "named/config.pbtxt", b"default_model_filename: 'net.onnx'")
    put(tmp_path / "bad-config/1/model.onnx", A)
    put(tmp_path / "bad-config/config.pbtxt", b"input [{")
    skipped = ["torch/1/model.pt", "unnumbered/v1/model.onnx", "loose/model.onnx", "empty/config.pbtxt"]
    skipped += ["UPPER.ONNX", "orphan.int8.onnx", "named.onnx"]
    for name in skipped:
        put(tmp_path / name, b"")
    put(tmp_path / "notes/readme.txt", b"")
    with Server(tmp_path) as server:
        assert server.client.get("/v2/models").json()["models"] == ["folder-form", "named"]
        assert server.client.post("/v2/models/folder-form/infer", json=ONES).json()["outputs"][0]["data"][0] == 512
        assert [each["model"] for each in server.logged("cannot load")] == ["bad-config"]
        time.sleep(0.3)  # each is logged once, however often the folder is read
        logged = [Path(each["path"]).relative_to(tmp_path).parts[0] for each in server.logged("skipped")]
        assert sorted(logged) == sorted(Path(name).parts[0] for name in skipped)
    with Server(tmp_path / "named") as server:
        assert server.result("named", DIGIT)["label"] == "a"
