"""The command line. Each command imports what it needs only when it runs, so that --help is instant."""

import argparse
import importlib
import math
import os
import sys
from collections.abc import Callable
from dataclasses import Field, fields
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, get_args

from cnnserve.errors import CnnserveError, UsageError
from cnnserve.memory import importing
from cnnserve.settings import BUNDLED_MODELS, Settings
from cnnserve.terminal import printable

_EXTRAS = {"timm": "pretrained", "torchvision": "pretrained"}
_MODEL = "an ONNX file, or a bundled model's name"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def main(arguments: list[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    module, _, function = options.pop("command").partition(":")
    if module.startswith("cnnserve."):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each of the host's cores
    try:
        with importing():
            command = getattr(importlib.import_module(module), function)
        return command(**options) or 0
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(error.name or "", "train")
        problem = f"this command needs {error.name}, which comes with an extra: pip install 'cnnserve[{extra}]'"
    except CnnserveError as error:
        problem = str(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again on exit
        return 141
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    print(f"cnnserve: {printable(problem)}", file=sys.stderr)
    return 1


def serve(**options: Any) -> None:
    from cnnserve.api import server

    if "" in (options["api_key"], options["admin_key"]):  # a secret that failed to mount must not leave the door open
        raise UsageError("a key is set but empty: give it a value, or unset it")
    server.serve(Settings(**options))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="cnnserve", description="Train CNN classifiers, and serve them from ONNX files.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, runs: str, explanation: str) -> Callable[..., object]:
        own = commands.add_parser(name, help=explanation, description=explanation)
        own.set_defaults(command=runs)
        return own.add_argument

    add = command("serve", "cnnserve.cli:serve", "serve models over HTTP; each option is also a CNNSERVE_* variable")
    models = os.environ.get("CNNSERVE_MODELS") or BUNDLED_MODELS
    add("models", nargs="?", type=Path, default=models, help="a folder or a file (default: the bundled models)")
    for setting in fields(Settings)[1:]:
        _add_setting(add, setting)

    add = command("predict", "cnnserve.commands.predict:predict", "classify files, or all the files in folders")
    add("model", help=_MODEL)
    add("paths", nargs="+", type=Path, metavar="path")
    add("--format", dest="output_format", choices=("table", "jsonl", "csv"), default="table")
    _add_input_options(add)

    add = command("explain", "cnnserve.commands.explain:explain_file", "show why a model answers so for one file")
    add("model", help=_MODEL)
    add("path", type=Path)
    add("--out", type=Path, help="write a PNG here, in place of JSON on stdout")
    add("--window", type=_number(int, 0), help="which window of a long signal, counting from 0")
    _add_input_options(add)

    add = command("inspect", "cnnserve.commands.inspect:inspect", "show a model's card, or a recipe's layers")
    add("subject", metavar="model_or_recipe")
    add("--json", dest="as_json", action="store_true")

    add = command("train", "cnnserve_training.commands.train:train", "train a network and export it with its card")
    add("recipe", help="a built-in name, a TOML file, or auto to choose from the data")
    add("--data", type=Path, help="a folder, a table or an NPZ file (default: download the recipe's data set)")
    add("--out", type=Path, help="the ONNX file to write (default: RECIPE.onnx)")
    add("--epochs", type=_number(int, 1))
    add("--seed", type=_number(int, 0), default=0)
    add("--pretrained", metavar="timm/NAME", help="fine-tune this backbone")
    add("--report", type=Path, help="the HTML report to write (default: beside the model)")
    _add_data_options(add)

    add = command("evaluate", "cnnserve_training.commands.evaluate:evaluate", "measure a model on labelled data")
    add("model", help=_MODEL)
    add("--data", type=Path, required=True, help="its test part is used, if it has one")
    add("--json", dest="as_json", action="store_true")
    add("--report", type=Path, help="the HTML report to write (default: MODEL-evaluation.html; none with --json)")
    add("--precision", choices=("auto", "float32"), default="auto")
    _add_data_options(add)

    add = command("import", "cnnserve_training.commands.import_model:import_model", "give a card to another's model")
    add("source", help="an ONNX classifier, or timm/NAME")
    add("--out", type=Path, required=True)
    add("--labels", type=Path, help="a text file with one label a line, or a JSON list")
    add("--calibrate", type=Path, metavar="DIR", help="typical inputs, from which to make an int8 file")
    add(
        "--mean", type=_numbers, help="for each channel, of pixels scaled to 0..1 or of samples, like 0.485,0.456,0.406"
    )
    add("--std", type=_numbers, help="likewise. For a model that takes pixels of 0..255: --mean 0 --std 1/255")
    add("--framing", choices=("stretch", "crop", "ink"), help="how images were brought to size in training")
    add("--crop-share", type=_number(float, 0.01), default=1.0, help="0.875 for 'resize to 256, crop to 224'")
    add("--interpolation", choices=("bilinear", "bicubic", "lanczos"), default="bilinear")
    add(
        "--size",
        type=partial(_numbers, separator="x"),
        help="HEIGHTxWIDTH, or a length, where the graph leaves it free",
    )
    add("--bgr", action="store_true", help="the model takes blue first; --mean and --std are in its order")
    add("--channels-last", action=argparse.BooleanOptionalAction, help="where the input's shape does not tell")
    add("--sample-rate", type=_number(float, 1e-6), help="of the signals that the model takes")
    return parser


def _add_setting(add: Callable[..., object], setting: Field[Any]) -> None:
    about = dict(setting.metadata)
    kind = next(iter(get_args(setting.type)), setting.type)
    given: Any = os.environ.get(f"CNNSERVE_{setting.name.upper()}")
    if given is None or given.startswith("tcp://"):  # Kubernetes sets CNNSERVE_PORT so, for a Service of that name
        given = setting.default
    if kind is bool:
        about |= {"action": "store_true", "default": str(given).lower() in ("1", "true", "yes", "on")}
    else:
        convert = _number(kind, about.pop("least", 1)) if kind in (int, float) else kind
        about |= {"type": _one_of(about["choices"]) if "choices" in about else convert, "default": given}
        about["help"] += "" if setting.default is None else f" (default: {setting.default})"
    add(f"--{setting.name.replace('_', '-')}", **about)


def _add_input_options(add: Callable[..., object]) -> None:
    add("--top-k", type=_number(int, 1), help="how many classes to list")
    add("--sample-rate", type=_number(float, 1e-6), help="the signals' rate in hertz")
    add("--hop", type=_number(int, 1), help="samples from one window to the next")
    add("--column", help="the column or channel to use: its name or number")
    add("--precision", choices=("auto", "float32"), default="auto")
    add("--device", choices=("auto", "cpu", "cuda"), default="cpu")


def _add_data_options(add: Callable[..., object]) -> None:
    add("--label-column", help="a table's column of labels (default: found by its name or place)")
    add("--group-column", help="a table's column that names the recording or person of each row")
    add("--column", help="the columns or channels of signal files to use")
    add("--sample-rate", type=_number(float, 1e-6), help="the rate of signals that do not state theirs")


def _number(kind: Any, least: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not least <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number of at least {least}")
        return value

    return number


def _one_of(choices: tuple[str, ...]) -> Callable[[str], str]:
    """argparse checks `choices` on the command line only, not on a default from a variable."""

    def choice(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(choices)}")
        return text

    return choice


def _numbers(text: str, separator: str = ",") -> list[float]:
    from fractions import Fraction

    try:
        return [float(Fraction(each)) for each in text.split(separator)]
    except (ValueError, ZeroDivisionError):
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers with {separator!r} between them") from None
