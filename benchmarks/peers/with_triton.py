import numpy as np
from classifier import BATCH, PORT, WAIT_MS, WORKLOAD, Classifier, from_file, from_samples
from pytriton.decorators import batch
from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

classify = Classifier()


@batch
def infer(data: np.ndarray) -> dict[str, np.ndarray]:
    rows = [from_samples(each) if WORKLOAD == "signal" else from_file(each[0]) for each in data]
    return {"index": np.array([[answer["index"]] for answer in classify(rows)], np.int32)}


if __name__ == "__main__":
    source = (
        Tensor(name="data", dtype=np.float32, shape=(2048,))
        if WORKLOAD == "signal"
        else Tensor(name="data", dtype=object, shape=(1,))
    )
    batcher = DynamicBatcher(max_queue_delay_microseconds=1000 * WAIT_MS if BATCH > 1 else 0)
    config = TritonConfig(http_address="127.0.0.1", http_port=PORT, allow_grpc=False, allow_metrics=False)
    with Triton(config=config) as triton:
        answer = Tensor(name="index", dtype=np.int32, shape=(1,))
        triton.bind("model", infer, [source], [answer], config=ModelConfig(max_batch_size=BATCH, batcher=batcher))
        triton.serve()
