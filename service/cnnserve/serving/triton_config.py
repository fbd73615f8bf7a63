"""Triton's config.pbtxt. Field names and numbers are those of its model_config.proto."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from cnnserve.engine.network import Network
from cnnserve.errors import BadModelError, first_line
from cnnserve.protobuf import Fields, message_class
from cnnserve.serving.signature import Declared, Signature, fit_signature

_NUMBERS = ("UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64")
_TYPES = [f"TYPE_{name}" for name in ("INVALID", "BOOL", *_NUMBERS, "STRING", "BF16")]
_FORMATS = ["FORMAT_NONE", "FORMAT_NHWC", "FORMAT_NCHW"]
_TENSOR: Fields = {"name": (1, "string"), "data_type": (2, "DataType"), "reshape": (5, "Reshape")}
# The parser skips unknown fields, except a list of messages with no colon before it. So those that can be such a
# list are declared, with the messages that hold them, though nothing in them is read.
_NESTED_MESSAGES = """
    agents control control_input cpu_execution_accelerator cuda execution_accelerators gpu_execution_accelerator
    graph_lower_bound graph_spec initial_state input input_map inputs metric_control output_map parameters
    priority_queue_policy rate_limiter resources secondary_devices state step
""".split()  # noqa: SIM905
_Config = message_class(
    "Config",
    {
        "Config": {
            "platform": (2, "string"),
            "version_policy": (3, "VersionPolicy"),
            "max_batch_size": (4, "int64"),
            "input": (5, ["Input"]),
            "output": (6, ["Output"]),
            "instance_group": (7, ["Unread"]),
            "default_model_filename": (8, "string"),
            "cc_model_filenames": (9, ["Unread"]),
            "metric_tags": (10, ["Unread"]),
            "dynamic_batching": (11, "Unread"),
            "optimization": (12, "Unread"),
            "sequence_batching": (13, "Unread"),
            "parameters": (14, ["Unread"]),
            "ensemble_scheduling": (15, "Unread"),
            "model_warmup": (16, ["Unread"]),
            "backend": (17, "string"),
            "model_operations": (18, "Unread"),
            "model_transaction_policy": (19, "Transactions"),
            "batch_input": (20, ["Unread"]),
            "batch_output": (21, ["Unread"]),
            "model_repository_agents": (23, "Unread"),
            "model_metrics": (26, "Unread"),
        },
        "Input": _TENSOR | {"format": (3, "Format"), "dims": (4, ["int64"]), "allow_ragged_batch": (7, "bool")},
        "Output": _TENSOR | {"dims": (3, ["int64"]), "label_filename": (4, "string")},
        "Reshape": {"shape": (1, ["int64"])},
        "VersionPolicy": {"latest": (1, "Latest"), "all": (2, "Unread"), "specific": (3, "Specific")},
        "Latest": {"num_versions": (1, "int64")},
        "Specific": {"versions": (1, ["int64"])},
        "Transactions": {"decoupled": (1, "bool")},
        "Unread": {name: (number, ["Unread"]) for number, name in enumerate(_NESTED_MESSAGES, 1)},
    },
    {"DataType": _TYPES, "Format": _FORMATS},
)
# Each of these changes what runs or what it is given, so a model cannot be served without it.
_UNSUPPORTED = (
    "sequence_batching",
    "ensemble_scheduling",
    "batch_input",
    "batch_output",
    "model_operations",
    "model_repository_agents",
)


@dataclass(frozen=True)
class TritonConfig:
    """The parts of a config.pbtxt that change what a model's callers send or get."""

    model_filename: str = "model.onnx"
    files: tuple[Path, ...] = ()  # that it was read from
    max_batch_size: int = 0
    input: Declared | None = None
    outputs: tuple[Declared, ...] = ()
    latest_versions: int | None = None
    specific_versions: frozenset[int] | None = None

    def served_versions(self, numbers: list[str]) -> list[str]:
        chosen = self.specific_versions
        if chosen is None:
            chosen = frozenset(sorted(map(int, numbers), reverse=True)[: self.latest_versions])
        return [number for number in numbers if int(number) in chosen]

    def signature(self, network: Network) -> Signature:
        return fit_signature(network, self.max_batch_size, self.input, self.outputs)


def read_triton_config(folder: Path) -> TritonConfig:
    """`folder` is the model's own, which holds its versions."""
    path = folder / "config.pbtxt"
    try:
        if not path.is_file():
            return TritonConfig()
        config = text_format.Parse(path.read_text(encoding="utf-8-sig"), _Config(), allow_unknown_field=True)
        _refuse_unsupported(config)
        label_files = [_in_folder(each.label_filename) for each in config.output if each.label_filename]
        labels = {name: _lines_of(folder / name) for name in label_files}
    except (OSError, ValueError, RecursionError, text_format.Error) as error:
        raise BadModelError(f"its config.pbtxt or labels cannot be read: {first_line(error)}") from error
    policy = config.version_policy
    return TritonConfig(
        model_filename=_in_folder(config.default_model_filename or TritonConfig.model_filename),
        files=(path, *(folder / name for name in labels)),
        max_batch_size=config.max_batch_size,
        input=_declared_input(config.input[0]) if config.input else None,
        outputs=tuple(_declared_output(each, labels) for each in config.output),
        latest_versions=policy.latest.num_versions if policy.HasField("latest") else None,
        specific_versions=frozenset(policy.specific.versions) if policy.HasField("specific") else None,
    )


def _refuse_unsupported(config: Any) -> None:
    settings = [field.name for field, _ in config.ListFields() if field.name in _UNSUPPORTED]
    if config.platform not in ("", "onnxruntime_onnx"):
        settings.append(f"the platform {config.platform!r}")
    if config.backend not in ("", "onnxruntime"):
        settings.append(f"the backend {config.backend!r}")
    if config.model_transaction_policy.decoupled:
        settings.append("decoupled")
    if len(config.input) > 1:
        settings.append("several inputs")
    if any(each.allow_ragged_batch for each in config.input):
        settings.append("allow_ragged_batch")
    if settings:
        raise BadModelError(f"its config.pbtxt asks for what is not supported: {', '.join(settings)}")
    policy = config.version_policy
    if config.max_batch_size < 0:
        raise BadModelError("max_batch_size in its config.pbtxt must not be negative")
    if len(policy.ListFields()) > 1 or (policy.HasField("latest") and policy.latest.num_versions < 1):
        raise BadModelError("version_policy in its config.pbtxt must be one of all, specific, or latest with 1 or more")


def _in_folder(name: str) -> str:
    if Path(name).name != name or name == ".." or "\0" in name:
        raise BadModelError(f"its config.pbtxt names {name[:100]!r}, which is not a file in the model's own folder")
    return name


def _lines_of(path: Path) -> tuple[str, ...]:
    with path.open(encoding="utf-8-sig") as file:
        return tuple(line.removesuffix("\n") for line in file)


def _declared(tensor: Any) -> Declared:
    datatype = _TYPES[tensor.data_type].removeprefix("TYPE_") if tensor.data_type else None
    reshape = tuple(tensor.reshape.shape) if tensor.HasField("reshape") else None
    return Declared(tensor.name, datatype, tuple(tensor.dims), reshape)


def _declared_input(tensor: Any) -> Declared:
    return replace(_declared(tensor), picture_format=_FORMATS[tensor.format] if tensor.HasField("format") else "")


def _declared_output(tensor: Any, labels: dict[str, tuple[str, ...]]) -> Declared:
    filename = tensor.label_filename
    return replace(_declared(tensor), labels=labels.get(filename, ()), label_filename=filename)
