"""`cnnserve train`."""

from pathlib import Path
from typing import Any

from cnnserve_training.api import training
from cnnserve_training.options import as_command


@as_command()
def train(report: Path | None, **options: Any) -> None:
    trained = training.train(report=report or True, verbose=True, **options)
    if trained.is_leader:
        print(f"{trained.evaluation}\n\nmodel: {trained.path}\nreport: {trained.report}")
