"""An ONNX file, held in memory, so that nothing that happens to it on disk can reach a running model."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError, EncodeError, Message

from cnnserve.card import METADATA_KEY, Card, parse_card
from cnnserve.errors import BadModelError
from cnnserve.protobuf import message_class

# The numbers are those of onnx.proto. The onnx package itself would add a quarter to the size of a serving install.
_Model = message_class(
    "Model",
    {
        "Model": {"graph": (7, "Graph"), "metadata_props": (14, ["Entry"]), "functions": (25, ["Function"])},
        "Function": {"node": (7, ["Node"])},
        "Graph": {
            "node": (1, ["Node"]),
            "initializer": (5, ["Tensor"]),
            "output": (12, ["Value"]),
            "value_info": (13, ["Value"]),
        },
        "Node": {
            "input": (1, ["string"]),
            "output": (2, ["string"]),
            "op_type": (4, "string"),
            "attribute": (5, ["Attribute"]),
        },
        "Attribute": {"t": (5, "Tensor"), "g": (6, "Graph"), "tensors": (10, ["Tensor"]), "graphs": (11, ["Graph"])},
        "Tensor": {
            "dims": (1, ["int64"]),
            "data_type": (2, "int64"),
            "name": (8, "string"),
            "raw_data": (9, "bytes"),
            "external_data": (13, ["Entry"]),
            "data_location": (14, "int64"),
        },
        "Value": {"name": (1, "string")},
        "Entry": {"key": (1, "string"), "value": (2, "string")},
    },
)
_EXTERNAL = 1


@dataclass(frozen=True)
class OnnxFile:
    content: bytes  # with any external weights taken in
    card: Card | None

    def parsed(self) -> Any:
        """A copy to edit, with the fields above."""
        return _Model.FromString(self.content)

    def with_outputs(self, names: list[str]) -> bytes:
        model = self.parsed()
        for name in names:
            model.graph.output.add(name=name)
        return bytes(model.SerializeToString())


def read_onnx(path: Path) -> OnnxFile:
    try:
        content = path.read_bytes()
        model = _Model.FromString(content)
        if external := list(_external_tensors(model)):
            for tensor in external:
                _take_in(tensor, path)
            content = model.SerializeToString()
    except OSError as error:
        raise BadModelError(f"{Path(error.filename or path).name} cannot be read: {error.strerror}") from error
    except (DecodeError, EncodeError, ValueError) as error:
        raise BadModelError("ONNX Runtime cannot load it: it is not a whole ONNX file of under 2 GB") from error
    cards = [entry.value for entry in model.metadata_props if entry.key == METADATA_KEY and entry.value]
    return OnnxFile(content, parse_card(cards[-1]) if cards else None)


def weights_files(path: Path) -> list[Path]:
    """Those that a graph names for its external weights, if it is whole. Raises OSError if it cannot be read."""
    try:
        tensors = _external_tensors(_Model.FromString(path.read_bytes()))
        return sorted({path.parent / _place_of(tensor).get("location", "") for tensor in tensors})
    except DecodeError, TypeError:
        return []


def _place_of(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _external_tensors(message: Any) -> Iterator[Any]:
    if message.DESCRIPTOR.name == "Tensor":
        if message.data_location == _EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _external_tensors(inner)


def _take_in(tensor: Any, model_path: Path) -> None:
    place = _place_of(tensor)
    weights = _weights_path(model_path, place.get("location", ""))
    length = int(place.get("length", -1))
    with weights.open("rb") as file:
        start = file.seek(int(place.get("offset", 0)))
        if start + length > weights.stat().st_size:
            raise BadModelError(f"{weights.name} is too short for the weights that it should hold: is it all written?")
        tensor.raw_data = file.read(length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _weights_path(model_path: Path, location: str) -> Path:
    """A model from elsewhere must not be able to read any file on this machine into its outputs."""
    weights = (model_path.parent / location).resolve()
    own_folders = model_path.parent.resolve(), model_path.resolve().parent  # they differ where the model is a link
    if not any(weights.is_relative_to(folder) for folder in own_folders):
        raise BadModelError(f"its external weights ({location[:100]!r}) lie outside the model's own folder")
    return weights
