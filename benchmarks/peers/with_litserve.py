import base64
from typing import Any

import litserve
import numpy as np
from classifier import BATCH, PORT, WAIT_MS, WORKLOAD, Classifier, from_file, from_samples


class Api(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self._classify = Classifier()

    def decode_request(self, request: dict) -> np.ndarray:
        return (
            from_samples(request["signal"]) if WORKLOAD == "signal" else from_file(base64.b64decode(request["image"]))
        )

    def batch(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return inputs

    def predict(self, rows: Any) -> Any:
        return self._classify(rows) if BATCH > 1 else self._classify([rows])[0]


if __name__ == "__main__":
    api = Api(max_batch_size=BATCH, batch_timeout=WAIT_MS / 1000 if BATCH > 1 else 0)
    server = litserve.LitServer(api, accelerator="cpu", timeout=False)
    server.run(host="127.0.0.1", port=PORT, log_level="warning", generate_client_file=False)
