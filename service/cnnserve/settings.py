"""The server's settings. Each field is a `serve` option and a CNNSERVE_* variable."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from cnnserve.errors import UsageError
from cnnserve.limits import DEFAULT_LIMITS, Limits

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32"]

FINISHING_SECONDS = 120  # for accepted requests, once the socket has closed

_PACKAGE = Path(__file__).parent
# In a wheel the bundled models lie inside the package; in a checkout, at its root.
BUNDLED_MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parents[1] / "models"


def _option(default: Any, description: str, least: float | None = None) -> Any:
    """The metadata has pydantic's names, so that it can check what a program passes."""
    return field(default=default, metadata={"description": description, "ge": least})


@dataclass(frozen=True, kw_only=True)
class AppSettings:
    """Those that also hold where the app runs inside someone else's server."""

    models: Path = BUNDLED_MODELS
    model_name: str | None = _option(None, "the name to serve a lone model under, in place of its file's")
    device: Device = _option("auto", "where models run")
    precision: Precision = _option("auto", "auto serves a model's int8 file on the CPU")
    api_key: str | None = _option(None, "key that callers must send")
    admin_key: str | None = _option(None, "key that turns on loading and unloading over /v2")
    cors_origins: str | None = _option(None, "origins, with commas between, whose pages may call the server")
    access_log: bool = _option(False, "log every request, not only failures")
    traces_endpoint: str | None = _option(None, "OTLP/HTTP address to send OpenTelemetry traces to")
    capture: Path | None = _option(
        None, "folder that keeps inputs that were uncertain, unfamiliar or disputed by a shadow"
    )
    capture_bytes: int = _option(2**30, "most bytes in that folder, after which nothing more is kept", 1)
    max_body_bytes: int = _option(DEFAULT_LIMITS.max_body_bytes, "largest request body, after inflating", 1)
    max_pixels: int = _option(DEFAULT_LIMITS.max_pixels, "largest image, as decoded", 1)
    max_items: int = _option(DEFAULT_LIMITS.max_items, "most inputs in a request", 1)
    max_samples: int = _option(DEFAULT_LIMITS.max_samples, "most samples in a signal, after resampling", 1)
    max_windows: int = _option(DEFAULT_LIMITS.max_windows, "most windows or beats in a request", 1)
    max_requests: int = _option(256, "most requests in flight for each model, in each worker", 1)
    max_bytes_in_flight: int = _option(256 * 2**20, "most bytes of large bodies held by each worker", 1)
    max_memory_bytes: int | None = _option(
        None, "memory for each worker (default: its share of the cgroup's, with up to 1.5 GiB for requests)", 1
    )
    upload_seconds: int = _option(30, "how long an upload, or the reading of an answer, may stall", 1)
    poll_seconds: float = _option(1.0, "how often to look for changed models", 0.01)
    settle_seconds: float = _option(8.0, "how long to wait for the rest when only some of a model's files change", 0)

    def __post_init__(self) -> None:
        if "" in (self.api_key, self.admin_key):  # a secret that failed to mount must not leave the door open
            raise UsageError("a key is set but empty: give it a value, or unset it")
        if self.admin_key and self.admin_key == self.api_key:
            raise UsageError("the admin key must differ from the API key")

    @property
    def limits(self) -> Limits:
        return Limits(**{limit.name: getattr(self, limit.name) for limit in fields(Limits)})


@dataclass(frozen=True, kw_only=True)
class Settings(AppSettings):
    host: str = _option("127.0.0.1", "address to listen on")
    port: int = _option(8000, "port to listen on; 0 takes a free one", 0)
    workers: int | None = _option(None, "processes (default: one for each CPU of the quota, up to 16; one on CUDA)", 1)
    root_path: str | None = _option(None, "path prefix that a proxy strips")
    tls_cert: Path | None = _option(None, "certificate chain (PEM) to serve HTTPS with")
    tls_key: Path | None = _option(None, "its private key (PEM)")
    # Longer than proxies' 60 s, so that it is never this side that closes under a request.
    idle_seconds: int = _option(75, "how long a connection may go without sending a request's whole headers", 1)
    drain_seconds: int = _option(2, "how long to go on serving after SIGTERM, with readiness failing", 0)

    @property
    def stopping_seconds(self) -> int:
        """From SIGTERM until every process has ended, at the most."""
        return self.drain_seconds + FINISHING_SECONDS + 2
