"""A model's metadata, configuration and statistics, in the protocol's forms."""

from typing import Any

from cnnserve.engine.session import TensorInfo
from cnnserve.http.v2.datatypes import DATATYPE_OF
from cnnserve.serving import series
from cnnserve.serving.ledger import Key
from cnnserve.serving.served_model import ServedModel

Json = dict[str, Any]

_PLATFORM = "onnxruntime_onnx"
_STAGES = {"compute_input": "decode", "queue": "queue", "compute_infer": "inference"}


def metadata(model: ServedModel, versions: list[str]) -> Json:
    inputs, outputs = _tensors(model)
    return {"name": model.name, "versions": versions, "platform": _PLATFORM, "inputs": inputs, "outputs": outputs}


def configuration(model: ServedModel) -> Json:
    is_batched = not model.triton.hides_batch and model.network.input.shape[0] == -1

    def configured(tensor: Json) -> Json:
        dims = tensor["shape"][1:] if is_batched else tensor["shape"]
        return {"name": tensor["name"], "data_type": f"TYPE_{tensor['datatype']}", "dims": dims}

    [source], outputs = (list(map(configured, side)) for side in _tensors(model))
    return {
        "name": model.name,
        "platform": _PLATFORM,
        "max_batch_size": model.limits.max_items if is_batched else 0,
        "input": [source | {"format": _picture_format(source["dims"])}],
        "output": outputs,
    }


def statistics(model: ServedModel, totals: dict[Key, list[float]]) -> Json:
    *batches_by_size, total_rows = totals.get((series.BATCH_SIZE.name, model.name, model.version), [0])
    rows, times = int(total_rows), {}
    for key, stage in _STAGES.items():
        [seconds] = totals.get((series.STAGE.name, model.name, model.version, stage), [0])
        times[key] = {"count": rows, "ns": int(1e9 * seconds)}
    times["success"] = {"count": rows, "ns": sum(each["ns"] for each in times.values())}
    return {
        "name": model.name,
        "version": model.version,
        "inference_count": rows,
        "execution_count": int(sum(batches_by_size)),
        "inference_stats": times,
    }


def _tensors(model: ServedModel) -> tuple[list[Json], list[Json]]:
    def described(tensor: TensorInfo, shape_without_batch: list[int]) -> Json:
        shape = shape_without_batch if model.triton.hides_batch else list(tensor.shape)
        return {"name": tensor.name, "datatype": DATATYPE_OF[tensor.dtype], "shape": shape}

    source, outputs = model.network.input, model.network.outputs
    return [described(source, list(source.shape[1:]))], [
        described(each, [max(each.shape, default=1)]) for each in outputs
    ]


def _picture_format(dims: list[int]) -> str:
    if len(dims) != 3:
        return "FORMAT_NONE"
    return "FORMAT_NHWC" if dims[-1] in (1, 3) and dims[0] not in (1, 3) else "FORMAT_NCHW"
