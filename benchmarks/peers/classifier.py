"""What a user of another server writes: Pillow, and ONNX Runtime on one thread. Shared by all the peers."""

import io
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image

WORKLOAD = os.environ["PEER_WORKLOAD"]
PORT = int(os.environ["PEER_PORT"])
BATCH = int(os.environ["PEER_BATCH"])  # 1 turns batching off
WAIT_MS = 1 if WORKLOAD in ("digit", "signal") else 10
_MEAN, _STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


class Classifier:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)

    def __call__(self, rows: list[np.ndarray]) -> list[dict[str, float]]:
        logits = self._session.run(None, {"input": np.stack(rows)})[0]
        sureness = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
        pairs = zip(logits.argmax(axis=1).tolist(), sureness.tolist(), strict=True)
        return [{"index": index, "probability": probability} for index, probability in pairs]


def from_samples(samples: object) -> np.ndarray:
    return ((np.asarray(samples, np.float32) - 5.25) / 6.3)[np.newaxis]


def from_file(content: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(content))
    if WORKLOAD == "digit":
        return ((np.asarray(image.convert("L"), np.float32) / 255 - 0.1307) / 0.3081)[np.newaxis]
    width, height = (235 * side // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = (
        image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
    )
    return ((np.asarray(image, np.float32) / 255 - _MEAN) / _STD).transpose(2, 0, 1)
