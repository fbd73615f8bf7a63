"""The server's settings. Each field is a `serve` option and a CNNSERVE_* variable."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from cnnserve.limits import Limits

_PACKAGE = Path(__file__).parent
# In a wheel the bundled models lie inside the package; in a checkout, at its root.
BUNDLED_MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1] / "models"
_LIMITS = Limits()


def _option(default: Any, explanation: str, **argument: Any) -> Any:
    return field(default=default, metadata={"help": explanation, **argument})


@dataclass(frozen=True)
class Settings:
    models: Path = BUNDLED_MODELS
    host: str = _option("127.0.0.1", "address to listen on")
    port: int = _option(8000, "port to listen on; 0 takes a free one", least=0)
    workers: int | None = _option(None, "processes (default: one for each CPU of the quota, up to 16; one on CUDA)")
    device: str = _option("auto", "where models run", choices=("auto", "cpu", "cuda"))
    precision: str = _option("auto", "auto serves a model's int8 file on the CPU", choices=("auto", "float32"))
    api_key: str | None = _option(None, "key that callers must send")
    admin_key: str | None = _option(None, "key that turns on loading and unloading over /v2")
    cors_origins: str | None = _option(None, "origins, with commas between, whose pages may call the server")
    root_path: str | None = _option(None, "path prefix that a proxy strips")
    tls_cert: Path | None = _option(None, "certificate chain (PEM) to serve HTTPS with")
    tls_key: Path | None = _option(None, "its private key (PEM)")
    access_log: bool = _option(False, "log every request, not only failures")
    traces_endpoint: str | None = _option(None, "OTLP/HTTP address to send OpenTelemetry traces to")
    max_body_bytes: int = _option(_LIMITS.max_body_bytes, "largest request body, after inflating")
    max_pixels: int = _option(_LIMITS.max_pixels, "largest image, as decoded")
    max_items: int = _option(_LIMITS.max_items, "most inputs in a request")
    max_samples: int = _option(_LIMITS.max_samples, "most samples in a signal, after resampling")
    max_windows: int = _option(_LIMITS.max_windows, "most windows or beats in a request")
    max_requests: int = _option(256, "most requests in flight for each model, in each worker")
    max_bytes_in_flight: int = _option(256 * 2**20, "most bytes of large bodies held by each worker")
    upload_seconds: int = _option(30, "how long an upload may stall")
    # Longer than proxies' 60 s, so that it is never this side that closes under a request.
    idle_seconds: int = _option(75, "how long a connection may go without sending a request's whole headers")
    drain_seconds: int = _option(2, "how long to go on serving after SIGTERM, with readiness failing", least=0)
    poll_seconds: float = _option(1.0, "how often to look for changed models", least=0.01)

    @property
    def limits(self) -> Limits:
        return Limits(**{limit.name: getattr(self, limit.name) for limit in fields(Limits)})
