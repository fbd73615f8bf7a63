"""Downloads from a data set's makers, checked and kept in the user's cache."""

import os
from pathlib import Path

import pooch

from cnnserve.errors import UsageError, first_line


def cache_folder() -> Path:
    folder = Path(os.environ.get("CNNSERVE_CACHE") or pooch.os_cache("cnnserve"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def download(name: str, address: str, checksums: dict[str, str]) -> Path:
    """Returns the folder. CNNSERVE_DATA_MIRROR/NAME/ stands in for the makers' address."""
    if mirror := os.environ.get("CNNSERVE_DATA_MIRROR"):
        address = f"{mirror.rstrip('/')}/{name}/"
    pooch.get_logger().setLevel("WARNING")
    store = pooch.create(cache_folder() / name, address, registry=checksums)
    for file in checksums:
        try:
            store.fetch(file, progressbar=True)
        except (OSError, ValueError) as error:
            raise UsageError(
                f"cannot download {address}{file}; give a copy with --data: {first_line(error)}"
            ) from error
    return cache_folder() / name
