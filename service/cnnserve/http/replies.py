"""Replies, and the one table from errors to HTTP statuses."""

from dataclasses import dataclass

import orjson

from cnnserve import errors

Headers = list[tuple[bytes, bytes]]

# An ASGI extension of our own server: under this key, the message that starts a response may carry all its body.
WHOLE_REPLY = "cnnserve.whole_reply"

STATUSES: dict[type[errors.CnnserveError], int] = {
    errors.BadRequestError: 400,
    errors.UnauthorizedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.WrongMethodError: 405,
    errors.UploadTimeoutError: 408,
    errors.NoCardError: 409,
    errors.TooLargeError: 413,
    errors.UnsupportedFormatError: 415,
    errors.BadInputError: 422,
    errors.OverloadedError: 429,
    errors.CallerLeftError: 499,  # nginx's convention; only metrics and logs ever see it
    errors.NotReadyError: 503,
}
_MOST_COLUMNS_OFFERED = 64
_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    405: [(b"allow", b"POST, PUT")],
    408: [(b"connection", b"close")],
    429: [(b"retry-after", b"1")],
}


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"
    headers: Headers | None = None
    code: str | None = None


def error_reply(error: errors.CnnserveError) -> Reply:
    status = STATUSES.get(type(error), 500)
    message = f"{error}: {error.over_http}" if error.over_http else str(error)
    message = message.encode(errors="replace").decode()  # a file name may hold stray surrogates
    problem: dict[str, object] = {"error": message, "code": error.code}
    if error.columns and len(error.columns) <= _MOST_COLUMNS_OFFERED:
        problem["columns"] = [{"number": number, "name": name[:100]} for number, name in error.columns.items()]
    return Reply(orjson.dumps(problem), status, headers=_HEADERS.get(status), code=error.code)
