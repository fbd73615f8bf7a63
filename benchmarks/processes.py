"""A server under test: pinned to cores, and stopped with all its children."""

import http.client
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.contenders import PEERS_FOLDER, WORK, Request
from tests.support.server import free_port

SERVER_CPU, LOAD_CPU = sorted(os.sched_getaffinity(0))[:2]
_QUIET = {
    "ORT_DISABLE_TELEMETRY": "1",
    "BENTOML_DO_NOT_TRACK": "true",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
}


def send(connection: http.client.HTTPConnection, request: Request) -> tuple[int, bytes]:
    connection.request("POST" if request.body else "GET", request.path, request.body or None, request.headers)
    response = connection.getresponse()
    return response.status, response.read()


class Server:
    def __init__(self, command: Sequence[object], port: int, environment: dict[str, str], cpus: Sequence[int]) -> None:
        self.port, self._started = port, time.perf_counter()
        with (WORK / "servers.log").open("ab") as log:
            self.process = subprocess.Popen(
                ["taskset", "-c", ",".join(map(str, cpus)), *map(str, command)],
                cwd=PEERS_FOLDER,
                env=os.environ | _QUIET | {"BENTOML_HOME": str(WORK / "bentoml-home")} | environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def first_answer(self, request: Request) -> float:
        """Seconds from the start of the process."""
        while (waited := time.perf_counter() - self._started) < 40 and self.process.poll() is None:
            with suppress(OSError):
                if send(self.connect(), request)[0] == 200:
                    return time.perf_counter() - self._started
            time.sleep(0.01 + waited / 100)
        raise RuntimeError(f"the server gave no answer: see {WORK / 'servers.log'}")

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [(parent := psutil.Process(self.process.pid)), *parent.children(recursive=True)]
        return []

    def resident_megabytes(self) -> float:
        return sum(each.memory_info().rss for each in self.family()) / 1e6

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        family = self.family()
        self.process.terminate()
        psutil.wait_procs(family[:1], timeout=1)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for each in family:  # some peers put children in process groups of their own
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.process.wait()


def start_cnnserve(models: Path, *options: str, cpus: Sequence[int] = (SERVER_CPU,)) -> Server:
    port = free_port()
    return Server([sys.executable, "-m", "cnnserve", "serve", models, "--port", port, *options], port, {}, cpus)
