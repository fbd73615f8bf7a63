"""What the commands' declarations share."""

import importlib
import logging
import math
import os
from pathlib import Path
from typing import Any, get_args

import click

from cnnserve.process.tuning import importing, own_the_process
from cnnserve.settings import Precision


class FiniteRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


PATH = click.Path(path_type=Path, readable=False)  # each command reports an unreadable file in its own way
COUNT, INDEX, HERTZ = click.IntRange(min=1), click.IntRange(min=0), FiniteRange(min=1e-6)
PRECISION = click.Option(
    ["--precision"], type=click.Choice(get_args(Precision)), default="auto", help="auto takes the int8 file on the CPU"
)
MODEL_HELP = "MODEL is an ONNX file, or a bundled model's name."


def command(name: str, runs: str, description: str, *parameters: click.Parameter) -> click.Command:
    """`runs` is MODULE:FUNCTION. It gets the parameters as keywords, and may return an exit status."""
    module, _, function = runs.partition(":")

    def run(**options: Any) -> int | None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would spin one on each of the host's cores
        with importing():
            runner = getattr(importlib.import_module(module), function)
        own_the_process()
        logging.getLogger("cnnserve").handlers.clear()  # with none, warnings go to stderr
        status: int | None = runner(**options)
        return status

    return click.Command(name, callback=run, params=list(parameters), help=description)
