"""The servers that are compared: how each is installed, started and spoken to."""

import base64
import json
import struct
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

WORK = Path(__file__).parent / ".work"
PEERS_FOLDER = Path(__file__).parent / "peers"
_SHARED_PACKAGES = ("onnxruntime==1.32.0", "pillow", "numpy")
# Installed without its dependencies: NumPy, and openvino-telemetry, which reports each use to its maker.
_OPENVINO = "openvino"
_OLDER_PYTHON = "python3.11"  # for peers that do not install on ours
ENGINES = ("ONNX Runtime", "OpenVINO")
_JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Peer:
    name: str
    packages: tuple[str, ...]
    request: Callable[[bytes, bool], Request]  # from a body, and whether it is a JSON signal
    batches: bool = True
    interpreter: str = sys.executable

    def python(self) -> Path:
        """Of its own environment, which is made on first use."""
        folder = WORK / self.name.lower()
        if not (folder / "installed").exists():
            # Outside the checkout, where .python-version hides no other Python.
            subprocess.run([self.interpreter, "-m", "venv", folder], check=True, cwd=folder.anchor)
            for packages in ((*self.packages, *_SHARED_PACKAGES), ("--no-deps", _OPENVINO)):
                subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
            (folder / "installed").touch()
        return folder / "bin/python"


def post(model: str, body: bytes, query: str = "", action: str = "predict") -> Request:
    return Request(f"/v1/models/{model}/{action}{query}", body)


def as_json(path: str, content: object) -> Request:
    return Request(path, json.dumps(content, separators=(",", ":")).encode(), _JSON)


def as_binary_tensor(path: str, name: str, shape: list[int], datatype: str, blob: bytes) -> Request:
    tensor = {"name": name, "shape": shape, "datatype": datatype, "parameters": {"binary_data_size": len(blob)}}
    header = json.dumps({"inputs": [tensor]}).encode()
    return Request(path, header + blob, {"Inference-Header-Content-Length": str(len(header))})


def _text(body: bytes) -> str:
    return base64.b64encode(body).decode()


def _json_tensor(body: bytes, signal: bool) -> Request:
    values = json.loads(body)["signal"] if signal else [_text(body)]
    tensor = {"name": "data", "shape": [1, len(values)], "datatype": "FP32" if signal else "BYTES", "data": values}
    return as_json("/v2/models/model/infer", {"inputs": [tensor]})


def _triton(body: bytes, signal: bool) -> Request:
    if signal:
        return _json_tensor(body, signal)
    return as_binary_tensor("/v2/models/model/infer", "data", [1, 1], "BYTES", struct.pack("<I", len(body)) + body)


def _bentoml(body: bytes, signal: bool) -> Request:
    if signal:
        return as_json("/signals", {"signals": [json.loads(body)["signal"]]})
    return as_json("/images", {"images": [_text(body)]})


PEERS = [
    Peer(
        "FastAPI",
        ("fastapi", "uvicorn[standard]"),
        lambda body, signal: Request("/signal", body, _JSON) if signal else Request("/file", body),
        batches=False,
    ),
    Peer("mosec", ("mosec",), lambda body, _: Request("/inference", body)),
    Peer("Triton", ("nvidia-pytriton",), _triton, interpreter=_OLDER_PYTHON),
    Peer("MLServer", ("mlserver",), _json_tensor, interpreter=_OLDER_PYTHON),
    Peer(
        "LitServe",
        ("litserve",),
        lambda body, signal: (
            Request("/predict", body, _JSON) if signal else as_json("/predict", {"image": _text(body)})
        ),
    ),
    Peer("BentoML", ("bentoml",), _bentoml),
]
