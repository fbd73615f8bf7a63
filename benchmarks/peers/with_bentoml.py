import base64
import os
import sys

import bentoml
from classifier import BATCH, PORT, Classifier, from_file, from_samples

_BATCHING = {"batchable": True, "max_batch_size": BATCH} if BATCH > 1 else {}


@bentoml.service(workers=1, metrics={"enabled": False}, logging={"access": {"enabled": False}}, traffic={"timeout": 60})
class Service:
    def __init__(self) -> None:
        self._classify = Classifier()

    @bentoml.api(**_BATCHING)
    def images(self, images: list[str]) -> list[dict]:
        return self._classify([from_file(base64.b64decode(each)) for each in images])

    @bentoml.api(**_BATCHING)
    def signals(self, signals: list[list[float]]) -> list[dict]:
        return self._classify([from_samples(each) for each in signals])


if __name__ == "__main__":
    serve = ["serve", "with_bentoml:Service", "--host", "127.0.0.1", "--port", str(PORT), "--quiet"]
    os.execv(sys.executable, [sys.executable, "-m", "bentoml", *serve])
