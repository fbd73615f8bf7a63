"""For large inputs in a server, whose event loop stops whenever one call into C holds the interpreter lock."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from cnnserve.effort import account, reserve
from cnnserve.errors import CnnserveError

_STEP = 2**20
_INTERPRETER_BYTES = 64 * 2**20


def count_in_steps[Text: (str, bytes)](text: Text, mark: Text, start: int = 0) -> int:
    """`mark` is one character."""
    if len(text) <= _STEP:
        return text.count(mark, start)
    return sum(text.count(mark, first, first + _STEP) for first in range(start, len(text), _STEP))


def in_own_process[T, *Arguments](work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """For a call that cannot be cut into steps. It costs a fifth of a second, so outside a server it is just made."""
    if account.get() is None:
        return work(*arguments)
    reserve(_INTERPRETER_BYTES)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # In a session of its own, so that Ctrl-C leaves it to finish, as it does a thread.
    with subprocess.Popen([sys.executable, "-Pm", __name__], env=environment, start_new_session=True, **pipes) as child:
        assert child.stdin and child.stdout
        with child.stdin:
            pickle.dump((work, arguments), child.stdin, protocol=5)  # large buffers go straight to the pipe
        outcome: T | CnnserveError = pickle.load(child.stdout)
    if isinstance(outcome, CnnserveError):
        raise outcome
    return outcome


def _serve_parent() -> None:
    work, arguments = pickle.load(sys.stdin.buffer)
    try:
        outcome = work(*arguments)
    except CnnserveError as error:
        outcome = error
    with os.fdopen(sys.stdout.fileno(), "wb") as pipe:  # buffered, since a raw write to a pipe may be partial
        pickle.dump(outcome, pipe, protocol=5)


if __name__ == "__main__":
    _serve_parent()
