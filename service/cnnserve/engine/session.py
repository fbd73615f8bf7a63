"""An ONNX Runtime session on the device that was asked for, or an error."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.engine.runtime import ort
from cnnserve.errors import BadModelError, first_line

Tensors = list[NDArray[Any]]

CUDA_PROVIDER, _CPU_PROVIDER = "CUDAExecutionProvider", "CPUExecutionProvider"
# TF32 would loosen agreement with the exporter. The default, exhaustive search takes long for each new shape.
_CUDA_OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}
_FATAL_ONLY = 4  # its other failures reach us as exceptions
_NUMPY_NAMES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True)
class TensorInfo:
    name: str
    onnx_type: str
    shape: tuple[int, ...]  # -1 where a size is free

    @property
    def dtype(self) -> np.dtype[Any]:
        element = self.onnx_type.removeprefix("tensor(").removesuffix(")")
        try:
            return np.dtype(_NUMPY_NAMES.get(element, element))
        except TypeError as error:
            raise BadModelError(
                f"its tensor {self.name!r} has the type {self.onnx_type}, which is not served"
            ) from error


class Session:
    """A graph of one input. Any number of threads may run it at once."""

    def __init__(self, graph: bytes, device: str = "cpu", threads: int = 1) -> None:
        options = ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Given bytes, it would look for external weights in the working directory.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        providers = [(CUDA_PROVIDER, _CUDA_OPTIONS), _CPU_PROVIDER] if device == "cuda" else [_CPU_PROVIDER]
        try:
            self._session = ort.InferenceSession(graph, options, providers, enable_fallback=False)
        except Exception as error:  # its exceptions share no narrower base
            raise BadModelError(f"ONNX Runtime cannot load it: {first_line(error)}") from error
        if device == "cuda" and CUDA_PROVIDER not in self._session.get_providers():
            raise BadModelError("ONNX Runtime fell back to the CPU: check the NVIDIA driver, CUDA and cuDNN")
        inputs = [_described(each) for each in self._session.get_inputs()]
        if len(inputs) != 1 or not inputs[0].shape:
            raise BadModelError(f"a classifier has one input tensor, but it has {len(inputs)} inputs")
        self.input = inputs[0]
        self.outputs = [_described(each) for each in self._session.get_outputs()]

    def run(self, batch: NDArray[Any], outputs: Sequence[str] | None = None) -> Tensors:
        """The named outputs, or all of them."""
        tensors: Tensors = self._session.run(outputs, {self.input.name: batch})
        return tensors


def _described(tensor: Any) -> TensorInfo:
    return TensorInfo(tensor.name, tensor.type, tuple(size if isinstance(size, int) else -1 for size in tensor.shape))
