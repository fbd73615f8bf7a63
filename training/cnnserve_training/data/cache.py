"""Downloads from a data set's makers, checked and kept in the user's cache."""

import os
from pathlib import Path

import pooch

from cnnserve.errors import UsageError, first_line
from cnnserve_training.notes import is_verbose, only_errors_from
from cnnserve_training.options import option


def cache_folder() -> Path:
    folder = Path(os.environ.get("CNNSERVE_CACHE") or pooch.os_cache("cnnserve"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def download(name: str, address: str, checksums: dict[str, str]) -> Path:
    """Returns the folder. CNNSERVE_DATA_MIRROR/NAME/ stands in for the makers' address."""
    if mirror := os.environ.get("CNNSERVE_DATA_MIRROR"):
        address = f"{mirror.rstrip('/')}/{name}/"
    store = pooch.create(cache_folder() / name, address, registry=checksums)
    for file in checksums:
        try:
            with only_errors_from(pooch.get_logger()):
                store.fetch(file, progressbar=is_verbose())
        except (OSError, ValueError) as error:
            raise UsageError(
                f"cannot download {address}{file}; give a copy with {option('data')}: {first_line(error)}"
            ) from error
    return cache_folder() / name
