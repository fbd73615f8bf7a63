"""One inference request, from its headers to its body, and the ways in which it can be cut short."""

import asyncio
import io
from collections.abc import AsyncIterator
from time import monotonic
from typing import Any

from starlette.types import Message, Receive

from cnnserve.errors import CallerLeftError, CnnserveError
from cnnserve.http.compression import inflated
from cnnserve.http.query import Query
from cnnserve.limits import require_within
from cnnserve.serving.budget import Claim
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.service import Service
from cnnserve.serving.shadow import Shadow

_SMALL_BODY = 2**17  # bodies up to this are bounded by their count alone, so large uploads cannot shut them out
_SLOWEST_UPLOAD = 8 * 1024  # bytes a second


class Request:
    __slots__ = (
        "_admission",
        "_admitted",
        "_claim",
        "_held_bytes",
        "_receive",
        "_settings",
        "_task",
        "_watcher",
        "aborted",
        "budget",
        "capture",
        "headers",
        "model",
        "query",
        "shadow",
    )
    query: Query
    model: ServedModel
    shadow: Shadow | None

    def __init__(self, headers: dict[bytes, bytes], receive: Receive, service: Service) -> None:
        self.headers, self._receive = headers, receive
        self._admission, self._settings = service.admission, service.settings
        self._task: Any = asyncio.current_task(service.running_loop())
        self._watcher: asyncio.Task[None] | None = None
        self._held_bytes, self._admitted = 0, False
        self.aborted: CnnserveError | None = None
        self.budget, self.capture = service.memory.budget, service.capture
        self._claim: Claim | None = None

    @property
    def claim(self) -> Claim:
        """A small request never needs one."""
        if self._claim is None:
            self._claim = self.budget.claim()
        return self._claim

    async def read_body(self) -> bytes:
        """Counts its bytes as they arrive, then takes a place among the model's requests."""
        admission, claimed = self._admission, int(self.headers.get(b"content-length", -1))
        is_small = 0 <= claimed <= _SMALL_BODY and claimed <= self._settings.max_body_bytes
        if not is_small:  # refused before it is sent, if possible
            self._require_within_limit(claimed)
            self.budget.require_possible(claimed)
            admission.require_room(self.model.name, max(claimed, 0))
        admission.upload_deadlines[self] = monotonic() + self._settings.upload_seconds
        try:
            first = await self._receive()
            came_whole = first.get("more_body") is False and len(first.get("body", b"")) == claimed
            if is_small and came_whole and b"content-encoding" not in self.headers:
                body: bytes = first.get("body", b"")
            else:
                body = await self._read_in_pieces(first)
        finally:
            del admission.upload_deadlines[self]
        admission.enter(self.model.name)
        self._admitted = True
        return body

    def watch_caller(self) -> None:
        """From now on, the work is dropped if the caller hangs up. Watching costs more than a quick answer does."""
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._abort_on_hang_up())

    def abort(self, error: CnnserveError) -> None:
        if self.aborted is None:
            self.aborted = error
            self._task.cancel()

    def close(self, answer_bytes: int = 0) -> None:
        """From here on, it holds nothing but a large answer."""
        if self._claim or answer_bytes:
            self.claim.hold_only(answer_bytes)
        if self._held_bytes:
            self._admission.release_bytes(self._held_bytes)
        if self._admitted:
            self._admission.leave(self.model.name)
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None  # its traceback leads back here, and that cycle would keep a replaced model alive
        if self.aborted:
            self._task.uncancel()

    async def _abort_on_hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.abort(CallerLeftError("the caller hung up"))

    async def _read_in_pieces(self, first: Message) -> bytes:
        body, size = io.BytesIO(), 0  # it grows in place, where joining pieces would take twice the memory
        async for piece in inflated(self._arriving(first), self.headers.get(b"content-encoding", b"")):
            size += len(piece)
            self._require_within_limit(size)
            if size > _SMALL_BODY:
                self._admission.hold_bytes(self.model.name, size - self._held_bytes)
                self._held_bytes = size
            self.claim.hold(len(piece))
            body.write(piece)
        return body.getvalue()

    async def _arriving(self, message: Message) -> AsyncIterator[bytes]:
        deadlines, arrived = self._admission.upload_deadlines, 0
        while message["type"] != "http.disconnect":
            piece = message.get("body", b"")
            arrived += len(piece)
            self._require_within_limit(arrived)
            yield piece
            if not message.get("more_body"):
                return
            # Each piece buys time, but a trickle runs out of it.
            latest = monotonic() + self._settings.upload_seconds
            deadlines[self] = min(latest, deadlines[self] + len(piece) / _SLOWEST_UPLOAD)
            message = await self._receive()
        raise CallerLeftError("the caller hung up")

    def _require_within_limit(self, size: int) -> None:
        require_within(size, self._settings.max_body_bytes, "bytes", "max_body_bytes")
