"""Where a network runs."""

import contextlib
import io
import logging
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from cnnserve.engine.runtime import ort
from cnnserve.engine.session import CUDA_PROVIDER, Session
from cnnserve.errors import BadModelError, UsageError, first_line
from cnnserve.logs import log
from cnnserve.settings import BUNDLED_MODELS, Device, Precision


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"  # or cuda
    precision: str = "auto"  # or float32
    threads: int = 1

    @staticmethod
    def chosen(device: str, precision: str, threads: int) -> Placement:
        """From what a user asked for."""
        for name, value, allowed in (
            ("device", device, get_args(Device)),
            ("precision", precision, get_args(Precision)),
        ):
            if value not in allowed:
                raise UsageError(f"{name} {value!r} is not one of {', '.join(allowed)}")
        if threads < 1:
            raise UsageError(f"threads must be at least 1, not {threads}")
        return Placement(choose_device(device), precision, threads)


def choose_device(wanted: str) -> Literal["cpu", "cuda"]:
    if wanted == "cpu":
        return "cpu"
    if (obstacle := _cuda_obstacle()) is None:
        return "cuda"
    if wanted == "cuda":
        raise UsageError(f"CUDA was asked for, but {obstacle}")
    expected = CUDA_PROVIDER not in ort.get_available_providers()
    log(f"using the CPU: {obstacle}", logging.INFO if expected else logging.WARNING)
    return "cpu"


def _cuda_obstacle() -> str | None:
    if CUDA_PROVIDER not in ort.get_available_providers():
        return "this ONNX Runtime has no CUDA provider (onnxruntime-gpu has)"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        ort.preload_dlls()
    try:
        session = Session((BUNDLED_MODELS / "amplitude.onnx").read_bytes(), "cuda")  # the smallest graph to hand
    except BadModelError as error:
        complaints = printed.getvalue().strip().splitlines()
        return f"its provider did not start: {complaints[0] if complaints else error}"
    try:
        session.run(np.zeros([abs(size) for size in session.input.shape], np.float32))
    except Exception as error:  # a session starts even on a GPU that is too old for its kernels
        return f"it cannot run on this GPU: {first_line(error)}"
    return None
