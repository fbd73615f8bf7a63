"""Time and peak memory of each command, at a size and at ten times that: python -m benchmarks.scaling --data DIR"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.workloads import digits, model_file
from cnnserve.inputs.signal.channels import Wanted
from cnnserve.inputs.signal.recordings import read_recording
from cnnserve_training.data.published import find_idx

_PREDICT_MANY = """
import cnnserve, pathlib, sys
for result in cnnserve.load("mnist").predict_many(pathlib.Path(sys.argv[1]).glob("*/*")):
    result.label
"""
# A child's peak counts its parent's memory at the fork, so a small process stands between.
_MEASURED = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def jobs(data: Path, folder: Path, times: int) -> Iterator[tuple[str, list[object]]]:
    """Each is named by its smaller size."""
    ours, labels = ["-m", "cnnserve"], find_idx(data / "mnist").parts["test"].labels
    for number, file in enumerate(islice(digits(data), 1000 * times)):
        (own := folder / "digits" / labels[number]).mkdir(parents=True, exist_ok=True)
        (own / f"{number}.png").write_bytes(file)
    yield "`predict_many` on 1,000 digit files", ["-c", _PREDICT_MANY, folder / "digits"]
    yield "`check` on those", [*ours, "check", "--data", folder / "digits"]
    yield "`compare` on those", [*ours, "compare", model_file("lenet5", data), "mnist", "--data", folder / "digits"]

    lead = read_recording(data / "mitdb/200.hea", Wanted(1, "MLII")).values[0].astype(np.float32)
    np.save(folder / "ecg.npy", np.resize(lead, times * 360 * 8640))
    yield (
        "`predict`, with segments, on 2.4 hours of ECG",
        [*ours, "predict", "ecg", folder / "ecg.npy", "--sample-rate", 360],
    )

    clips = [soundfile.read(file)[0] for file in sorted(data.glob("spoken-digits/recordings/*_1.wav"))]
    soundfile.write(folder / "speech.wav", np.resize(np.concatenate(clips), times * 8000 * 180), 8000)
    yield "`predict` on 3 minutes of speech", [*ours, "predict", model_file("spoken", data), folder / "speech.wav"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data.resolve()
    figures: dict[str, list[str]] = {}
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for name, arguments in jobs(data, Path(folder), times):
                command = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
                seconds, megabytes = map(float, subprocess.check_output(command).split())
                figures.setdefault(name, []).append(f"{seconds:.1f} s, {megabytes:.0f} MB")
    print("| job | at that size | at ten times |\n| --- | --- | --- |")
    for name, cells in figures.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
