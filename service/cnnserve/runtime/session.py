"""ONNX Runtime sessions on the device that was asked for, or an error."""

import contextlib
import io
import logging
from dataclasses import dataclass
from pathlib import Path

import onnxruntime as ort

from cnnserve.errors import BadModelError, UsageError, first_line
from cnnserve.logs import log

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
# TF32 would loosen agreement with the exporter. The default, exhaustive search takes long for each new shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
# The smallest model that makes a provider start: y = Relu(x) on one float.
_PROBE = bytes.fromhex(
    "08083a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020801620f0a0179120a0a08080112040a0208014202100d"
)
ort.set_default_logger_severity(4)  # its failures reach us as exceptions


@dataclass(frozen=True)
class Placement:
    device: str = "cpu"
    precision: str = "auto"
    threads: int = 1


def choose_device(wanted: str) -> str:
    if wanted == "cpu":
        return "cpu"
    if (obstacle := _cuda_obstacle()) is None:
        return "cuda"
    if wanted == "cuda":
        raise UsageError(f"CUDA was asked for, but {obstacle}")
    log(f"using the CPU: {obstacle}", logging.WARNING if _CUDA in ort.get_available_providers() else logging.INFO)
    return "cpu"


def _cuda_obstacle() -> str | None:
    if _CUDA not in ort.get_available_providers():
        return "this ONNX Runtime has no CUDA provider (onnxruntime-gpu has)"
    with contextlib.redirect_stdout(io.StringIO()) as complaints:
        ort.preload_dlls()
    try:
        open_session(_PROBE, Placement("cuda"))
    except BadModelError as error:
        return f"its provider did not start: {complaints.getvalue().strip().partition(chr(10))[0] or error}"
    return None


def open_session(source: Path | bytes, placement: Placement, to_run: bool = True) -> ort.InferenceSession:
    """Given a path, ONNX Runtime refuses external weights that lie outside the model's folder."""
    options = ort.SessionOptions()
    if not to_run:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    options.intra_op_num_threads = placement.threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [(_CUDA, _CUDA_OPTIONS), _CPU] if placement.device == "cuda" else [_CPU]
    try:
        session = ort.InferenceSession(source, options, providers, enable_fallback=False)
    except Exception as error:  # its exceptions share no narrower base
        raise BadModelError(f"ONNX Runtime cannot load it: {first_line(error)}") from error
    if placement.device == "cuda" and _CUDA not in session.get_providers():
        raise BadModelError("ONNX Runtime fell back to the CPU: check the NVIDIA driver, CUDA and cuDNN")
    return session
