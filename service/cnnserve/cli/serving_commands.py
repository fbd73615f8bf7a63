"""The options of the commands that need no torch."""

import os
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from click import Argument, Option

from cnnserve.cli.parameters import COUNT, HERTZ, INDEX, MODEL_HELP, PATH, PRECISION, FiniteRange, command
from cnnserve.settings import BUNDLED_MODELS, Device, Settings


class _Setting(Option):
    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = os.environ.get(str(self.envvar))
        if value is None or value.startswith("tcp://"):  # Kubernetes sets CNNSERVE_PORT so, for a Service of that name
            return None
        # click takes an empty variable for an unset one, but a secret that failed to mount must be refused.
        return value if value or self.name in ("api_key", "admin_key", "tls_cert") else None


def _setting(setting: Field[Any]) -> Option:
    return _Setting(
        [f"--{setting.name.replace('_', '-')}"],
        envvar=f"CNNSERVE_{setting.name.upper()}",
        type=_type_of(setting),
        is_flag=setting.type is bool,
        default=setting.default,
        show_default=True,
        help=setting.metadata["description"],
    )


def _type_of(setting: Field[Any]) -> Any:
    if get_origin(setting.type) is Literal:
        return click.Choice(get_args(setting.type))
    required_type = next(iter(get_args(setting.type)), setting.type)  # of `int | None`, the int
    least = setting.metadata["ge"]
    types: dict[object, object] = {int: click.IntRange(min=least), float: FiniteRange(min=least), Path: PATH}
    return types.get(required_type, required_type)


_INPUT_OPTIONS = [
    Option(["--top-k"], type=COUNT, help="how many classes to list"),
    Option(["--sample-rate"], type=HERTZ, help="the signals' rate in hertz"),
    Option(["--hop"], type=COUNT, help="samples from one window to the next"),
    Option(["--column"], help="the column or channel to use: its name or number"),
    PRECISION,
    Option(["--device"], type=click.Choice(get_args(Device)), default="cpu"),
]

SERVING_COMMANDS = [
    command(
        "serve",
        "cnnserve.process.serve:serve",
        "Serve models over HTTP.\n\n"
        "MODELS is a folder or a file; without it, the bundled models. Each option is also a CNNSERVE_* variable.",
        Argument(["models"], type=PATH, envvar="CNNSERVE_MODELS", default=BUNDLED_MODELS),
        *(_setting(setting) for setting in fields(Settings) if setting.name != "models"),
    ),
    command(
        "predict",
        "cnnserve.cli.predict:predict",
        f"Classify files, or all the files in folders.\n\n{MODEL_HELP}",
        Argument(["model"]),
        Argument(["paths"], type=PATH, nargs=-1, required=True),
        Option(["--format", "output_format"], type=click.Choice(["table", "jsonl", "csv"]), default="table"),
        *_INPUT_OPTIONS,
    ),
    command(
        "explain",
        "cnnserve.cli.explain:explain",
        f"Show why a model answers so for one file.\n\n{MODEL_HELP}",
        Argument(["model"]),
        Argument(["path"], type=PATH),
        Option(["--out"], type=PATH, help="write a PNG here, in place of JSON on stdout"),
        Option(["--window"], type=INDEX, help="which window of a long signal, counting from 0"),
        Option(["--label"], help="show the evidence for this label, and not for the answer"),
        *_INPUT_OPTIONS,
    ),
    command(
        "check-device",
        "cnnserve.cli.check_device:check_device",
        "Check a GPU's answers against the CPU's, and time it.\n\n"
        "MODELS are ONNX files or bundled models' names; without any, all the bundled models.",
        Argument(["models"], nargs=-1),
        Option(["--device"], type=click.Choice(["cuda", "cpu"]), default="cuda", show_default=True),
    ),
    command(
        "inspect",
        "cnnserve.cli.inspect:inspect",
        "Show a model's card, or a recipe's layers.",
        Argument(["subject"], metavar="MODEL_OR_RECIPE"),
        Option(["--json", "as_json"], is_flag=True),
        Option(["--recipe", "as_recipe"], is_flag=True, help="print the TOML that trains the model again"),
    ),
]
