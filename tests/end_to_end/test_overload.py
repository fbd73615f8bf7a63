"""What happens under too much load. benchmarks/operations.py has the figures."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.models import heavy_model, model_bytes, put
from tests.support.server import DIGIT, Server, eventually, steady_load


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    put(folder / "light.onnx", model_bytes())
    return put(folder / "heavy.onnx", heavy_model()).parent


def begin(server, model, body, claimed=None, headers="", action="predict"):
    caller = socket.create_connection(("127.0.0.1", server.port), timeout=30)
    headers += f"Host: x\r\nContent-Length: {claimed or len(body)}\r\n"
    head = f"POST /v1/models/{model}/{action} HTTP/1.1\r\n{headers}\r\n"
    caller.sendall(head.encode() + body)
    return caller


def many(count):
    return (
        b"".join([b'--x\r\nContent-Disposition: form-data; filename="a"\r\n\r\n' + DIGIT + b"\r\n"] * count) + b"--x--"
    )


MULTIPART = "Content-Type: multipart/form-data; boundary=x\r\n"


def test_a_full_model_refuses_while_others_and_probes_go_on(models):
    with Server(models, max_requests=12) as server, ExitStack() as callers:
        for _ in range(12):
            callers.enter_context(begin(server, "heavy", many(1000), headers=MULTIPART))
            server.client.get("/health/live")
        eventually(lambda: server.metric("batch_size_count", model="heavy") > 12)
        refused = eventually(lambda: (response := server.predict("heavy", DIGIT)).status_code == 429 and response)
        assert (refused.headers["retry-after"], refused.json()["code"]) == ("1", "overloaded")
        for _ in range(20):
            assert server.predict("light", DIGIT).status_code == server.client.get("/health/live").status_code == 200
        assert server.predict("heavy", DIGIT).status_code == 429  # so the heavy work was under way throughout


def test_work_for_callers_who_left_is_dropped(models):
    with Server(models) as server:
        with begin(server, "heavy", many(1000), headers=MULTIPART):
            eventually(lambda: server.metric("batch_size_sum", model="heavy"))
        eventually(lambda: server.metric("requests_total", model="heavy", code="499"))
        server.result("heavy", DIGIT)
        assert server.metric("batch_size_sum", model="heavy") < 300


def test_batches_grow_with_load_and_a_lone_request_goes_alone(models):
    with Server(models) as server:
        server.result("heavy", DIGIT)
        assert server.metric("batch_size_sum", model="heavy") == 1
        with steady_load(f"{server.url}/v1/models/heavy/predict", DIGIT, callers=12) as seen:
            eventually(lambda: seen.total() > 60)
        assert server.metric("batch_size_sum", model="heavy") > 2 * server.metric("batch_size_count", model="heavy")


def test_explaining_does_not_hold_up_predictions(models):
    with Server(models) as server, ThreadPoolExecutor(3) as pool:
        explaining = [pool.submit(server.predict, "heavy", DIGIT, "explain") for _ in range(3)]
        eventually(lambda: server.metric("batch_size_sum", model="heavy"))
        server.result("heavy", DIGIT)
        assert not any(each.done() for each in explaining)
        assert [each.result().status_code for each in explaining] == [200] * 3


def test_a_stalled_upload_times_out_and_frees_its_bytes(models):
    with Server(models, upload_seconds=2, max_body_bytes=10**6, max_bytes_in_flight=10**6) as server:
        large = DIGIT + bytes(600_000)
        with begin(server, "light", large, claimed=900_000) as stalled:
            eventually(lambda: server.predict("light", large).status_code == 429)
            assert server.predict("light", DIGIT).status_code == 200
            assert stalled.recv(100).startswith(b"HTTP/1.1 408")
        assert server.predict("light", large).status_code == 200


def test_fifty_large_uploads_stay_within_the_byte_budget(models):
    large = DIGIT + bytes(30_000_000)
    with Server(models, max_bytes_in_flight=64 * 2**20) as server, ThreadPoolExecutor(50) as pool:
        before = server.peak_megabytes()
        statuses = set(pool.map(lambda _: server.predict("light", large).status_code, range(50)))
        assert statuses == {200, 429}
        assert server.peak_megabytes() - before < 250  # holding them all would take 1,500


def test_refused_uploads_leave_nothing_behind(models):
    corrupt = DIGIT[:99] + bytes(20_000_000)
    with Server(models) as server:
        before = server.peak_megabytes()
        assert {server.predict("light", corrupt).status_code for _ in range(15)} == {422}
        assert {server.predict("light", files={"f": corrupt}).status_code for _ in range(15)} == {422}
        assert {server.predict("light", b"[" + corrupt).status_code for _ in range(15)} == {415}
        assert {server.predict("light", b"{" + corrupt).status_code for _ in range(15)} == {400}
        for _ in range(15):
            assert server.predict("light", corrupt, "explain").status_code == 422
            assert server.client.post("/v2/models/light/infer", content=corrupt).status_code == 400
        assert server.peak_megabytes() - before < 250  # keeping any 15 would take 300


@pytest.mark.parametrize("stays", [True, False], ids=["answered", "abandoned"])
@pytest.mark.parametrize("action", ["predict", "explain"])
def test_a_removed_model_is_freed(tmp_path, action, stays):
    put(tmp_path / "light.onnx", model_bytes())
    put(tmp_path / "heavy.onnx", heavy_model())
    with Server(tmp_path) as server:
        threads = server.family()[0].num_threads
        if stays:
            assert server.predict("heavy", DIGIT, action).status_code == 200
        else:
            with begin(server, "heavy", many(1000 if action == "predict" else 8), headers=MULTIPART, action=action):
                eventually(lambda: server.metric("batch_size_sum", model="heavy"))
            eventually(lambda: server.metric("requests_total", model="heavy", code="499"))
        before = threads()
        (tmp_path / "heavy.onnx").unlink()
        eventually(lambda: threads() < before, 10)  # a model's threads end only when nothing holds it
