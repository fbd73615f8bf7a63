"""The figures behind docs/operations.md: python -m benchmarks.operations --data DIR"""

import argparse
import os
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.contenders import WORK, Request, as_binary_tensor, post
from benchmarks.interfaces import multipart
from benchmarks.load import closed_loop, fixed_rate
from benchmarks.processes import LOAD_CPU, Server, send, start_cnnserve
from benchmarks.workloads import digits, model_file, phone_photo, photos, signals
from cnnserve.engine.loading import int8_path
from cnnserve.files import write_atomically
from cnnserve.settings import BUNDLED_MODELS
from tests.support import large_inputs as large
from tests.support.server import DIGIT, peak_megabytes


@contextmanager
def probing(server: Server, requests: dict[str, Request]) -> Iterator[None]:
    """Times each request twenty times a second until the block ends, and prints the 99th percentiles."""
    stop, delays = threading.Event(), {name: [] for name in requests}

    def probe() -> None:
        connection = server.connect()
        for _ in range(20_000):
            for name, request in requests.items():
                started = time.perf_counter()
                assert send(connection, request)[0] == 200
                delays[name].append(time.perf_counter() - started)
            if stop.wait(0.05):
                break

    with ThreadPoolExecutor() as pool:
        probes = pool.submit(probe)
        try:
            yield
        finally:
            stop.set()
        probes.result()
    print(
        "  meanwhile, p99:",
        *(f"{name} {1000 * np.percentile(each, 99):.0f} ms;" for name, each in delays.items()),
        f"peak {peak_megabytes(server.process.pid):.0f} MB",
    )


def overload(data: Path, models: Path) -> None:
    cases = [(post("resnet18", body), None) for body in photos(data)]
    others = {"/health/live": Request("/health/live", b""), "a light model": post("lenet5", next(digits(data)))}
    with start_cnnserve(models) as server:
        server.first_answer(cases[0][0])
        capacity = closed_loop(server.port, cases, 32, 9).per_second
        with probing(server, others):
            started = time.perf_counter()
            statuses, _ = fixed_rate(server.port, cases, 10 * capacity, 15)
            useful = statuses[200] / (time.perf_counter() - started)
            print(
                f"ten times a capacity of {capacity:.0f} a second: {dict(statuses)}, {useful / capacity:.0%} of it kept"
            )
        upload = post("resnet18", phone_photo(cases[0][0].body).ljust(60_000_000, b"\0"))
        with probing(server, others), ThreadPoolExecutor(50) as pool:
            print(
                "50 uploads of 60 MB at once:",
                dict(Counter(pool.map(lambda _: send(server.connect(), upload)[0], range(50)))),
            )


def memory(cap: int | None) -> None:
    """Inputs at the limits, each kind alone and then all together, on the bundled models."""
    loads = {
        "six PNGs of 99.8 MP, and two CSVs with a line of 19.8 million cells": [
            *(large.Call(model, large.png(9990)) for model in ("mnist", "fashion-mnist", "cifar10") * 2),
            *[large.Call("amplitude", large.ragged_csv(19_800_000), gzipped=True)] * 2,
        ],
        "32 FLACs of 20 million samples": [large.Call("amplitude", large.flac(20_000_000))] * 32,
        "20 explanations of such a PNG, abandoned in turn": [
            large.Call("cifar10", large.png(9990), "explain", stays=step / 2) for step in range(1, 21)
        ],
        "4 JSON lists of 19 million numbers": [large.Call("amplitude", large.json_list(19_000_000))] * 4,
        "12 answers of 100,000 windows, never read": [
            large.Call("amplitude", large.flac(102_047), "predict?hop=1", stays=10)
        ]
        * 12,
    }
    loads["all of these at once"] = [call for calls in loads.values() for call in calls]
    others = {"/health/live": Request("/health/live", b""), "a digit": post("mnist", DIGIT)}
    for name, calls in loads.items():
        with start_cnnserve(BUNDLED_MODELS, *(["--max-memory-bytes", str(cap)] if cap else [])) as server:
            server.first_answer(others["a digit"])
            with probing(server, others):
                print(f"{name}: {dict(large.all_at_once(server.port, calls))}")


def soak(data: Path, models: Path, requests: int, reloads: int) -> None:
    pictures = list(islice(digits(data), 40))
    mixed = [post("lenet5", each) for each in pictures] + [post("amplitude", each) for each in islice(signals(), 10)]
    mixed += [
        multipart("lenet5", pictures[:3]),
        as_binary_tensor("/v2/models/lenet5/infer", "input", [1, 1, 28, 28], "FP32", bytes(3136)),
    ]
    cases, content = [(each, None) for each in mixed], (models / "lenet5.onnx").read_bytes()
    with start_cnnserve(models, "--poll-seconds", "0.1") as server, ThreadPoolExecutor() as pool:
        server.first_answer(mixed[0])
        answered, reloaded, sizes = 0, 0, []
        for _ in range(200):
            load = pool.submit(closed_loop, server.port, cases, 32, 5)
            while not load.done():
                write_atomically(models / "lenet5.onnx", content)
                assert send(server.connect(), post("lenet5", pictures[0][:60]))[0] == 422
                reloaded += 1
                time.sleep(0.5)
            answered += load.result().answered
            sizes.append(server.resident_megabytes())
            if answered >= requests and reloaded >= reloads:
                break
    print(
        f"{answered:,} requests and {reloaded} reloads: "
        f"{sizes[0]:.0f} MB after 5 s, {max(sizes):.0f} at most, {sizes[-1]:.0f} at the end"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", choices=("overload", "soak", "memory"))
    parser.add_argument("--cap", type=int, help="max_memory_bytes, for --only memory")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    if options.only == "memory":
        os.sched_setaffinity(0, {LOAD_CPU})
        return memory(options.cap)
    data = options.data.resolve()
    files = {name: model_file(name, data) for name in ("lenet5", "amplitude", "resnet18")}
    os.sched_setaffinity(0, {LOAD_CPU})
    with tempfile.TemporaryDirectory() as folder:
        for name in ("lenet5", "amplitude"):
            shutil.copy(files[name], folder)
        if options.only != "overload":
            soak(data, Path(folder), 1_000_000, 200)
        for file in (files["resnet18"], int8_path(files["resnet18"])):
            shutil.copy(file, folder)
        if options.only != "soak":
            overload(data, Path(folder))


if __name__ == "__main__":
    main()
