"""`cnnserve evaluate`."""

import json
from pathlib import Path
from typing import Any

from cnnserve_training.api import evaluation
from cnnserve_training.options import as_command


@as_command()
def evaluate(model: str, as_json: bool, report: Path | None, **options: Any) -> None:
    if report is None and not as_json:
        report = Path(f"{Path(model).stem}-evaluation.html")
    found = evaluation.evaluate(model, report=report, verbose=True, **options)
    print(json.dumps(found.to_dict()) if as_json else found)
