"""The files of a model that is kept as Hugging Face keeps them, in a folder or on the hub."""

import json
import logging
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download

from cnnserve.errors import BadModelError, UsageError, first_line
from cnnserve_training.importing.other_formats import refuse_other_format
from cnnserve_training.notes import only_errors_from

CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"

_WHY_NEEDED = {
    CONFIG: "so it is not a transformers or timm model",
    PREPROCESSOR: "so it does not say how pictures are prepared: save its image processor beside it",
    WEIGHTS: "and no other weights are read, since a pickle can run code: save them as safetensors, in one file",
}


def model_file(source: str, name: str) -> Path:
    """Each file is asked for by name, so that no pickle and no code is ever fetched."""
    missing = UsageError(f"{source} has no {name}, {_WHY_NEEDED[name]}")
    if Path(source).is_dir():
        if not Path(source, name).is_file():
            refuse_other_format(Path(source))
            raise missing
        return Path(source, name)
    try:
        with only_errors_from(logging.getLogger("huggingface_hub")):
            return Path(hf_hub_download(source, name))
    except errors.RemoteEntryNotFoundError as error:
        raise missing from error
    except Exception as error:  # the hub and its HTTP client each have their own types
        problem = f"{source} is no file or folder here, and its {name} cannot be fetched from huggingface.co"
        raise UsageError(f"{problem}: {first_line(error)}") from error


def read_config(source: str) -> dict[str, Any]:
    try:
        return dict(json.loads(model_file(source, CONFIG).read_bytes()))
    except (ValueError, TypeError) as error:
        raise BadModelError(f"the {CONFIG} of {source} is not a JSON object: {error}") from error
