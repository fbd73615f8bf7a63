"""`create_app` in someone else's program, which never tells it that the server has started."""

import gc
import socket
import sys
from contextlib import contextmanager

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import cnnserve
from tests.support.models import model_bytes, put
from tests.support.server import DIGIT, answers, background, eventually, free_port

PROGRAM = """
import cnnserve, fastapi

alone = cnnserve.create_app("models", poll_seconds=0.1, upload_seconds=1)
host = fastapi.FastAPI()
host.mount("/ml", alone)
host.mount("/other", cnnserve.create_app("models", api_key="key"))
"""


@contextmanager
def hosted(folder, app):
    put(folder / "program.py", PROGRAM.encode())
    port = free_port()
    with background(sys.executable, "-m", "uvicorn", f"program:{app}", "--port", port, cwd=folder):
        eventually(lambda: answers(f"http://127.0.0.1:{port}/docs"))
        yield port


@pytest.mark.parametrize(("app", "prefix"), [("alone", ""), ("host", "/ml")])
def test_it_serves_counts_and_keeps_house(tmp_path, app, prefix):
    put(tmp_path / "models/m.onnx", model_bytes(0))
    with hosted(tmp_path, app) as port, httpx.Client(base_url=f"http://127.0.0.1:{port}{prefix}") as client:

        def label():
            return client.post("/v1/models/m/predict", content=DIGIT).json()["results"][0]["label"]

        assert [label() for _ in range(7)] == ["a"] * 7
        metrics = client.get("/metrics").text
        assert 'cnnserve_requests_total{code="200",model="m"} 7.0' in metrics
        assert 'cnnserve_predictions_total{label="a",model="m",version="1"} 7.0' in metrics
        for page in ("/", "/playground/main.js", "/health/ready", "/v2/models/m/config"):
            assert client.get(page).status_code == 200
        assert f"'{prefix}/openapi.json'" in client.get("/docs").text
        if prefix:
            assert 'code="200"' not in httpx.get(f"http://127.0.0.1:{port}/other/metrics").text
            assert httpx.get(f"http://127.0.0.1:{port}/other/v1/models").status_code == 401

        put(tmp_path / "models/m.onnx", model_bytes(1))
        eventually(lambda: label() == "b")
        with socket.create_connection(("127.0.0.1", port), timeout=20) as stalled:
            stalled.sendall(
                b"POST %b/v1/models/m/predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n" % prefix.encode()
            )
            assert stalled.recv(100).startswith(b"HTTP/1.1 408")


def test_nothing_grows_with_the_number_of_requests(tmp_path):
    host = FastAPI()
    host.mount("/ml", cnnserve.create_app(put(tmp_path / "m.onnx", model_bytes())))

    def blocks_after(requests):
        for _ in range(requests):
            assert client.post("/ml/v1/models/m/predict", content=DIGIT).status_code == 200
        gc.collect()
        return sys.getallocatedblocks()

    with TestClient(host) as client:
        before = blocks_after(1500)  # by which time the interpreter's bounded caches have filled
        assert blocks_after(1000) - before < 500  # one object a request would add 1,000


def test_a_test_client_that_makes_a_new_event_loop_for_each_request():
    client = TestClient(cnnserve.create_app())
    for name in ("mnist", "cifar10") * 2:
        for action in ("predict", "explain"):
            assert client.post(f"/v1/models/{name}/{action}", content=DIGIT).status_code == 200


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"port": 80}, "no setting 'port'"), ({"max_items": 0}, "max_items"), ({"api_key": ""}, "set but empty")],
)
def test_a_wrong_setting_is_refused(settings, cause):
    with pytest.raises(cnnserve.CnnserveError, match=cause):
        cnnserve.create_app(**settings)
