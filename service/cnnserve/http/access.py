"""API keys."""

import hmac
import re

from cnnserve.errors import ForbiddenError, UnauthorizedError
from cnnserve.settings import AppSettings

_OPEN = re.compile(r"/(?:(?:v2/)?health/(?:live|ready)|metrics|docs|openapi\.json|(?:playground|docs-assets)/.*|)")


def require_api_key(settings: AppSettings, path: str, headers: dict[bytes, bytes]) -> None:
    if not _OPEN.fullmatch(path) and not _has(headers, settings.api_key, settings.admin_key):
        raise UnauthorizedError("send the API key as `Authorization: Bearer KEY` or `X-API-Key: KEY`")


def require_admin_key(settings: AppSettings, headers: dict[bytes, bytes]) -> None:
    if not settings.admin_key:
        raise ForbiddenError("loading and unloading are off: set CNNSERVE_ADMIN_KEY to turn them on")
    if not _has(headers, settings.admin_key):
        raise UnauthorizedError("send the admin key as `Authorization: Bearer KEY` or `X-API-Key: KEY`")


def _has(headers: dict[bytes, bytes], *keys: str | None) -> bool:
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    offered = headers.get(b"x-api-key", b""), token.strip() if scheme.lower() == b"bearer" else b""
    return any(hmac.compare_digest(each, key.encode()) for key in keys if key for each in offered)
