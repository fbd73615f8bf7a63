"""The front of the app, in plain ASGI. It answers inference routes itself and hands the rest to FastAPI.

FastAPI's routing and injection would cost more than decoding and classifying a digit.
"""

import asyncio
import logging
import re
import secrets
import traceback
from functools import partial
from itertools import count
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cnnserve.errors import CnnserveError, WrongMethodError
from cnnserve.http import v1
from cnnserve.http.access import require_api_key
from cnnserve.http.query import parse_query, target_of
from cnnserve.http.replies import WHOLE_REPLY, error_reply
from cnnserve.http.request import Request
from cnnserve.http.v2.infer import infer
from cnnserve.logs import log
from cnnserve.serving.budget import Claim
from cnnserve.serving.service import Service

_HANDLERS = {"predict": v1.predict, "explain": v1.explain, "infer": infer}
_REQUEST_ID = re.compile(rb"[\w.:=+/-]{1,128}")  # with what base64 needs
_PIECE_BYTES = 2**16
_CLOSE = b"connection", b"close"


class Gateway:
    def __init__(self, other_routes: ASGIApp, service: Service) -> None:
        self._other_routes, self._service, self._settings = other_routes, service, service.settings
        self._id_prefix, self._numbers = secrets.token_hex(6).encode(), count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            self._service.running_loop()
            return await self._other_routes(scope, receive, send)
        started, headers = perf_counter(), dict(scope["headers"])
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%s-%d" % (self._id_prefix, next(self._numbers))

        request, target, found_model = Request(headers, receive, self._service), target_of(path), ""
        large_answer = 0
        try:
            if self._settings.api_key:
                require_api_key(self._settings, path, headers)
            if target is None:
                return await self._other_routes(scope, receive, partial(self._tag, send, scope, request_id, started))
            if scope["method"] not in ("POST", "PUT"):
                raise WrongMethodError("send inputs with POST or PUT")
            request.query = parse_query(target.action, scope["query_string"])
            version = target.version or request.query.version
            request.model, request.shadow = self._service.registry.route(target.model, version).choose(version)
            found_model = target.model
            reply = await _HANDLERS[target.action](request)
            large_answer = len(reply.body) if len(reply.body) > _PIECE_BYTES else 0
        except CnnserveError as error:
            reply = error_reply(error)
            # An error from a thread forms a cycle with the frames that hold the body, and collections are rare.
            traceback.clear_frames(error.__traceback__)
        except asyncio.CancelledError:
            if request.aborted is None:
                raise
            reply = error_reply(request.aborted)
        except Exception:
            log("internal error", logging.ERROR, traceback=True, request_id=request_id.decode())
            reply = error_reply(CnnserveError(f"a bug in cnnserve: its log has more under {request_id.decode()}"))
        finally:
            request.close(large_answer)

        if target:
            self._service.meters.count_request(found_model, reply.status, perf_counter() - started)
        reply_headers = [
            (b"content-type", reply.content_type),
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", request_id),
        ]
        if reply.headers:
            reply_headers += reply.headers
        if reply.code and _may_withhold_body(scope) and _CLOSE not in reply_headers:
            reply_headers.append(_CLOSE)
        start = {"type": "http.response.start", "status": reply.status, "headers": reply_headers}
        if large_answer:
            await _send_in_pieces(send, start, reply.body, request.claim)
        elif not reply.code and WHOLE_REPLY in scope.get("extensions", ()):
            start[WHOLE_REPLY] = reply.body
            await send(start)
        else:
            await send(start)
            await send({"type": "http.response.body", "body": reply.body})
        if reply.code or self._settings.access_log:
            self._log(scope, request_id, started, reply.status, reply.code)

    async def _tag(self, send: Send, scope: Scope, request_id: bytes, started: float, message: Message) -> None:
        """Sends one of FastAPI's messages, with the request's id."""
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            if _may_withhold_body(scope):
                message["headers"].append(_CLOSE)
            self._log(scope, request_id, started, message["status"], None)
        await send(message)

    def _log(self, scope: Scope, request_id: bytes, started: float, status: int, code: str | None) -> None:
        """Only an error's code: its message may quote the payload. An overloaded server spends nothing here."""
        if self._settings.access_log or (status >= 400 and status != 429):
            seconds = round(perf_counter() - started, 6)
            where = {"method": scope["method"], "path": scope["path"][:200]}
            log("request", request_id=request_id.decode(), **where, status=status, code=code, seconds=seconds)


async def _send_in_pieces(send: Send, start: Message, body: bytes, claim: Claim) -> None:
    """As fast as the caller reads. Until then the answer counts against the budget."""
    try:
        await send(start)
        for offset in range(0, len(body), _PIECE_BYTES):
            end = offset + _PIECE_BYTES
            await send({"type": "http.response.body", "body": body[offset:end], "more_body": end < len(body)})
            await asyncio.sleep(0)  # the piece reaches the socket, and a full socket makes the next `send` wait
    finally:
        claim.hold_only(0)


def _may_withhold_body(scope: Scope) -> bool:
    """If it is refused, such a caller may or may not send its body, so the connection's next bytes could be either."""
    return any(name == b"expect" for name, _ in scope["headers"])
