"""`cnnserve check-device`: whether a device gives the CPU's answers, and how fast as batch sizes change."""

import time
from collections.abc import Sequence

import numpy as np

from cnnserve.arrays import Floats
from cnnserve.card import reference_inputs
from cnnserve.classifier import Classifier, load
from cnnserve.engine.loading import bundled_names
from cnnserve.settings import Device
from cnnserve.terminal import printable, table

_SIZES = (1, 2, 3, 8, 17, 64)
_MOST_GAP = 0.002  # between probabilities
_MOST_SLOWING = 2
_SECONDS = 0.1  # of each timing


def check_device(models: Sequence[str], device: Device) -> int:
    problems = []
    for name in models or bundled_names():
        tried, on_cpu = load(name, device=device, precision="float32"), load(name, precision="float32")
        print(f"{printable(name)} on {tried.device}")
        problems += [f"{printable(name)}: {problem}" for problem in _check(tried, on_cpu)]
    print("\n".join(problems) or "passed: the answers are the CPU's, and a changing batch size costs little")
    return 1 if problems else 0


def _check(tried: Classifier, on_cpu: Classifier) -> list[str]:
    rows = reference_inputs(1, max(_SIZES), tried.card.input.shape)
    expected = on_cpu.run_normalized(rows).by_row().probabilities
    batches = [rows[:size] for size in _SIZES]
    gaps = [np.abs(tried.run_normalized(each).by_row().probabilities - expected[: len(each)]).max() for each in batches]
    steady = [_seconds_each(tried, [batch]) for batch in batches]
    lines: list[Sequence[object]] = [["batch", "ms", "ms on the CPU", "rows a second", "largest gap in probability"]]
    for size, batch, seconds, gap in zip(_SIZES, batches, steady, gaps, strict=True):
        times = f"{1000 * seconds:.2f}", f"{1000 * _seconds_each(on_cpu, [batch]):.2f}"
        lines.append([size, *times, f"{size / seconds:,.0f}", f"{gap:.1e}"])
    slowing = _seconds_each(tried, batches) / np.mean(steady)
    print(f"{table(lines)}\nwith those sizes in turn, a batch takes {slowing:.2f} times as long\n")

    problems = [] if np.max(gaps) <= _MOST_GAP else [f"its probabilities differ from the CPU's by {np.max(gaps):.3g}"]
    return problems + ([f"a changing batch size makes it {slowing:.1f} times as slow"] * int(slowing > _MOST_SLOWING))


def _seconds_each(model: Classifier, batches: list[Floats]) -> float:
    """For one batch, as a server runs it, in the quickest of several rounds."""
    rounds: list[float] = []
    while len(rounds) < 3 or sum(rounds) < _SECONDS:
        started = time.perf_counter()
        for batch in batches:
            model.run_normalized(batch).ranked(1)
        rounds.append(time.perf_counter() - started)
    return min(rounds) / len(batches)
