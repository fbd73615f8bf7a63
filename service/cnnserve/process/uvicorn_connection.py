"""One connection, on uvicorn's internals. tests/process/test_uvicorn.py fails if they change."""

import asyncio
from collections import deque
from functools import lru_cache
from time import monotonic
from typing import Any, cast
from urllib.parse import unquote

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from cnnserve.http.replies import WHOLE_REPLY

MOST_CONNECTIONS = 16_384
_MOST_HEAD_BYTES = 2**16
_EXTENSIONS: dict[str, Any] = {WHOLE_REPLY: {}}


class Connection(HttpToolsProtocol):
    """With one write for an answer, and one timer for a connection.

    uvicorn writes an answer's head and body apart, and sets and cancels a timer for each request. Together those cost
    more than decoding a digit. Its timer also stops at a request's first byte, so endless headers would hold a socket.
    """

    most_open, stall_seconds = MOST_CONNECTIONS, 30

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

    def data_received(self, data: bytes | memoryview) -> None:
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

    def on_headers_complete(self) -> None:
        parser, scope, earlier = self.parser, cast(dict[str, Any], self.scope), self.cycle
        scope["method"], scope["http_version"] = parser.get_method().decode(), parser.get_http_version()
        if parser.should_upgrade():
            return
        scope.update(_fields_for(self.root_path, self.url))
        may_stay_open = scope["http_version"] != "1.0" and parser.should_keep_alive() and self.active_at < self.deadline
        self.cycle = _Exchange(
            self.scope,
            self.transport,
            self.flow,
            self.logger,
            self.access_logger,
            self.access_log,
            self.server_state.default_headers,
            asyncio.Event(),
            self.expect_100_continue,
            may_stay_open,
            self.on_response_complete,
        )
        if earlier and not earlier.response_complete:  # pipelined, so it waits its turn
            self.flow.pause_reading()
            self.pipeline.appendleft((self.cycle, self.app))
        else:
            self._start_asgi_task(self.cycle, self.app)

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


@lru_cache(maxsize=256)
def _fields_for(root_path: str, url: bytes) -> dict[str, Any]:
    """Of a request's scope. Callers repeat their addresses, so each is parsed once."""
    parts = httptools.parse_url(url)
    return {
        "path": root_path + unquote(parts.path.decode("ascii")),
        "raw_path": root_path.encode("ascii") + parts.path,
        "query_string": parts.query or b"",
        "extensions": _EXTENSIONS,
    }


class _Exchange(RequestResponseCycle):
    """It also takes a whole reply in one message, and trusts its headers, which cost half a digit to check."""

    async def send(self, message: Any) -> None:
        if WHOLE_REPLY not in message:
            await super().send(message)
        elif self.flow.write_paused or self.disconnected or not self.keep_alive:
            await super().send(message)
            await super().send({"type": "http.response.body", "body": message[WHOLE_REPLY]})
        else:
            headers = b"\r\n".join(map(b": ".join, self.default_headers + message["headers"]))
            self.transport.write(b"".join((STATUS_LINE[message["status"]], headers, b"\r\n\r\n", message[WHOLE_REPLY])))
            self.response_started = self.response_complete = True
            self.message_event.set()
            self.on_response()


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
