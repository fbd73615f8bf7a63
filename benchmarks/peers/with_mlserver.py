import asyncio
import base64

import numpy as np
import uvloop
from classifier import BATCH, PORT, WAIT_MS, WORKLOAD, Classifier, from_file, from_samples
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Model(MLModel):
    async def load(self) -> bool:
        self._classify = Classifier()
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        tensor = payload.inputs[0]
        if WORKLOAD == "signal":
            rows = [from_samples(each) for each in NumpyCodec.decode_input(tensor)]
        else:
            rows = [from_file(base64.b64decode(each)) for each in tensor.data]
        indices = np.array([[answer["index"]] for answer in self._classify(rows)])
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("index", indices)])


async def main() -> None:
    # With no parallel workers the model runs in the server's own process, which is quickest on one core.
    settings = Settings(
        host="127.0.0.1", http_port=PORT, grpc_port=0, metrics_endpoint=None, parallel_workers=0, debug=False
    )
    batching = {"max_batch_size": BATCH, "max_batch_time": WAIT_MS / 1000} if BATCH > 1 else {}
    await MLServer(settings).start([ModelSettings(name="model", implementation=Model, **batching)])


if __name__ == "__main__":
    uvloop.install()
    asyncio.run(main())
