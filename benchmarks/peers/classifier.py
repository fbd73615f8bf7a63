"""What a user of another server writes: Pillow, and ONNX Runtime or OpenVINO on one thread. Shared by all the peers."""

import io
import os
from collections.abc import Callable

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from PIL import Image

WORKLOAD = os.environ["PEER_WORKLOAD"]
PORT = int(os.environ["PEER_PORT"])
BATCH = int(os.environ["PEER_BATCH"])  # 1 turns batching off
WAIT_MS = 1 if WORKLOAD in ("digit", "signal") else 10
_MEAN, _STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


def _on_onnx_runtime(model: str) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return lambda batch: session.run(None, {"input": batch})[0]


def _on_openvino(model: str) -> Callable[[np.ndarray], np.ndarray]:
    """In its default precision, which is bfloat16 where the CPU has that."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    if BATCH == 1:  # a fixed shape is quicker
        graph.reshape([1, *list(graph.input().partial_shape)[1:]])
    request = core.compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()
    return lambda batch: request.infer(batch, share_inputs=True)[0]


class Classifier:
    def __init__(self) -> None:
        load = _on_openvino if os.environ.get("PEER_ENGINE") == "OpenVINO" else _on_onnx_runtime
        self._run = load(os.environ["PEER_MODEL"])

    def __call__(self, rows: list[np.ndarray]) -> list[dict[str, float]]:
        logits = self._run(np.stack(rows))
        sureness = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
        pairs = zip(logits.argmax(axis=1).tolist(), sureness.tolist(), strict=True)
        return [{"index": index, "probability": probability} for index, probability in pairs]


def from_samples(samples: object) -> np.ndarray:
    return ((np.asarray(samples, np.float32) - 5.25) / 6.3)[np.newaxis]


def from_file(content: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(content))
    if WORKLOAD == "digit":
        return ((np.asarray(image.convert("L"), np.float32) / 255 - 0.1307) / 0.3081)[np.newaxis]
    image = image.convert("RGB")
    framed = image.resize((224, 224), Image.Resampling.BICUBIC) if WORKLOAD == "insects" else _centre(image)
    return ((np.asarray(framed, np.float32) / 255 - _MEAN) / _STD).transpose(2, 0, 1)


def _centre(image: Image.Image) -> Image.Image:
    width, height = (235 * side // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    return image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
