"""Finding files, and writing one so that no reader ever sees half of it."""

import os
from collections.abc import Iterator
from pathlib import Path

_CLUTTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir"})

UNSORTED_CAPTURES = "unsorted-captures"  # a folder of this name is never training data
ANSWER_SUFFIX = ".answer.json"  # of the file beside each captured input


def write_atomically(path: Path, content: bytes, mode: int = 0o666, durable: bool = True) -> None:
    """A `durable` file is on the disk before it has its name, and so outlasts a power cut."""
    # The leading dot keeps a server that watches this folder from loading the partial file.
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def visible_files(folder: Path) -> Iterator[str]:
    """Every file below a folder, in name order, without what operating systems and archivers leave there.

    As strings: making a Path, and passing it to another process, costs as much as classifying a digit.
    """
    seen = {folder.resolve()}
    for root, folders, names in os.walk(folder, followlinks=True):
        fresh = {Path(root, name).resolve(): name for name in folders if is_visible(name)}
        folders[:] = sorted(name for real, name in fresh.items() if real not in seen)  # links can form a loop
        seen.update(fresh)
        prefix = str(Path(root, "_"))[:-1]
        yield from (prefix + name for name in sorted(names) if is_visible(name))


def is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in _CLUTTER and not name.endswith(ANSWER_SUFFIX)
