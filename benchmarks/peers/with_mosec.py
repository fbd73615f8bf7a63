import json
import sys
from typing import Any

import numpy as np
from classifier import BATCH, PORT, WAIT_MS, WORKLOAD, Classifier, from_file, from_samples
from mosec import Server, Worker


class Inference(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._classify = Classifier()

    def deserialize(self, data: bytes) -> np.ndarray:
        return from_samples(json.loads(data)["signal"]) if WORKLOAD == "signal" else from_file(data)

    def forward(self, data: Any) -> Any:
        return self._classify(data) if BATCH > 1 else self._classify([data])[0]


if __name__ == "__main__":
    sys.argv += ["--address", "127.0.0.1", "--port", str(PORT), "--timeout", "30000", "--log-level", "warning"]
    server = Server()
    server.append_worker(Inference, max_batch_size=BATCH, max_wait_time=WAIT_MS)
    server.run()
