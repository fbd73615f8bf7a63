"""What a server's workers tell each other, as small files in a folder that lives as long as the server."""

import json
import os
from contextlib import suppress
from pathlib import Path

import psutil

from cnnserve.files import write_atomically


class Board:
    def __init__(self, folder: Path) -> None:
        self._workers, self._unloaded = folder / "workers", folder / "unloaded"
        self._workers.mkdir(exist_ok=True)
        self._unloaded.mkdir(exist_ok=True)
        self._posted: list[str] | None = None

    def post(self, stamps: list[str]) -> None:
        """Says which model files this worker has loaded and warmed."""
        if stamps != self._posted:
            write_atomically(self._workers / str(os.getpid()), json.dumps(stamps).encode())
            self._posted = stamps

    def ready_everywhere(self) -> set[str]:
        return set(self._posted or ()).intersection(*self._posts())

    def ready_anywhere(self) -> set[str]:
        return set().union(*self._posts())

    def _posts(self) -> list[list[str]]:
        posts = []
        for file in self._workers.glob("[0-9]*"):
            with suppress(FileNotFoundError):
                if psutil.pid_exists(int(file.name)):
                    posts.append(json.loads(file.read_bytes()))
                else:
                    file.unlink()
        return posts

    def set_unloaded(self, name: str, unloaded: bool) -> None:
        marker = self._unloaded / name
        if unloaded:
            marker.touch()
        else:
            marker.unlink(missing_ok=True)

    def unloaded(self) -> set[str]:
        return {marker.name for marker in self._unloaded.iterdir()}
