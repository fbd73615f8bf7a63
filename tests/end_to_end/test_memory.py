"""One budget holds a worker's memory, whatever it is sent. benchmarks/operations.py has the figures at full size."""

import io
import socket
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image

from tests.support.large_inputs import Call, all_at_once, flac, json_list, png, ragged_csv
from tests.support.models import model_bytes, put, signal_spec
from tests.support.server import DIGIT, Server, eventually

CAP = 512 * 2**20


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("a", "b", "c", "shadowed/1/model", "shadowed/2/model"):
        put(folder / f"{name}.onnx", model_bytes())
    put(folder / "shadowed/traffic.toml", b"candidate = 2\nshadow = true\n")
    put(folder / "signal.onnx", model_bytes(spec=signal_spec(2048, channels=1)))
    put(folder / "windows.onnx", model_bytes(spec=signal_spec(8), labels=("a" * 200, "b")))
    put(folder / "classes.onnx", model_bytes(spec=signal_spec(8), labels=[str(each) for each in range(1000)]))
    return folder


@pytest.fixture(scope="module")
def running(models):
    with Server(models, max_memory_bytes=CAP, upload_seconds=2) as server:
        yield server


@pytest.fixture
def capped(running):
    yield running
    eventually(lambda: running.metric("memory_claimed_bytes") == 0)
    assert running.peak_megabytes() < CAP / 1e6


def test_with_default_settings_a_worker_stays_under_2_gib(models):
    calls = [Call(model, png(9990)) for model in "abc"] + [Call("signal", ragged_csv(19_800_000), gzipped=True)] * 2
    with Server(models) as server:
        assert all_at_once(server.port, calls) == {200: 3, 422: 2}
        assert server.peak_megabytes() < 2**31 / 1e6


def test_pictures_that_fit_one_at_a_time_wait_their_turn_and_small_ones_pass(capped):
    with ExitStack() as stack:
        callers = [stack.enter_context(Call(model, png(5000)).begin(capped.port)) for model in "abcabc"]
        eventually(lambda: capped.metric("memory_waiting_requests") >= 3)
        assert capped.predict("a", png(500)).status_code == 200
        assert capped.metric("memory_waiting_requests")
        assert [caller.recv(12) for caller in callers] == [b"HTTP/1.1 200"] * 6


def test_long_signals_wait_their_turn(capped):
    assert all_at_once(capped.port, [Call("signal", flac(20_000_000))] * 10) == {200: 10}


@pytest.mark.parametrize(
    ("model", "body", "action"),
    [
        ("a", lambda: png(9990), "predict"),
        ("a", lambda: png(9990), "explain"),
        ("signal", lambda: json_list(19_000_000), "predict"),
        ("classes", lambda: flac(240_000), "predict?hop=1"),
    ],
    ids=["picture", "explanation", "json", "scores"],
)
def test_what_can_never_fit_is_told_so(capped, model, body, action):
    refused = capped.predict(model, body(), action)
    assert refused.status_code == 413
    assert "MiB of memory" in refused.json()["error"]


def test_a_caller_who_hangs_up_leaves_its_memory_claimed_until_the_decoder_ends(capped):
    for model in "abc" * 5:
        Call(model, png(5000), "explain", stays=0.05).status(capped.port)
    assert capped.predict("a", png(5000), "explain").status_code == 200


def test_a_shadow_shares_the_budget(capped):
    assert all_at_once(capped.port, [Call("shadowed", png(5000))] * 3) == {200: 3}
    eventually(lambda: capped.metric("shadow_predictions_total") == 3)


def test_an_unread_answer_is_counted_and_then_dropped(capped):
    with Call("windows", flac(100_007), "predict?hop=1").begin(capped.port) as caller:
        caller.recv(1, socket.MSG_PEEK)
        assert capped.metric("memory_claimed_bytes") > 100_000 * 50
        eventually(lambda: capped.metric("memory_claimed_bytes") == 0)


def test_an_answer_written_in_steps_and_sent_in_pieces_is_whole(capped):
    windows = capped.result("windows", flac(5007), params={"hop": 1})["windows"]
    assert [window["start"] for window in windows] == list(range(5000))


def test_large_json_gives_what_npy_gives_and_the_same_errors(capped):
    np.save(file := io.BytesIO(), np.ones(1_200_000))
    assert capped.result("signal", json_list(1_200_000)) == capped.result("signal", file.getvalue())
    refused = capped.predict("signal", json_list(1_200_000).replace(b"1", b"null", 2).replace(b"null", b"1", 1))
    assert "[1] is null" in refused.json()["error"]


def test_large_tensors_go_in_and_come_out_whole(capped):
    def infer(model, shape):
        tensor = {"name": "input", "datatype": "FP32", "shape": shape, "data": [1] * np.prod(shape)}
        return capped.client.post(f"/v2/models/{model}/infer", json={"inputs": [tensor]}).json()["outputs"][0]["data"]

    assert infer("signal", [600, 1, 2048]) == pytest.approx(600 * infer("signal", [1, 1, 2048]))
    assert infer("classes", [70, 1, 8]) == pytest.approx(70 * infer("classes", [1, 1, 8]))


def test_a_mix_of_everything_is_served_or_refused(capped):
    pictures = []
    for mode, options in [("RGBA", {"format": "WEBP"}), ("I;16", {"format": "PNG"}), ("CMYK", {"format": "JPEG"})]:
        Image.new(mode, (3000, 3000)).save(file := io.BytesIO(), progressive=True, method=0, **options)
        pictures.append(file.getvalue())
    calls = [Call(model, picture) for model, picture in zip("abc", pictures, strict=True)]
    calls += [Call("signal", body) for body in (flac(20_000_000), b"1\n" * 3_000_000, b"1," * 3_000_000)]
    calls += [Call("a", DIGIT + bytes(60_000_000)), Call("signal", ragged_csv(19_800_000), gzipped=True)]
    statuses = all_at_once(capped.port, calls * 2)
    assert statuses.keys() <= {200, 422, 429}
    assert statuses[200] >= 4


def test_probes_get_through_more_idle_connections_than_there_are_descriptors(models):
    limited = ("sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", sys.executable, "-m", "cnnserve")
    with Server(models, command=limited) as server, ExitStack() as idle:
        for count in range(600):
            idle.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            if count % 100 == 99:
                assert server.client.get("/health/live", headers={"connection": "close"}).status_code == 200
                assert server.family()[0].num_fds() < 200


def test_endless_headers_are_refused(capped):
    with socket.create_connection(("127.0.0.1", capped.port), timeout=10) as caller, pytest.raises(ConnectionError):
        caller.sendall(b"GET /health/live HTTP/1.1\r\nX: " + b"a" * 30_000_000)
