"""The front of the app, in plain ASGI. It answers inference routes itself and hands the rest to FastAPI.

FastAPI's routing and injection would cost more than decoding and classifying a digit.
"""

import asyncio
import logging
import re
import secrets
import traceback
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from itertools import count
from time import perf_counter
from urllib.parse import parse_qsl

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cnnserve.api import v1, v2_infer
from cnnserve.api.call import Call
from cnnserve.api.worker import Worker
from cnnserve.errors import BadRequestError, CnnserveError, WrongMethodError
from cnnserve.http.access import require_api_key
from cnnserve.http.replies import Reply, error_reply
from cnnserve.logs import log
from cnnserve.metrics import note_request

Handler = Callable[[Call], Awaitable[Reply]]

_V1 = re.compile(r"/v1/models/([^/]+)/(predict|explain)")
_V2 = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")


class Gateway:
    def __init__(self, rest: ASGIApp, worker: Worker) -> None:
        self._rest, self._worker, self._settings = rest, worker, worker.settings
        self._id_prefix, self._numbers = secrets.token_hex(6).encode(), count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._rest(scope, receive, send)
        started, headers = perf_counter(), dict(scope["headers"])
        path = scope["path"].removeprefix(scope["root_path"])
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%s-%d" % (self._id_prefix, next(self._numbers))

        call, target = Call(headers, receive, self._worker.admission), _target(path)
        try:
            if self._settings.api_key:
                require_api_key(self._settings, path, headers)
            if target is None:
                return await self._rest(scope, receive, partial(self._send_tagged, send, scope, request_id, started))
            if scope["method"] != "POST":
                raise WrongMethodError("send inputs with POST")
            name, version, action = target
            asked_version, handler = _plan(action, scope["query_string"])
            call.loaded, call.shadow = self._worker.registry.choose(name, version or asked_version)
            call.model = name
            await call.admit()
            reply = await handler(call)
        except CnnserveError as error:
            reply = error_reply(error)
            # An error from a thread forms a cycle with the frames that hold the body, and collections are rare.
            traceback.clear_frames(error.__traceback__)
        except asyncio.CancelledError:
            if call.aborted is None:
                raise
            reply = error_reply(call.aborted)
        except Exception:
            log("internal error", logging.ERROR, traceback=True, request_id=request_id.decode())
            reply = error_reply(CnnserveError(f"a bug in cnnserve: its log has more under {request_id.decode()}"))
        finally:
            call.close()

        sent = [
            (b"content-type", reply.content_type),
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", request_id),
        ]
        if reply.headers:
            sent += reply.headers
        if target:
            note_request(call.model, reply.status, perf_counter() - started)
        await send({"type": "http.response.start", "status": reply.status, "headers": sent})
        await send({"type": "http.response.body", "body": reply.body})
        if reply.code or self._settings.access_log:
            self._log(scope, request_id, started, reply.status, reply.code)

    async def _send_tagged(self, send: Send, scope: Scope, request_id: bytes, started: float, message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            self._log(scope, request_id, started, message["status"], None)
        await send(message)

    def _log(self, scope: Scope, request_id: bytes, started: float, status: int, code: str | None) -> None:
        """Only an error's code: its message may quote the payload. An overloaded server spends nothing here."""
        if self._settings.access_log or (status >= 400 and status != 429):
            seconds = round(perf_counter() - started, 6)
            where = {"method": scope["method"], "path": scope["path"][:200]}
            log("request", request_id=request_id.decode(), **where, status=status, code=code, seconds=seconds)


@lru_cache(maxsize=256)
def _target(path: str) -> tuple[str, str | None, str] | None:
    """An inference route's model, version and action."""
    if match := _V1.fullmatch(path):
        return match[1], None, match[2]
    return (match[1], match[2], "infer") if (match := _V2.fullmatch(path)) else None


@lru_cache(maxsize=256)
def _plan(action: str, query_string: bytes) -> tuple[str | None, Handler]:
    """Callers repeat their queries, so each is parsed and checked once."""
    pairs = parse_qsl(query_string.decode("latin-1"), keep_blank_values=True)
    if len(query := dict(pairs)) < len(pairs):
        raise BadRequestError("a query parameter is given twice")
    version = query.pop("version", None)
    return version, {"predict": v1.predict_with, "explain": v1.explain_with, "infer": v2_infer.infer_with}[action](
        query
    )
