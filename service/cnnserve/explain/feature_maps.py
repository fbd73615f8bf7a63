"""The outputs of a model's convolution layers."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import onnxruntime as ort

from cnnserve.card import Floats
from cnnserve.errors import BadModelError, NotReadyError
from cnnserve.runtime.model import Model, card_of
from cnnserve.runtime.session import Placement, open_session

_SHOWN_CHANNELS = 8
_GRAPH, _OUTPUT, _NAME = 7, 12, 1  # field numbers in ModelProto, GraphProto and ValueInfoProto
_sessions: WeakKeyDictionary[Model, ort.InferenceSession] = WeakKeyDictionary()


@dataclass(frozen=True)
class LayerMaps:
    name: str
    shape: tuple[int, ...]
    channels: list[int]
    maps: Floats


def feature_maps(model: Model, row: Floats) -> list[LayerMaps]:
    if not (names := model.require_card().feature_maps):
        return []
    if model not in _sessions:
        _sessions[model] = _session_showing(model, names)
    layers = []
    for number, output in enumerate(_sessions[model].run(names, {model.input_name: row[np.newaxis]}), start=1):
        maps = np.nan_to_num(output[0])
        liveliest = np.sort(np.argsort(-maps.reshape(len(maps), -1).std(axis=1, dtype=np.float64))[:_SHOWN_CHANNELS])
        layers.append(LayerMaps(f"convolution {number}", maps.shape, liveliest.tolist(), maps[liveliest]))
    return layers


def _session_showing(model: Model, names: list[str]) -> ort.InferenceSession:
    """A second session, since more outputs would keep the serving one from fusing layers.

    Protocol buffers merge when joined, so appending a graph that has only outputs adds them to the model's.
    """
    card = model.require_card()
    outputs = b"".join(_field(_OUTPUT, _field(_NAME, name.encode())) for name in names)
    try:
        session = open_session(model.float32_path.read_bytes() + _field(_GRAPH, outputs), Placement())
        if not (on_disk := card_of(session)) or on_disk.weights_id != (card.quantised_from or card.weights_id):
            raise BadModelError("it holds other weights")
    except (OSError, BadModelError) as error:
        raise NotReadyError(f"the model's file has changed since it was loaded: {error}") from error
    return session


def _field(number: int, content: bytes) -> bytes:
    length, size = bytearray(), len(content)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content
