"""cnnserve beside its peers: python -m benchmarks.compare --data DIR"""

import argparse
import os
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cnnserve
from benchmarks.chart import write_chart
from benchmarks.contenders import ENGINES, PEERS, PEERS_FOLDER, WORK, Peer, post
from benchmarks.load import Case, closed_loop, fixed_rate
from benchmarks.processes import LOAD_CPU, SERVER_CPU, Server, send, start_cnnserve
from benchmarks.workloads import NAMES, Workload, model_file, workload
from cnnserve.engine.loading import int8_path
from tests.support.server import free_port

_FINALISTS = 3  # the fastest pairs of peer and engine in a short trial. The best on each engine is one too


@dataclass
class Entry:
    name: str
    start: Callable[[int], Server]  # from a batch size
    cases: list[Case]
    is_rival: bool = False  # a peer with the float32 file, as its users would have it
    batch: int = 1
    rates: list[float] = field(default_factory=list)
    start_seconds: list[float] = field(default_factory=list)
    megabytes: float = 0
    lone_ms: float | None = None
    p99_ms: float | None = None

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    @contextmanager
    def running(self, batch: int, connections: int) -> Iterator[Server]:
        """A new, warmed process for each turn: some peers use the CPU while idle, and some hang or crash if frozen."""
        request = self.cases[0][0]
        with self.start(batch) as server:
            self.start_seconds.append(server.first_answer(request))
            with ThreadPoolExecutor(connections) as pool:  # unlike wrk, it leaves no work over for the timed run
                answers = list(pool.map(lambda _: send(server.connect(), request), range(2 * connections)))
            if refused := [status for status, _ in answers if status != 200]:
                raise RuntimeError(f"{self.name} answered {refused}")
            yield server

    def choose_batch(self, sizes: Sequence[int], connections: int, seconds: int) -> None:
        """Keeps the size that gives the most, with its throughput."""
        rates = {}
        for size in sizes:
            with self.running(size, connections) as server:
                rates[size] = closed_loop(server.port, self.cases, connections, seconds).per_second
        self.batch = max(rates, key=rates.__getitem__)
        self.rates = [rates[self.batch]]

    def take_turn(self, connections: int, seconds: int) -> None:
        with self.running(self.batch, connections) as server:
            self.rates.append(closed_loop(server.port, self.cases, connections, seconds).per_second)
            self.megabytes = max(self.megabytes, server.resident_megabytes())

    def time_delays(self, rate: float, seconds: int) -> None:
        with self.running(batch=1, connections=1) as server:  # a lone request is quickest with batching off
            self.lone_ms = closed_loop(server.port, self.cases, 1, seconds).median_ms
        if self.rate > rate:
            with self.running(self.batch, connections=8) as server:
                self.p99_ms = fixed_rate(server.port, self.cases, rate, seconds)[1]


def _ours(load: Workload, name: str, *options: str) -> Entry:
    cases: list[Case] = [(post(load.model.stem, body), answer) for body, answer in load.bodies]
    return Entry(name, lambda _: start_cnnserve(load.model, *options), cases)


def _peer(load: Workload, peer: Peer, engine: str, int8: bool = False) -> Entry:
    command = [peer.python(), PEERS_FOLDER / f"with_{peer.name.lower()}.py"]
    model = int8_path(load.peers_model) if int8 else load.peers_model
    settings = {"PEER_WORKLOAD": load.name, "PEER_MODEL": str(model), "PEER_ENGINE": engine}
    settings["LD_LIBRARY_PATH"] = str(peer.python().resolve().parents[1] / "lib")  # Triton links to libpython

    def start(size: int) -> Server:
        port = free_port()
        return Server(command, port, settings | {"PEER_PORT": str(port), "PEER_BATCH": str(size)}, [SERVER_CPU])

    cases: list[Case] = [(peer.request(body, load.name == "signal"), answer) for body, answer in load.peers_bodies]
    return Entry(f"{peer.name}, {engine}" + (", int8" if int8 else ""), start, cases, is_rival=not int8)


def compare(load: Workload, peers: list[Peer], rounds: int, seconds: int) -> list[Entry]:
    """Ours first, then the others that took turns with it, then each remaining peer with its one trial."""
    sizes = 1, 32 if load.name in ("digit", "signal") else 4
    tried = {(peer, engine): _peer(load, peer, engine) for peer in peers for engine in ENGINES}
    for (peer, _), entry in tried.items():
        entry.choose_batch(sizes[: 1 + peer.batches], load.connections, seconds)
    ranked = sorted(tried, key=lambda pair: -tried[pair].rate)
    best_by_engine = {engine: (peer, engine) for peer, engine in reversed(ranked)}
    best_by_peer = {peer: (peer, engine) for peer, engine in reversed(ranked)}
    finalists = [pair for pair in ranked if pair in (*ranked[:_FINALISTS], *best_by_engine.values())]

    entries = [_ours(load, "cnnserve"), *(tried[pair] for pair in finalists)]
    if int8_path(load.model).exists():
        entries.append(_ours(load, "cnnserve, float32", "--precision", "float32"))
    if int8_path(load.peers_model).exists():
        entries.append(_peer(load, *ranked[0], int8=True))
        entries[-1].batch = tried[ranked[0]].batch
    for entry in entries:
        entry.rates.clear()
    for _ in range(rounds):
        for entry in entries:
            entry.take_turn(load.connections, seconds)
    for entry in entries[: 1 + len(finalists)]:
        entry.time_delays(best_peer(entries).rate / 2, seconds)
    return entries + [tried[pair] for pair in ranked if pair in best_by_peer.values() and pair not in finalists]


def best_peer(entries: list[Entry]) -> Entry:
    return max((each for each in entries if each.is_rival and each.megabytes), key=lambda each: each.rate)


def _report(name: str, entries: list[Entry]) -> None:
    def number(value: float | None) -> str:
        return "-" if not value else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    for each in entries:
        spread = f"{number(min(each.rates))} to {number(max(each.rates))}" if len(each.rates) > 1 else "one run"
        cells = [name, each.name + (f" (batches of {each.batch})" if each.batch > 1 else "")]
        cells += [f"{number(each.rate)} ({spread})", f"{each.rate / best_peer(entries).rate:.2f}"]
        cells += [number(each.lone_ms), number(each.p99_ms), f"{statistics.median(each.start_seconds):.1f}"]
        print(f"| {' | '.join(cells)} | {number(round(each.megabytes))} |", flush=True)


def _report_accuracies(data: Path) -> None:
    """The one workload in which the networks differ."""
    for name, precision in (("insects", "auto"), ("insects-resnet18", "float32")):
        model, files = cnnserve.load(model_file(name, data), precision=precision), sorted(data.glob("photos/val/*/*"))
        right = sum(each.label == file.parent.name for each, file in zip(model.predict_many(files), files, strict=True))
        print(f"{name}, {model.precision}: {right} of {len(files)} right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with mnist/, photos/ and imagenet-sample/")
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--peers", nargs="+", choices=[peer.name for peer in PEERS])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each run; twice as many for photos")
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
    if "insects" in results:
        _report_accuracies(options.data.resolve())
    if options.chart:
        write_chart(
            options.chart, {name: {each.name: each.rate for each in entries} for name, entries in results.items()}
        )


if __name__ == "__main__":
    main()
