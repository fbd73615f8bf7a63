"""With the real onnxruntime-gpu wheel, which lies in a folder of its own ahead of the CPU one."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from tests.api.test_predict import labels, printed
from tests.support.server import COMMAND, DIGIT, Server


def use_gpu_wheel(folder, monkeypatch, extras=""):
    wanted = [f"onnxruntime-gpu{extras}=={version('onnxruntime')}", *([] if extras else ["--no-deps"])]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", folder, *wanted], check=True
    )
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_without_a_usable_gpu_cuda_stops_and_auto_says_so(tmp_path, monkeypatch):
    use_gpu_wheel(tmp_path, monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    finished = subprocess.run(
        [*COMMAND, "serve", "--device", "cuda", "--port", "0"], capture_output=True, text=True, timeout=90
    )
    assert finished.returncode == 1
    assert finished.stderr.splitlines()[-1].startswith("cnnserve: CUDA was asked for, but its provider did not start")
    with Server() as server:
        assert "using the CPU: its provider did not start" in server.log
        assert server.client.get("/v1/models/mnist").json()["device"] == "cpu"
        assert server.result("mnist", DIGIT)["label"] == "7"


@pytest.mark.gpu
def test_serving_on_the_gpu_at_every_batch_size(tmp_path, monkeypatch):
    use_gpu_wheel(tmp_path, monkeypatch, "[cuda,cudnn]")
    with Server(device="cuda") as server, ThreadPoolExecutor(8) as pool:
        assert {(each["device"], each["precision"]) for each in server.client.get("/v1/models").json()["models"]} == {
            ("cuda", "float32")
        }
        counts = [1, 2, 3, 5, 17, 64, 65, 200]
        responses = pool.map(
            lambda count: server.predict("mnist", files=[("f", DIGIT), ("f", printed(3))] * count), counts
        )
        assert [labels(each) for each in responses] == [["7", "3"] * count for count in counts]
