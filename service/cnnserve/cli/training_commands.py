"""The options of the commands that cnnserve_training carries out."""

from fractions import Fraction
from typing import get_args

import click
from click import Argument, Option

from cnnserve.cli.parameters import COUNT, HERTZ, INDEX, MODEL_HELP, PATH, PRECISION, FiniteRange, command
from cnnserve.settings import Device


def _numbers(text: str, separator: str = ",") -> list[float]:
    try:
        return [float(Fraction(each)) for each in text.split(separator)]
    except ValueError, ZeroDivisionError:
        raise ValueError(f"{text!r} is not numbers with {separator!r} between them") from None


def _sizes(text: str) -> list[float]:
    return _numbers(text, "x")


def _goal(text: str) -> tuple[str, float]:
    label, _, share = text.rpartition("=")
    if not label:
        raise ValueError(f"{text!r} is not a label and a share, like crack=0.99")
    return label, float(share[:-1]) / 100 if share.endswith("%") else float(share)


_JSON = Option(["--json", "as_json"], is_flag=True)
_MULTI_LABEL = Option(
    ["--multi-label/--single-label"],
    default=None,
    help="whether an input may have several labels, where that is unclear",
)
_FRAMINGS = click.Choice(["stretch", "pad", "crop", "ink"])
_OVERWRITE = Option(["--overwrite"], is_flag=True, help="replace --out even if it is not a model for the same task")
_BACKGROUND = Option(
    ["--background"], metavar="LABEL", help="the class of a long signal in which nothing happens, such as normal"
)
_DATA_OPTIONS = [
    Option(["--label-column"], help="a table's column of labels (default: found by its name or place)"),
    Option(["--group-column"], help="a table's column that names the recording or person of each row"),
    Option(["--file-column"], help="a label table's column of file names or ids (default: the one that names files)"),
    Option(["--name-pattern"], help="where the files' names hold their labels or groups: '{label}_{group}_*.wav'"),
    Option(["--column"], help="the columns or channels of signal files to use"),
    Option(["--sample-rate"], type=HERTZ, help="the rate of signals that do not state theirs"),
    _MULTI_LABEL,
]

