"""What a call tells its user as it goes: notes, progress, and what it left out of the data."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from cnnserve.terminal import printable


@dataclass(frozen=True)
class LeftOut:
    """A file, folder or row of the data that played no part."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class LeftOutWarning(UserWarning):
    """Some of the data could not be used. The result's `left_out` lists it."""


@dataclass
class Notes:
    verbose: bool = False  # whether they also go to stderr
    messages: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    already_left_out: set[LeftOut] = field(default_factory=set)  # a part may be read twice


_current: ContextVar[Notes | None] = ContextVar("notes", default=None)


@contextmanager
def taking_notes(verbose: bool) -> Iterator[Notes]:
    notes = Notes(verbose)
    token = _current.set(notes)
    try:
        yield notes
    finally:
        _current.reset(token)


def is_verbose() -> bool:
    notes = _current.get()
    speaks_for_all = os.environ.get("RANK", "0") == "0"  # of torchrun's processes
    return notes is not None and notes.verbose and speaks_for_all


def note(message: str) -> None:
    if notes := _current.get():
        notes.messages.append(message)
    if is_verbose():
        print(printable(message), file=sys.stderr)


def note_left_out(name: str, reason: str, quietly: bool = False) -> None:
    left_out = LeftOut(name, reason)
    if notes := _current.get():
        if left_out in notes.already_left_out:
            return
        notes.already_left_out.add(left_out)
        notes.left_out.append(left_out)
    if not quietly:
        note(f"left out {left_out}")


class ProgressBar(tqdm):  # type: ignore[type-arg]
    """Shown only to a verbose call's terminal."""

    # tqdm's own monitor thread would outlive the call, and its own lock would fix multiprocessing's start method.
    monitor_interval = 0
    _lock = threading.RLock()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = None if is_verbose() else True  # None leaves it to whether stderr is a terminal
        super().__init__(*arguments, **options)


@contextmanager
def only_errors_from(logger: logging.Logger) -> Iterator[None]:
    """Keeps a library's advice from the user, and leaves its logger as it was."""
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
