"""uvicorn as we run it. Every use of its internals is here, and tests/process/test_uvicorn.py fails if they change."""

import asyncio
import os
import sys
import threading
from collections import deque
from time import monotonic
from types import FrameType
from typing import Any, cast

import httptools
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cnnserve.serving.service import Service
from cnnserve.settings import FINISHING_SECONDS, Settings

if sys.platform != "win32":
    import resource

_MOST_CONNECTIONS = 16_384
_BUDGET_PER_CONNECTION = 2**16
_MOST_HEAD_BYTES = 2**16


def most_connections(budget_bytes: int) -> int:
    """It leaves descriptors for model files, and for connections that are accepted in the same turn of the loop."""
    most = min(_MOST_CONNECTIONS, budget_bytes // _BUDGET_PER_CONNECTION)
    if sys.platform == "win32":
        return most
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptors == resource.RLIM_INFINITY:
        return most
    return min(most, descriptors - min(descriptors // 2, 128))


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, service: Service, settings: Settings) -> None:
        class OwnConnection(Connection):
            most_open, stall_seconds = most_connections(service.memory.budget.size), settings.upload_seconds

        config = uvicorn.Config(
            app,
            workers=settings.workers,
            http=OwnConnection,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            root_path=("/" + (settings.root_path or "").strip("/")).rstrip("/"),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            timeout_keep_alive=settings.idle_seconds,
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=FINISHING_SECONDS,
        )
        super().__init__(config)
        self._service, self._stopping_seconds = service, settings.stopping_seconds

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if not self._service.draining:
            # Python waits for its threads on the way out, and one may be stuck on a volume that is away.
            last_resort = threading.Timer(self._stopping_seconds, os._exit, [1])
            last_resort.daemon = True
            last_resort.start()
        self._service.draining = True
        super().handle_exit(sig, frame)


class Connection(HttpToolsProtocol):
    """With one write for an answer, and one timer for a connection.

    uvicorn writes an answer's head and body apart, and sets and cancels a timer for each request. Together those cost
    more than decoding a digit. Its timer also stops at a request's first byte, so endless headers would hold a socket.
    """

    most_open, stall_seconds = _MOST_CONNECTIONS, 30

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = cast(asyncio.Transport, _HoldingTransport(transport, self.loop))
        self._answered_at = self.active_at = monotonic()
        self._head_bytes = 0
        self._unread: asyncio.TimerHandle | None = None
        self._close_if_idle()
        if len(self.connections) > self.most_open:
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self._unread:
            self._unread.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self.active_at, scope_before = monotonic(), self.scope
        while data:
            try:
                self.parser.feed_data(data)
                if self.cycle is None or self.cycle.scope is not self.scope:  # the parser keeps headers of any length
                    self._head_bytes = self._head_bytes + len(data) if self.scope is scope_before else 0
                    if self._head_bytes > _MOST_HEAD_BYTES:
                        self.send_400_response("The request's headers are too long.")
                return
            except httptools.HttpParserUpgrade as after_head:
                if self.scope["method"] == "CONNECT":
                    return self.send_400_response("This is not a proxy.")
                # The parser has skipped the body. So the request is read again, without its offer of another protocol.
                data = self._head_without_upgrade() + data[after_head.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")

    def _should_upgrade(self) -> bool:
        """Asked only of a request that offers one. A yes keeps uvicorn from starting on it without its body."""
        return True

    def _head_without_upgrade(self) -> bytes:
        first_line = b"%b %b HTTP/%b" % (self.scope["method"].encode(), self.url, self.scope["http_version"].encode())
        headers = [name + b": " + value for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([first_line, *headers, b"", b""])

    def pause_writing(self) -> None:
        """An answer that is not being read holds memory."""
        super().pause_writing()
        self._unread = self.loop.call_later(self.stall_seconds, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self.active_at = monotonic()
        if self._unread:
            self._unread.cancel()

    def waits_for_caller(self) -> bool:
        return self.cycle is None or self.cycle.response_complete or self.cycle.more_body or self.flow.write_paused

    def _make_room(self) -> None:
        """The longest silent go, so that a probe gets through a flood. Many go at once, since finding them is slow."""
        others = cast(set[Connection], self.connections) - {self}
        silent = sorted((each for each in others if each.waits_for_caller()), key=lambda each: each.active_at)
        for each in silent[: 1 + self.most_open // 16] or [self]:
            self.connections.discard(each)
            each.transport.abort()

    def on_body(self, body: bytes) -> None:
        if not self.cycle.response_complete:
            HttpToolsProtocol.on_body(self, body)
        elif not self.flow.read_paused:
            # A refused upload is thrown away one read a turn. libuv would make 32, and fifty such stall the loop.
            self.flow.pause_reading()
            self.loop.call_soon(self._read_on)

    def _read_on(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()

    def on_response_complete(self) -> None:
        self._answered_at = self.active_at = monotonic()
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused:
            self.flow.resume_reading()

    def _close_if_idle(self) -> None:
        busy = self.cycle is not None and not self.cycle.response_complete
        left = self.timeout_keep_alive - (0 if busy else monotonic() - self._answered_at)
        if left > 0:
            self._timer = self.loop.call_later(left, self._close_if_idle)
        elif self.transport.get_write_buffer_size():  # closing would wait for it to be read
            self.transport.abort()
        else:
            self.transport.close()


class _HoldingTransport:
    """Holds what is written until the end of this turn of the loop, when a whole batch's answers leave together."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._pieces: list[bytes] = []
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._pieces:
            if not _holding:
                self._loop.call_soon(_release_all)
            _holding.append(self)
        self._pieces.append(data)

    def close(self) -> None:
        _release_all()
        self._transport.close()

    def release(self) -> None:
        pieces, self._pieces = self._pieces, []
        if not self.is_closing():
            self._transport.write(b"".join(pieces))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


_holding: deque[_HoldingTransport] = deque()


def _release_all() -> None:
    while _holding:
        _holding.popleft().release()
