"""This checkout's throughput beside another's: python -m benchmarks.regression --data DIR --other FOLDER"""

import argparse
import os
import statistics
import sys
from pathlib import Path

from benchmarks.compare import Entry
from benchmarks.contenders import WORK, post
from benchmarks.load import Case, closed_loop
from benchmarks.processes import LOAD_CPU, SERVER_CPU, Server
from benchmarks.workloads import NAMES, Workload, workload
from tests.support.server import ROOT, free_port


def _entry(load: Workload, checkout: Path) -> Entry:
    def start(_: int) -> Server:
        port = free_port()
        command = [sys.executable, "-m", "cnnserve", "serve", load.model, "--port", port]
        return Server(command, port, {"PYTHONPATH": str(checkout / "service")}, [SERVER_CPU])

    cases: list[Case] = [(post(load.model.stem, body), answer) for body, answer in load.bodies]
    return Entry(checkout.name, start, cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--other", type=Path, required=True, help="a checkout that runs in this environment")
    parser.add_argument("--workloads", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=int, default=2, help="of each run; twice as many for photos")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    loads = [workload(name, options.data.resolve()) for name in options.workloads]
    os.sched_setaffinity(0, {LOAD_CPU})
    print("| workload | this, a second | other | median ratio | range |\n" + "| --- " * 5 + "|")
    for load in loads:
        this, other = _entry(load, ROOT), _entry(load, options.other.resolve())
        for round_number in range(options.rounds):
            for entry in (this, other) if round_number % 2 else (other, this):
                with entry.running(1, load.connections) as server:
                    run = closed_loop(server.port, entry.cases, load.connections, options.seconds * load.patience)
                entry.rates.append(run.per_second)
        ratios = [ours / theirs for ours, theirs in zip(this.rates, other.rates, strict=True)]
        figures = f"{statistics.median(ratios):.3f} | {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {load.name} | {this.rate:,.1f} | {other.rate:,.1f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
