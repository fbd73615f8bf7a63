"""What a request costs beside the least that it could: python -m benchmarks.floors --data DIR

The floor is a route that only reads the body, plus the decoding libraries' own calls, plus the network in a full batch.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pic_scale
import pyspng
import simdjson
import simplejpeg
from PIL import Image

import cnnserve
from benchmarks.contenders import post
from benchmarks.load import closed_loop
from benchmarks.processes import LOAD_CPU, SERVER_CPU, Server, start_cnnserve
from benchmarks.workloads import NAMES, Workload, workload
from cnnserve.card import reference_inputs
from tests.support.server import free_port

_ROUNDS, _SECONDS = 5, 2


def _decode_photo(body: bytes) -> object:
    pixels = simplejpeg.decode_jpeg(body, min_height=375, min_width=500)
    return pic_scale.resize(Image.fromarray(pixels), (313, 235), pic_scale.Resampling.BICUBIC)


_DECODERS: dict[str, Callable[[bytes], object]] = {
    "digit": pyspng.load,
    "signal": lambda body: simdjson.Parser().parse(body)["signal"].as_buffer(of_type="d"),
    "photo": _decode_photo,
    "phone": _decode_photo,
    "insects": _decode_photo,
}


def _seconds_each(work: Callable[[], object], items: int) -> float:
    os.sched_setaffinity(0, {SERVER_CPU})
    started, runs = time.perf_counter(), 0
    while (taken := time.perf_counter() - started) < _SECONDS / 2:
        work()
        runs += 1
    os.sched_setaffinity(0, {LOAD_CPU})
    return taken / runs / items


def _rounds(load: Workload) -> Iterator[list[float]]:
    """Seconds a request: cnnserve's, then those of HTTP, decoding and the network."""
    model, decode = cnnserve.load(load.model, threads=1).network, _DECODERS[load.name]
    batch = reference_inputs(0, min(model.batch_rows, load.connections), model.require_card().input.shape)
    cases = [(post(load.model.stem, body), None) for body, _ in load.bodies]
    port = free_port()
    with ExitStack() as stack:
        ours = stack.enter_context(start_cnnserve(load.model))
        bare = stack.enter_context(Server([sys.executable, "bare_route.py", port], port, {}, [SERVER_CPU]))
        for server in (ours, bare):
            server.first_answer(cases[0][0])

        def served(server: Server, seconds: int) -> float:
            run = closed_loop(server.port, cases, load.connections, seconds)
            time.sleep(0.5)  # for the work that wrk left behind
            return 1 / run.per_second

        for _ in range(_ROUNDS):
            yield [
                served(ours, _SECONDS * load.patience),
                served(bare, _SECONDS),
                _seconds_each(lambda: [decode(body) for body, _ in load.bodies], len(load.bodies)),
                _seconds_each(lambda: model.run(batch), len(batch)),
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data.resolve()
    print("| workload | µs a request | HTTP | decoding | network | floor | floor's share |\n" + "| --- " * 7 + "|")
    for load in [workload(name, data) for name in NAMES]:
        whole, *parts = (1e6 * statistics.median(column) for column in zip(*_rounds(load), strict=True))
        cells = [f"{each:,.0f}" for each in (whole, *parts, sum(parts))]
        print(f"| {load.name} | {' | '.join(cells)} | {sum(parts) / whole:.0%} |", flush=True)


if __name__ == "__main__":
    main()
