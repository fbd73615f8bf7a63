"""One inference request, from its headers to its body, and the ways in which it can be cut short."""

import asyncio
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator
from time import monotonic
from typing import Any

from starlette.types import Message, Receive

from cnnserve.errors import (
    BadRequestError,
    CallerLeftError,
    CnnserveError,
    OverloadedError,
    UnsupportedFormatError,
    UploadTimeoutError,
)
from cnnserve.limits import require_within
from cnnserve.runtime.predictor import Predictor
from cnnserve.runtime.registry import Loaded
from cnnserve.settings import Settings

_SMALL_BODY = 2**17  # bodies up to this are bounded by their count alone, so large uploads cannot shut them out
_SLOWEST_UPLOAD = 8 * 1024  # bytes a second
_INFLATE_STEP = 2**20
_MOST_JOINED_ON_LOOP = 2**23  # a few milliseconds of copying


class Admission:
    """What one worker holds in flight: requests for each model, and bytes for all."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.loop = settings, asyncio.get_running_loop()
        self.small_body = min(_SMALL_BODY, settings.max_body_bytes)
        self.requests: defaultdict[str, int] = defaultdict(int)
        self.held_bytes = 0
        self.uploads: dict[Call, float] = {}  # with their deadlines

    def require_room(self, model: str, more_bytes: int = 0) -> None:
        if self.requests[model] >= self.settings.max_requests:
            raise OverloadedError("the server has all the requests that it can hold for this model: try again shortly")
        budget = max(self.settings.max_bytes_in_flight, self.settings.max_body_bytes)
        if more_bytes and self.held_bytes + more_bytes > budget:
            raise OverloadedError("the server has all the uploads that it can hold: try again shortly")

    def expire_uploads(self) -> None:
        """Called now and then: a timer for each request would cost more than decoding a digit."""
        now = monotonic()
        for call in [call for call, deadline in self.uploads.items() if deadline < now]:
            call.abort(UploadTimeoutError("the upload stalled: send it again"))


class Call:
    __slots__ = (
        "_admission",
        "_counted",
        "_held",
        "_receive",
        "_task",
        "_watcher",
        "aborted",
        "body",
        "headers",
        "loaded",
        "model",
        "shadow",
    )
    body: bytes
    loaded: Loaded
    shadow: Predictor | None

    def __init__(self, headers: dict[bytes, bytes], receive: Receive, admission: Admission) -> None:
        self.headers, self._receive, self._admission = headers, receive, admission
        self._task: asyncio.Task[Any] = asyncio.current_task(admission.loop)  # type: ignore[assignment]
        self._watcher: asyncio.Task[None] | None = None
        self._held, self._counted = 0, False
        self.model = ""
        self.aborted: CnnserveError | None = None

    async def admit(self) -> None:
        """Reads the body, counting its bytes as they arrive, then takes a place among the model's requests."""
        admission, headers = self._admission, self.headers
        claimed = int(headers.get(b"content-length", -1))
        if not (small := 0 <= claimed <= admission.small_body):  # refused before it is sent, if possible
            require_within(claimed, admission.settings.max_body_bytes, "bytes", "max_body_bytes")
            admission.require_room(self.model, max(claimed, 0))
        admission.uploads[self] = monotonic() + admission.settings.upload_seconds
        try:
            first = await self._receive()
            if b"content-encoding" in headers:
                self.body = await self._read_compressed(first)
            elif small and first.get("more_body") is False and len(first["body"]) == claimed:
                self.body = first["body"]
            else:
                self.body = await self._read(first)
        finally:
            del admission.uploads[self]
        admission.require_room(self.model)
        admission.requests[self.model] += 1
        self._counted = True

    def close(self) -> None:
        self._admission.held_bytes -= self._held
        if self._counted:
            self._admission.requests[self.model] -= 1
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None  # its traceback leads back here, and that cycle would keep a replaced model alive
        self.body = b""

    def abort(self, error: CnnserveError) -> None:
        if self.aborted is None:
            self.aborted = error
            self._task.cancel()

    def watch_caller(self) -> None:
        """From now on, the work is dropped if the caller hangs up."""
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._abort_on_hang_up())

    async def _abort_on_hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.abort(CallerLeftError("the caller hung up"))

    async def _pieces(self, message: Message) -> AsyncIterator[bytes]:
        while message["type"] != "http.disconnect":
            yield message.get("body", b"")
            if not message.get("more_body"):
                return
            # Each piece buys time, but a trickle runs out of it.
            uploads, latest = self._admission.uploads, monotonic() + self._admission.settings.upload_seconds
            uploads[self] = min(latest, uploads[self] + len(message["body"]) / _SLOWEST_UPLOAD)
            message = await self._receive()
        raise CallerLeftError("the caller hung up")

    async def _read(self, first: Message) -> bytes:
        pieces, size = [], 0
        async for piece in self._pieces(first):
            pieces.append(piece)
            self._hold(size := size + len(piece))
        return await _joined(pieces)

    async def _read_compressed(self, first: Message) -> bytes:
        encoding = self.headers[b"content-encoding"].lower()
        if encoding in (b"", b"identity"):
            return await self._read(first)
        if encoding not in (b"gzip", b"x-gzip", b"deflate"):
            raise UnsupportedFormatError("Content-Encoding must be gzip or deflate")
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # takes either header
        pieces, size, arrived = [], 0, 0
        async for piece in self._pieces(first):
            require_within(
                arrived := arrived + len(piece), self._admission.settings.max_body_bytes, "bytes", "max_body_bytes"
            )
            while piece:
                if inflater.eof:  # gzip allows one member after another
                    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
                try:
                    pieces.append(inflater.decompress(piece, _INFLATE_STEP))
                except zlib.error as error:
                    raise BadRequestError(f"the compressed body is corrupt: {error}") from error
                self._hold(size := size + len(pieces[-1]))
                if piece := inflater.unconsumed_tail or inflater.unused_data:
                    await asyncio.sleep(0)
        pieces.append(inflater.flush())
        if not inflater.eof:
            raise BadRequestError("the compressed body is truncated")
        self._hold(size + len(pieces[-1]))
        return await _joined(pieces)

    def _hold(self, size: int) -> None:
        require_within(size, self._admission.settings.max_body_bytes, "bytes", "max_body_bytes")
        if size > _SMALL_BODY:
            self._admission.require_room(self.model, size - self._held)
            self._admission.held_bytes += size - self._held
            self._held = size


async def _joined(pieces: list[bytes]) -> bytes:
    if sum(map(len, pieces)) <= _MOST_JOINED_ON_LOOP:
        return b"".join(pieces)
    return await asyncio.to_thread(b"".join, pieces)  # a large join releases the interpreter lock
