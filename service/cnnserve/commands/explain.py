"""`cnnserve explain`."""

import json
from pathlib import Path
from typing import Any

from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError, UsageError, about
from cnnserve.explain.explanation import explain
from cnnserve.explain.picture import as_json, as_png
from cnnserve.files import write_atomically
from cnnserve.inputs.items import prepare_file
from cnnserve.inputs.options import DEFAULT_OPTIONS
from cnnserve.limits import Limits
from cnnserve.runtime.model import open_model
from cnnserve.runtime.session import Placement, choose_device


def explain_file(
    model: str, path: Path, out: Path | None, window: int | None, precision: str, device: str, **given: Any
) -> None:
    if out and out.exists() and out.samefile(path):
        raise UsageError("--out is the input file: choose another")
    loaded = open_model(model, Placement(choose_device(device), precision, usable_cpus()))
    spec, options = loaded.require_card().input, DEFAULT_OPTIONS.updated(given)
    try:
        prepared, *others = prepare_file(spec, path, options, Limits())
        if others:
            raise UsageError("it holds several inputs: explain one at a time")
        found = explain(loaded, loaded.logits, prepared, options.top_k, window)
    except CnnserveError as error:
        raise about(str(path), error) from error
    if out:
        write_atomically(out, as_png(spec, found))
    else:
        print(json.dumps(as_json(spec, found)))
