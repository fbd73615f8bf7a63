"""A model's metadata, configuration and statistics, in the protocol's forms."""

from typing import Any

from cnnserve.serving import series
from cnnserve.serving.ledger import Key
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.signature import DATATYPE_OF, Port, Shape
from cnnserve.serving.triton_config import TritonConfig

Json = dict[str, Any]

_PLATFORM = "onnxruntime_onnx"
_STAGES = {"compute_input": "decode", "queue": "queue", "compute_infer": "inference"}


def metadata(model: ServedModel, versions: list[str]) -> Json:
    def described(port: Port) -> Json:
        return {"name": port.tensor.name, "datatype": DATATYPE_OF[port.tensor.dtype], "shape": port.shape}

    inputs, outputs = [described(model.signature.input)], list(map(described, model.signature.outputs.values()))
    return {"name": model.name, "versions": versions, "platform": _PLATFORM, "inputs": inputs, "outputs": outputs}


def configuration(model: ServedModel) -> Json:
    signature, most_items = model.signature, model.limits.max_items

    def configured(port: Port) -> Json:
        dims = port.shape[1:] if signature.is_batched else port.shape
        entry: Json = {"name": port.tensor.name, "data_type": f"TYPE_{DATATYPE_OF[port.tensor.dtype]}", "dims": dims}
        if port.declared.reshape is not None:
            entry["reshape"] = {"shape": port.declared.reshape}
        if port is signature.input:
            entry["format"] = port.declared.picture_format or _picture_format(dims)
        else:
            entry["label_filename"] = port.declared.label_filename
        return entry

    return {
        "name": model.name,
        "platform": _PLATFORM,
        "backend": "onnxruntime",
        "version_policy": _version_policy(model.triton),
        "default_model_filename": model.triton.model_filename,
        "max_batch_size": min(signature.max_batch_size or most_items, most_items) if signature.is_batched else 0,
        "input": [configured(signature.input)],
        "output": list(map(configured, signature.outputs.values())),
    }


def statistics(model: ServedModel, totals: dict[Key, list[float]]) -> Json:
    *batches_by_size, total_rows = totals.get((series.BATCH_SIZE.name, model.name, model.version), [0])
    rows, times = int(total_rows), {}
    for key, stage in _STAGES.items():
        [seconds] = totals.get((series.STAGE.name, model.name, model.version, stage), [0])
        times[key] = {"count": rows, "ns": int(1e9 * seconds)}
    times["compute_output"] = {"count": rows, "ns": 0}
    times["success"] = {"count": rows, "ns": sum(each["ns"] for each in times.values())}
    times |= {key: {"count": 0, "ns": 0} for key in ("cache_hit", "cache_miss")}  # there is no cache
    return {
        "name": model.name,
        "version": model.version,
        "inference_count": rows,
        "execution_count": int(sum(batches_by_size)),
        "inference_stats": times,
    }


def _version_policy(config: TritonConfig) -> Json:
    if config.specific_versions is not None:
        return {"specific": {"versions": sorted(config.specific_versions)}}
    return {"latest": {"num_versions": config.latest_versions}} if config.latest_versions else {"all": {}}


def _picture_format(dims: Shape) -> str:
    if len(dims) != 3:
        return "FORMAT_NONE"
    return "FORMAT_NHWC" if dims[-1] in (1, 3) and dims[0] not in (1, 3) else "FORMAT_NCHW"
