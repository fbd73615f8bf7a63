"""What one worker holds in flight: requests for each model, and bytes for all."""

from collections import defaultdict
from time import monotonic
from typing import Protocol

from cnnserve.errors import CnnserveError, OverloadedError, UploadTimeoutError
from cnnserve.settings import AppSettings


class Abortable(Protocol):
    def abort(self, error: CnnserveError) -> None: ...


class Admission:
    def __init__(self, settings: AppSettings) -> None:
        self._most_requests = settings.max_requests
        self._most_bytes = max(settings.max_bytes_in_flight, settings.max_body_bytes)
        self._requests: defaultdict[str, int] = defaultdict(int)
        self._held_bytes = 0
        self.upload_deadlines: dict[Abortable, float] = {}

    def require_room(self, model: str, more_bytes: int = 0) -> None:
        if self._requests[model] >= self._most_requests:
            raise OverloadedError("the server has all the requests that it can hold for this model: try again shortly")
        if more_bytes and self._held_bytes + more_bytes > self._most_bytes:
            raise OverloadedError("the server has all the uploads that it can hold: try again shortly")

    def enter(self, model: str) -> None:
        self.require_room(model)
        self._requests[model] += 1

    def leave(self, model: str) -> None:
        self._requests[model] -= 1

    def hold_bytes(self, model: str, count: int) -> None:
        self.require_room(model, count)
        self._held_bytes += count

    def release_bytes(self, count: int) -> None:
        self._held_bytes -= count

    def expire_uploads(self) -> None:
        """Called now and then: a timer for each request would cost more than decoding a digit."""
        now = monotonic()
        for upload in [upload for upload, deadline in self.upload_deadlines.items() if deadline < now]:
            upload.abort(UploadTimeoutError("the upload stalled: send it again"))
