"""A version never gets traffic because a file could not be read."""

import os
import signal

import pytest

from tests.end_to_end.test_live_models import A, B, failures, load_on
from tests.support.models import put
from tests.support.server import DIGIT, Server, eventually

GOOD = b"candidate = 2\nshadow = true"
FAULTS = {
    "misspelt-key": ("traffic.toml", b"canidate = 2\nshadow = true", "canidate"),
    "out-of-range": ("traffic.toml", b"candidate = 2\nshare = 5", "share"),
    "empty": ("traffic.toml", b"", "names no default"),
    "comments": ("traffic.toml", b"# to do\n", "names no default"),
    "no-candidate": ("traffic.toml", b"shadow = true", "need a candidate"),
    "not-toml": ("traffic.toml", b"candidate: 2", "not readable TOML"),
    "absent-default": ("traffic.toml", b"default = 7", "version 7 is not loaded"),
    "misspelt-name": ("trafic.toml", GOOD, "name it traffic.toml"),
    "notepad": ("Traffic.toml.txt", GOOD, "name it traffic.toml"),
    "corrupt-default": ("traffic.toml", GOOD, "but the candidate"),
    "dangling-link": ("other", b"", "not readable TOML"),
}


def two_versions(folder):
    put(folder / "1/model.onnx", A)
    put(folder / "2/model.onnx", B)


def test_a_server_that_starts_so_refuses_unpinned_requests_until_it_is_mended(tmp_path):
    for name, (file, content, _) in FAULTS.items():
        two_versions(tmp_path / name)
        put(tmp_path / name / file, content)
    put(tmp_path / "corrupt-default/1/model.onnx", b"corrupt")
    (tmp_path / "dangling-link/traffic.toml").symlink_to("nowhere")
    with Server(tmp_path) as server:
        assert server.client.get("/health/ready").status_code == 503
        for name, (_, _, cause) in FAULTS.items():
            response = server.predict(name, DIGIT)
            assert (response.status_code, cause in response.text) == (503, True), name
            assert server.client.post(f"/v2/models/{name}/infer").status_code == 503
            assert server.result(name, DIGIT, params={"version": "2"})["label"] == "b"
        assert server.metric("model_load_failing") == len(FAULTS)
        for name in FAULTS:
            two_versions(tmp_path / name)
            put(tmp_path / name / "traffic.toml", GOOD)
        eventually(lambda: server.client.get("/health/ready").status_code == 200)
        assert {server.result(name, DIGIT)["label"] for name in FAULTS} == {"a"}
        eventually(lambda: server.metric("model_load_failing") == 0)


@pytest.mark.parametrize("content", [b"canidate = 2", b"default = 7\ncandidate = 2"])
def test_a_candidate_that_arrives_under_a_bad_file_gets_nothing_even_from_a_new_worker(tmp_path, content):
    put(tmp_path / "m/1/model.onnx", A)
    with Server(tmp_path, workers=2) as server:
        put(tmp_path / "m/traffic.toml", content)
        eventually(lambda: len(server.logged("cannot load")) == 2)
        put(tmp_path / "m/2/model.onnx", B)
        eventually(lambda: len(server.logged("loaded")) == 4)
        os.kill(server.logged("ready")[0]["pid"], signal.SIGKILL)
        eventually(lambda: len(server.logged("loaded")) == 6)
        with load_on(server, callers=2, fresh_connections=True) as seen:
            eventually(lambda: seen.total() > 60)
            assert server.client.get("/health/ready").status_code == 200
            put(tmp_path / "m/traffic.toml", GOOD)
            eventually(lambda: len(server.logged("ready")) == 3 and not failures(server))
    assert set(seen) == {(200, "1", "a")}