TRAINING_COMMANDS = [
    command(
        "train",
        "cnnserve_training.commands.train:train",
        "Train a network and export it with its card.\n\n"
        "RECIPE is a built-in name, a TOML file, or auto to choose from the data.",
        Argument(["recipe"]),
        Option(
            ["--data"], type=PATH, help="a folder, a table or an NPZ file (default: download the recipe's data set)"
        ),
        Option(["--out"], type=PATH, help="the ONNX file to write (default: RECIPE.onnx)"),
        _OVERWRITE,
        _BACKGROUND,
        Option(
            ["--from", "start_from"], metavar="MODEL", help="with auto: go on from this model, with new data or classes"
        ),
        Option(["--epochs"], type=COUNT),
        Option(["--seed"], type=INDEX, default=0),
        Option(["--pretrained"], metavar="auto|timm/NAME", help="start from a backbone: one chosen by trial, or this"),
        Option(["--size"], type=_sizes, metavar="SIZE", help="of the network's pictures: SIDE or HEIGHTxWIDTH"),
        Option(["--framing"], type=_FRAMINGS, help="how pictures are brought to that size"),
        Option(
            ["--window"], metavar="LENGTH", help="of a signal that the network sees: samples, or like 1.5s or 200ms"
        ),
        Option(["--hop"], metavar="LENGTH", help="from one window to the next, likewise"),
        Option(["--learning-rate"], type=FiniteRange(min=0, min_open=True)),
        Option(["--batch-size"], type=click.IntRange(min=2)),
        Option(
            ["--device"], type=click.Choice(get_args(Device)), default="auto", help="auto takes a GPU if there is one"
        ),
        Option(["--report"], type=PATH, help="the HTML report to write (default: beside the model)"),
        *_DATA_OPTIONS,
    ),
    command(
        "evaluate",
        "cnnserve_training.commands.evaluate:evaluate",
        f"Measure a model on labelled data.\n\n{MODEL_HELP}",
        Argument(["model"]),
        Option(["--data"], type=PATH, required=True, help="its test part is used, if it has one"),
        Option(["--foreign"], type=PATH, metavar="DIR", help="inputs that the model should call unfamiliar"),
        _JSON,
        Option(["--predictions"], type=PATH, metavar="FILE", help="a CSV file to write, with a row for each input"),
        Option(
            ["--report"], type=PATH, help="the HTML report to write (default: MODEL-evaluation.html; none with --json)"
        ),
        PRECISION,
        *_DATA_OPTIONS,
    ),
    command(
        "check",
        "cnnserve_training.commands.check:check",
        "Find copies, leaks between parts and doubtful labels in a data set.",
        Option(["--data"], type=PATH, required=True),
        Option(["--model"], help="also list the labels that this model finds least likely"),
        _JSON,
        *_DATA_OPTIONS,
    ),
    command(
        "calibrate",
        "cnnserve_training.commands.calibrate:calibrate",
        f"Write a copy of a model that is calibrated on labelled data, or that meets goals.\n\n{MODEL_HELP}",
        Argument(["model"]),
        Option(
            ["--data"],
            type=PATH,
            required=True,
            help="inputs that it did not learn from: the val part, if there is one",
        ),
        Option(["--out"], type=PATH, required=True),
        _OVERWRITE,
        Option(
            ["--recall"], type=_goal, multiple=True, metavar="LABEL=SHARE", help="find at least this share of a class"
        ),
        Option(
            ["--precision"], type=_goal, multiple=True, metavar="LABEL=SHARE", help="be right this often when naming it"
        ),
        *_DATA_OPTIONS,
    ),
    command(
        "compare",
        "cnnserve_training.commands.compare:compare",
        "Compare two models on labelled data. The exit status is 3 if NEW does not pass.",
        Argument(["old"]),
        Argument(["new"]),
        Option(["--data"], type=PATH, required=True, help="its test part is used, if it has one"),
        Option(["--require"], type=click.Choice(["not-worse", "better"]), default="not-worse", show_default=True),
        Option(["--tolerance"], type=FiniteRange(0, 1), default=0, help="the accuracy that may be lost, like 0.01"),
        Option(
            ["--class-tolerance"], type=FiniteRange(0, 1), default=0.05, help="likewise of each class's recall (0.05)"
        ),
        _JSON,
        *_DATA_OPTIONS,
    ),
    command(
        "import",
        "cnnserve_training.commands.import_model:import_model",
        "Give a card to a model from elsewhere.\n\n"
        "SOURCE is an ONNX classifier, or the folder or Hugging Face name of a timm or transformers image classifier.",
        Argument(["source"]),
        Option(["--out"], type=PATH, required=True),
        _OVERWRITE,
        Option(["--labels"], type=PATH, help="a text file with one label a line, or a JSON list or mapping"),
        _BACKGROUND,
        _MULTI_LABEL,
        Option(["--calibrate"], type=PATH, metavar="DIR", help="typical inputs, from which to make an int8 file"),
        Option(
            ["--mean"],
            type=_numbers,
            metavar="NUMBERS",
            help="for each channel, of pixels scaled to 0..1 or of samples, like 0.485,0.456,0.406",
        ),
        Option(
            ["--std"],
            type=_numbers,
            metavar="NUMBERS",
            help="likewise. For a model that takes pixels of 0..255: --mean 0 --std 1/255",
        ),
        Option(["--framing"], type=_FRAMINGS, help="how images were brought to size in training"),
        Option(["--crop-share"], type=FiniteRange(min=0.01), help="0.875 for 'resize to 256, crop to 224'"),
        Option(["--interpolation"], type=click.Choice(["bilinear", "bicubic", "lanczos"]), help="default: bilinear"),
        Option(
            ["--size"], type=_sizes, metavar="SIZE", help="HEIGHTxWIDTH, or a length, where the graph leaves it free"
        ),
        Option(["--channels"], type=COUNT, help="where the graph runs on any number"),
        Option(
            ["--bgr"], is_flag=True, default=None, help="the model takes blue first; --mean and --std are in its order"
        ),
        Option(["--channels-last/--no-channels-last"], default=None, help="where the input's shape does not tell"),
        Option(["--sample-rate"], type=HERTZ, help="of the signals that the model takes"),
    ),
]
