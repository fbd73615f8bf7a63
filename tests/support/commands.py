"""The command line, in this process: a new one would import torch again for each test."""

import contextlib
import io
import json
from dataclasses import dataclass

from cnnserve.cli.main import main


@dataclass
class Finished:
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def attempt(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([*map(str, arguments)])
        except SystemExit as exit:
            status = exit.code
    return Finished(status, out.buffer.getvalue().decode(), err.getvalue())


def run(*arguments):
    finished = attempt(*arguments)
    assert finished.status == 0, finished.err
    return finished


def refusal(*arguments):
    """The one line that ends a failed command."""
    finished = attempt(*arguments)
    assert finished.status
    return finished.err.splitlines()[-1]


def card_of(model):
    return run("inspect", model, "--json").json()
