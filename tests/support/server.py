"""A real server process on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
DIGIT, SIGNAL, ECG = ((ROOT / "examples" / name).read_bytes() for name in ("digit.png", "signal.csv", "ecg.csv"))
COMMAND = (sys.executable, "-m", "cnnserve")


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.03)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not installed")


def answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url).status_code == 200


@contextmanager
def background(*command, **options):
    with subprocess.Popen(
        [*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def behind_nginx(folder, *ports):
    """With the shipped configuration, in front of two replicas. Yields the address."""
    front, site = free_port(), (ROOT / "deploy/nginx.conf").read_text()
    for shipped, own in zip((8000, 8001, 8002), (front, *ports), strict=True):
        site = site.replace(f":{shipped}", f":{own}")
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary} {site} }}"
    )
    with background(program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"):
        eventually(lambda: answers(f"http://127.0.0.1:{front}/classify/health/ready"))
        yield f"http://127.0.0.1:{front}/classify"


class Server:
    def __init__(self, models=None, command=COMMAND, cwd=None, verify=True, options=(), **settings):
        settings = {"port": 0, "workers": 1, "drain_seconds": 0, "poll_seconds": 0.1} | settings
        environment = os.environ | {f"CNNSERVE_{name.upper()}": str(value) for name, value in settings.items()}
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            arguments = [*command, "serve", *([models] if models else []), *options]
            self.process = subprocess.Popen(arguments, env=environment, stderr=log, cwd=cwd)
        try:
            eventually(lambda: self.process.poll() is not None or len(self.logged("ready")) >= settings["workers"], 90)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.process.kill()
            raise
        self.url = self.logged("ready")[0]["url"]
        self.port = int(self.url.rpartition(":")[2])
        self.client = httpx.Client(base_url=self.url, timeout=60, verify=verify)

    @property
    def log(self):
        return self._log.read_text()

    def logged(self, message):
        entries = (json.loads(line) for line in self.log.splitlines(keepends=True) if line.endswith("}\n"))
        return [entry for entry in entries if entry["message"] == message]

    def predict(self, model, content=None, action="predict", **options):
        return self.client.post(f"/v1/models/{model}/{action}", content=content, **options)

    def result(self, model, content=None, **options):
        response = self.predict(model, content, **options)
        assert response.status_code == 200, response.text
        return response.json()["results"][0]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == f"cnnserve_{name}")
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def peak_megabytes(self):
        return peak_megabytes(self.process.pid)

    def family(self):
        return [(parent := psutil.Process(self.process.pid)), *parent.children(recursive=True)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            log = self.log
            self._folder.cleanup()
        assert "Traceback" not in log, log


@contextmanager
def steady_load(url, body, callers=4, most=20_000, fresh_connections=False):
    """Sends until the block ends. Yields a count of each (status, version, label), or of each kind of failure."""
    seen, stop, lock = Counter(), threading.Event(), threading.Lock()

    def call():
        with httpx.Client(timeout=60, headers={"connection": "close"} if fresh_connections else {}) as client:
            for _ in range(most):
                try:
                    response = client.post(url, content=body)
                    answer = response.json() if response.status_code == 200 else {"results": [{}]}
                    outcome = response.status_code, answer.get("version"), answer["results"][0].get("label")
                except httpx.TransportError as error:
                    outcome = type(error).__name__, None, None
                with lock:
                    seen[outcome] += 1
                if stop.is_set():
                    break

    threads = [threading.Thread(target=call) for _ in range(callers)]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: seen)
        yield seen
    finally:
        stop.set()
        for thread in threads:
            thread.join()
