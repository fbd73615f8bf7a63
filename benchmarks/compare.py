"""cnnserve beside its peers: python -m benchmarks.compare --data DIR"""

import argparse
import os
import statistics
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.chart import write_chart
from benchmarks.contenders import PEERS, PEERS_FOLDER, WORK, Peer, Request
from benchmarks.load import Case, closed_loop, fixed_rate
from benchmarks.processes import LOAD_CPU, SERVER_CPU, Server, send, start_cnnserve
from benchmarks.workloads import NAMES, Workload, workload
from cnnserve.runtime.model import int8_path
from tests.support.server import free_port

_PEERS_GIVEN_INT8 = 2  # the fastest in float32


@dataclass
class Entry:
    name: str
    server: Server
    cases: list[Case]
    start_seconds: float
    batch: int = 1
    rates: list[float] = field(default_factory=list)
    lone_ms: list[float] = field(default_factory=list)
    megabytes: float = 0
    p99_ms: float | None = None

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    def throughput(self, connections: int, seconds: int) -> float:
        with self.server.turn():
            run = closed_loop(self.server.port, self.cases, connections, seconds)
            send(self.server.connect(), self.cases[0][0])  # waits out the work that wrk left behind
            self.megabytes = max(self.megabytes, self.server.resident_megabytes())
        return run.per_second

    def lone_latency(self, seconds: int) -> float:
        with self.server.turn():
            return closed_loop(self.server.port, self.cases, 1, seconds).median_ms


def _entered(stack: ExitStack, name: str, server: Server, cases: list[Case], batch: int = 1) -> Entry:
    with stack.enter_context(server).turn():
        return Entry(name, server, cases, server.first_answer(cases[0][0]), batch)


def _ours(stack: ExitStack, load: Workload, name: str, *options: str) -> Entry:
    cases: list[Case] = [
        (Request(f"/v1/models/{load.model.stem}/predict", body), answer) for body, answer in load.bodies
    ]
    return _entered(stack, name, start_cnnserve(load.model, *options), cases)


def _peer(stack: ExitStack, load: Workload, peer: Peer, batch: int, int8: bool = False) -> Entry:
    python, port, model = peer.python(), free_port(), int8_path(load.model) if int8 else load.model
    settings = {"PEER_WORKLOAD": load.name, "PEER_PORT": str(port), "PEER_BATCH": str(batch), "PEER_MODEL": str(model)}
    settings["LD_LIBRARY_PATH"] = f"{sys.base_prefix}/lib"  # Triton's Python back end links to libpython
    server = Server([python, PEERS_FOLDER / f"with_{peer.name.lower()}.py"], port, settings, [SERVER_CPU])
    cases: list[Case] = [(peer.request(body, load.name == "signal"), answer) for body, answer in load.bodies]
    return _entered(stack, peer.name + (", int8" if int8 else ""), server, cases, batch)


def _at_its_best(stack: ExitStack, load: Workload, peer: Peer, seconds: int) -> tuple[float, Entry, Entry]:
    """Its throughput, the setting that gave it, and the setting without batching, which has the lower latency."""
    sizes = (1, 32 if load.name in ("digit", "signal") else 4)[: 1 + peer.batches]
    entries = [_peer(stack, load, peer, batch) for batch in sizes]
    rates = [entry.throughput(load.connections, seconds) for entry in entries]
    return max(rates), entries[rates.index(max(rates))], entries[0]


def compare(load: Workload, peers: list[Peer], rounds: int, seconds: int) -> list[Entry]:
    with ExitStack() as stack:
        trials = sorted(
            ((*_at_its_best(stack, load, peer, seconds), peer) for peer in peers), key=lambda each: -each[0]
        )
        pairs = [(ours := _ours(stack, load, "cnnserve"), ours)] + [
            (best, unbatched) for _, best, unbatched, _ in trials
        ]
        if int8_path(load.model).exists():
            extra = [_peer(stack, load, peer, best.batch, int8=True) for _, best, _, peer in trials[:_PEERS_GIVEN_INT8]]
            pairs += [
                (each, each) for each in (_ours(stack, load, "cnnserve, float32", "--precision", "float32"), *extra)
            ]
        for _ in range(rounds):
            for entry, unbatched in pairs:
                entry.rates.append(entry.throughput(load.connections, seconds))
                entry.lone_ms.append(unbatched.lone_latency(1))
        entries = [entry for entry, _ in pairs]
        half = best_peer(entries).rate / 2
        for entry in (each for each in entries if each.rate > half):
            with entry.server.turn():
                entry.p99_ms = fixed_rate(entry.server.port, entry.cases, half, seconds)[1]
        return entries


def best_peer(entries: list[Entry]) -> Entry:
    return max((each for each in entries if each.name in {peer.name for peer in PEERS}), key=lambda each: each.rate)


def _report(name: str, entries: list[Entry]) -> None:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    for each in entries:
        spread = f"{number(min(each.rates))} to {number(max(each.rates))}"
        cells = [
            name,
            each.name + (f" (batches of {each.batch})" if each.batch > 1 else ""),
            f"{number(each.rate)} ({spread})",
        ]
        cells += [f"{each.rate / best_peer(entries).rate:.2f}", number(statistics.median(each.lone_ms))]
        cells += [number(each.p99_ms) if each.p99_ms else "-", f"{each.start_seconds:.1f}", f"{each.megabytes:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with mnist/, photos/ and imagenet-sample/")
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--peers", nargs="+", choices=[peer.name for peer in PEERS])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each run; three times as many for photo and phone")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    loads = [workload(name, options.data.resolve()) for name in options.workloads]
    peers = [peer for peer in PEERS if not options.peers or peer.name in options.peers]
    os.sched_setaffinity(0, {LOAD_CPU})
    print(
        "| workload | server | requests a second | to best peer | lone ms | p99 ms | start s | MB |\n"
        + "| --- " * 8
        + "|"
    )
    results = {}
    for load in loads:
        results[load.name] = compare(load, peers, options.rounds, options.seconds * load.patience)
        _report(load.name, results[load.name])
    ratios = [entries[0].rate / best_peer(entries).rate for entries in results.values()]
    print(f"\nGeometric mean against the best peer: {statistics.geometric_mean(ratios):.2f}")
    if options.chart:
        write_chart(
            options.chart, {name: {each.name: each.rate for each in entries} for name, entries in results.items()}
        )


if __name__ == "__main__":
    main()
