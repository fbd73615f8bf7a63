"""Errors that a user can act on. Each has a stable code and knows nothing of HTTP."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CnnserveError(Exception):
    """Its message names the cause, and what to do about it."""

    code = "internal"

    def __init__(self, message: str, over_http: str = "", columns: dict[int, str] | None = None) -> None:
        """`over_http` is further advice that fits only a server's callers. `columns` are those to choose from."""
        super().__init__(message)
        self.over_http, self.columns = over_http, columns


class UsageError(CnnserveError):
    """A wrong command, setting, recipe or data set."""

    code = "usage"


class BadModelError(CnnserveError):
    code = "bad_model"


class BadRequestError(CnnserveError):
    """The request around the inputs is malformed."""

    code = "bad_request"


class BadInputError(CnnserveError):
    """An input is of a known format, but damaged, ambiguous or unfit for the model."""

    code = "bad_input"


class UnsupportedFormatError(CnnserveError):
    code = "unsupported_format"


class TooLargeError(CnnserveError):
    code = "too_large"


class NotFoundError(CnnserveError):
    code = "not_found"


class WrongMethodError(CnnserveError):
    code = "method_not_allowed"


class NoCardError(CnnserveError):
    code = "no_card"


class UnauthorizedError(CnnserveError):
    code = "unauthorized"


class ForbiddenError(CnnserveError):
    code = "forbidden"


class UploadTimeoutError(CnnserveError):
    code = "upload_timeout"


class CallerLeftError(CnnserveError):
    code = "caller_left"


class OverloadedError(CnnserveError):
    code = "overloaded"


class NotReadyError(CnnserveError):
    code = "not_ready"


def about(subject: str, error: CnnserveError) -> CnnserveError:
    """The same error, naming the item or file that it is about, if that has a name."""
    return type(error)(f"{subject}: {error}" if subject else str(error), error.over_http, error.columns)


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's findings on one line, each led by its key."""
    findings = [(".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ")) for each in error.errors()]
    return "; ".join(f"{key}: {message}" if key else message for key, message in findings[:4])


def first_line(error: BaseException) -> str:
    """A library's own account of a failure, cut to fit in one of our messages."""
    return str(error).strip().partition("\n")[0][:400] or type(error).__name__
