"""The manual's Python examples, run as they are written."""

import csv
import os
import re
import subprocess
import sys

from tests.api.test_predict import printed
from tests.support.manual import readers_folder
from tests.support.models import put
from tests.support.server import DIGIT, ROOT

# Makes each worker of the Ray recipe leave its process id, and wait for the other's, so that both must take part.
NOTE_WORKERS = """
import os, time
classify = Classify.__call__

def noting(self, batch, folder=os.path.abspath("workers")):
    open(os.path.join(folder, str(os.getpid())), "w").close()
    deadline = time.monotonic() + 20
    while len(os.listdir(folder)) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    return classify(self, batch)

Classify.__call__ = noting
"""


def script_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))


def run_script(script, folder, **environment):
    command = [sys.executable, put(folder / "script.py", script.encode())]
    finished = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def on_loopback_only(home):
    """Without a cluster file at home, Ray asks the clouds' metadata services where it is, even with reports off."""
    put(home / "ray_bootstrap_config.yaml", b"{}")
    return {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def test_classifying_and_ray_data_with_two_workers(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "workers").mkdir()
    pictures = {"2": printed(2), "5": printed(5), "7": DIGIT}
    expected = {f"{number}.png": "257"[number % 3] for number in range(900)} | {"cut.png": ""}
    for name, label in expected.items():
        (tmp_path / "digits").mkdir(exist_ok=True)
        (tmp_path / "digits" / name).write_bytes(pictures.get(label, DIGIT[:60]))
    script = script_of("python.md").replace("\nray.init(", NOTE_WORKERS + "\nray.init(")

    printed_text = run_script(script, tmp_path, **on_loopback_only(tmp_path / "home"))
    assert all(part in printed_text for part in ("7 0.9", "'V')]", "left out: unsupported_format", "digit.png 7"))
    rows = [row for file in (tmp_path / "results").iterdir() for row in csv.DictReader(file.read_text().splitlines())]
    assert {row["path"].rpartition("/")[2]: row["label"] for row in rows} == expected
    assert ["truncated" in row["error"] for row in rows if row["error"]] == [True]
    assert len(list((tmp_path / "workers").iterdir())) == 2


def test_training(data, tmp_path):
    run_script(script_of("python-training.md"), readers_folder(tmp_path, data), OMP_NUM_THREADS="1")
    assert list(tmp_path.rglob("*.onnx"))
