"""`cnnserve explain`."""

import json
from pathlib import Path
from typing import Any

from cnnserve.classifier import load
from cnnserve.errors import UsageError
from cnnserve.files import write_atomically
from cnnserve.settings import Device, Precision


def explain(model: str, path: Path, out: Path | None, precision: Precision, device: Device, **options: Any) -> None:
    if out and out.exists() and out.samefile(path):
        raise UsageError("--out is the input file: choose another")
    explanation = load(model, device=device, precision=precision).explain(path, **options)
    if out:
        write_atomically(out, explanation.to_png())
    else:
        print(json.dumps(explanation.to_dict()))
