import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.support.models import heavy_model, put
from tests.support.server import (
    COMMAND,
    DIGIT,
    ROOT,
    Server,
    behind_nginx,
    eventually,
    free_port,
    steady_load,
)


def gone(processes):
    return all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in processes)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_fails_readiness_then_finishes_what_it_took(tmp_path, workers):
    put(tmp_path / "heavy.onnx", heavy_model())
    with Server(tmp_path, workers=workers, drain_seconds=2) as server, ThreadPoolExecutor() as pool:
        family = server.family()
        long = pool.submit(server.predict, "heavy", files=[("f", DIGIT)] * 150)
        eventually(lambda: server.metric("batch_size_sum"))
        server.process.terminate()
        eventually(lambda: httpx.get(f"{server.url}/health/ready").status_code == 503)
        assert server.client.get("/health/live").status_code == 200
        assert len(long.result().json()["results"]) == 150
        assert server.process.wait(30) == 0
        eventually(lambda: gone(family))


def test_a_killed_worker_is_replaced_and_counters_stay_exact():
    with Server(workers=2) as server:
        url = f"{server.url}/v1/models/mnist/predict"
        with steady_load(url, DIGIT, fresh_connections=True) as first:
            eventually(lambda: first.total() > 200)
        cpu = server.metric("process_cpu_seconds_total")
        os.kill(server.logged("ready")[0]["pid"], signal.SIGKILL)
        eventually(lambda: len(server.logged("ready")) == 3)
        with steady_load(url, DIGIT, fresh_connections=True) as second:
            eventually(lambda: second.total() > 200)
        assert set(first + second) == {(200, "1", "7")}
        for name in (
            "requests_total",
            "request_duration_seconds_count",
            "predictions_total",
            "confidence_count",
            "batch_size_sum",
        ):
            assert server.metric(name, model="mnist") == first.total() + second.total()
        assert server.metric("workers") == 2
        assert server.metric("process_cpu_seconds_total") > cpu


def test_workers_do_not_outlive_a_killed_supervisor():
    with Server(workers=2) as server:
        family = server.family()
        server.process.kill()
        eventually(lambda: gone(family))


def test_a_rolling_restart_behind_nginx_loses_nothing(tmp_path):
    ports = free_port(), free_port()

    def replica(port):
        return Server(
            ROOT / "models/mnist.onnx",
            port=port,
            root_path="/classify",
            drain_seconds=1,
            workers=1 + (port == ports[0]),
        )

    with (
        replica(ports[0]) as first,
        replica(ports[1]) as second,
        behind_nginx(tmp_path, *ports) as url,
    ):
        assert "/classify/openapi.json" in httpx.get(f"{url}/docs").text
        with steady_load(f"{url}/v1/models/mnist/predict", DIGIT) as seen:
            first.process.terminate()
            first.process.wait()
            with replica(ports[0]) as renewed:
                eventually(lambda: renewed.metric("requests_total"))
                second.process.terminate()
                second.process.wait()
                with replica(ports[1]) as last:
                    eventually(lambda: last.metric("requests_total"))
                    counted = seen.copy()
    assert set(counted) == {(200, "1", "7")}


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_failed_start_is_one_line(tmp_path, workers):
    def last_words(*arguments, **environment):
        command = [*COMMAND, "serve", "--workers", workers, "--port", "0", *map(str, arguments)]
        finished = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=60)
        assert finished.returncode and "Traceback" not in finished.stderr, finished.stderr
        return finished.stderr.splitlines()[-1]

    assert "holds no NAME.onnx" in last_words(tmp_path)
    assert "cannot load it" in last_words(put(tmp_path / "bad.onnx", b"nonsense"))
    assert "CUDA was asked for" in last_words(CNNSERVE_DEVICE="cuda", CUDA_VISIBLE_DEVICES="")
    assert "'gpu' is not one of" in last_words(CNNSERVE_DEVICE="gpu")
    assert "set but empty" in last_words(CNNSERVE_API_KEY="")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in last_words("--port", taken.getsockname()[1])


def test_an_idle_server_hardly_uses_the_cpu(server):
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:2])
    time.sleep(1)
    assert sum(process.cpu_times()[:2]) - before < 0.2  # a spinning thread would use all of the second
