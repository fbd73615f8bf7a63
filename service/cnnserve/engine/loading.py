"""Finding a model's files, and choosing between its float32 file and the int8 one beside it."""

import logging
from pathlib import Path

from cnnserve.card import Card
from cnnserve.engine.devices import Placement
from cnnserve.engine.network import Network
from cnnserve.engine.onnx_file import OnnxFile, read_onnx
from cnnserve.errors import BadModelError, UsageError
from cnnserve.logs import log
from cnnserve.settings import BUNDLED_MODELS

_SHARED_WITH_INT8 = {"labels", "input", "calibration"}


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED_MODELS.glob("*.onnx") if not path.stem.endswith(".int8"))


def find_model(name: str) -> Path:
    """A file, or a bundled model's name."""
    if Path(name).is_file():
        return Path(name)
    if name in bundled_names():
        return BUNDLED_MODELS / f"{name}.onnx"
    raise UsageError(f"no model {name!r}: give an ONNX file, or one of {', '.join(bundled_names())}")


def int8_path(path: Path) -> Path:
    return path.with_suffix(".int8.onnx")


def load_network(path: Path, placement: Placement) -> Network:
    """From the int8 file beside `path` if it may be used and holds up on this machine, else from `path` itself."""
    file = read_onnx(path)
    if file.card and placement.device == "cpu" and placement.precision == "auto" and int8_path(path).exists():
        try:
            return Network(_read_int8(int8_path(path), file.card), placement, file)
        except BadModelError as error:
            log(f"using float32, not {int8_path(path).name}: {error}", logging.WARNING)
    return Network(file, placement)


def _read_int8(path: Path, float32_card: Card) -> OnnxFile:
    file = read_onnx(path)
    if not file.card or file.card.quantised_from != float32_card.weights_id:
        raise BadModelError("it was not made from the float32 file beside it")
    if file.card.model_dump(include=_SHARED_WITH_INT8) != float32_card.model_dump(include=_SHARED_WITH_INT8):
        raise BadModelError("its card differs from that of the float32 file beside it")
    return file
