"""Bounded load on loopback: closed loop through wrk, and a fixed arrival rate."""

import asyncio
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import uvloop

from benchmarks.contenders import Request
from benchmarks.processes import LOAD_CPU

Case = tuple[Request, int | None]  # with the right class, if the answer is to be checked


@dataclass(frozen=True)
class Run:
    answered: int
    per_second: float
    median_ms: float


def on_the_wire(request: Request) -> bytes:
    headers = {"Host": "127.0.0.1", "Content-Length": len(request.body)} | request.headers
    lines = [f"POST {request.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode() + request.body


def closed_loop(port: int, cases: Sequence[Case], connections: int, seconds: int) -> Run:
    """Fails on any wrong answer, and on none."""
    with tempfile.NamedTemporaryFile() as file:
        for request, answer in cases:
            wire = on_the_wire(request)
            file.write(f"{len(wire)} {'any' if answer is None else answer}\n".encode() + wire)
        file.flush()
        shape = [f"-t{connections}", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s"]
        script = ["-s", str(Path(__file__).with_name("rotate.lua")), f"http://127.0.0.1:{port}", "--", file.name]
        output = subprocess.check_output(["taskset", "-c", str(LOAD_CPU), "wrk", *shape, *script], text=True)
    right, wrong, _, duration, median = map(float, output.splitlines()[-1].split())
    if wrong or not right:
        raise RuntimeError(f"{wrong:.0f} answers were wrong, and {right:.0f} right")
    return Run(int(right), right / duration, median)


def fixed_rate(
    port: int, cases: Sequence[Case], rate: float, seconds: float, most_open: int = 900
) -> tuple[Counter[int], float]:
    """The count of each status, and the 99th percentile of the 200s in ms, timed from when each request was due."""
    wires = [on_the_wire(request) for request, _ in cases]
    statuses: Counter[int] = Counter()
    delays: list[float] = []
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def one(wire: bytes, due: float, room: asyncio.Semaphore) -> None:
        async with room:
            reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
            writer.write(wire)
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"0\r\n\r\n"))
            idle.append((reader, writer))
        statuses[status := int(head[9:12])] += 1
        if status == 200:
            delays.append(time.perf_counter() - due)

    async def all_of_them() -> None:
        room, started = asyncio.Semaphore(most_open), time.perf_counter()
        async with asyncio.timeout(seconds + 120), asyncio.TaskGroup() as tasks:
            for number in range(int(rate * seconds)):
                while (early := started + number / rate - time.perf_counter()) > 0:
                    await asyncio.sleep(early - 0.002 if early > 0.003 else 0)  # timers are too coarse for the rest
                tasks.create_task(one(wires[number % len(wires)], started + number / rate, room))
        for _, writer in idle:
            writer.close()

    uvloop.run(all_of_them())
    return statuses, float(np.percentile(delays, 99) * 1000)
