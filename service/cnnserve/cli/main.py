"""Runs a command, and turns whatever stops it into one line and an exit status."""

import os
import sys

import click

from cnnserve.cli.serving_commands import SERVING_COMMANDS
from cnnserve.cli.training_commands import TRAINING_COMMANDS
from cnnserve.errors import CnnserveError
from cnnserve.terminal import printable, with_flags

_EXTRAS = dict.fromkeys(("huggingface_hub", "timm", "torchvision", "transformers"), "pretrained")

cnnserve = click.Group(
    "cnnserve",
    [*SERVING_COMMANDS, *TRAINING_COMMANDS],
    no_args_is_help=False,
    help="Train CNN classifiers, and serve them from ONNX files.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def main(arguments: list[str] | None = None) -> int:
    status = 1
    try:
        with cnnserve.make_context("cnnserve", sys.argv[1:] if arguments is None else arguments) as context:
            return cnnserve.invoke(context) or 0
    except click.exceptions.Exit as after_help:
        return after_help.exit_code
    except click.UsageError as error:
        status, problem = 2, f"{error.format_message()} (see --help)"
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("cnnserve.") or error.name == "cnnserve":
            raise  # a broken install, which no extra mends
        extra = _EXTRAS.get(error.name or "", "train")
        problem = f"this command needs {error.name}, which comes with an extra: pip install 'cnnserve[{extra}]'"
    except CnnserveError as error:
        problem = with_flags(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes stdout again on exit
        return 141
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except KeyboardInterrupt:
        return 130
    print(f"cnnserve: {printable(problem)}", file=sys.stderr)
    return status
