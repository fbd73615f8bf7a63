"""Checking a call's options, and naming them in messages as the caller would write them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel, ValidationError

from cnnserve.errors import UsageError, describe_invalid

_in_command = ContextVar("in_command", default=False)


@contextmanager
def as_command() -> Iterator[None]:
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def in_command() -> bool:
    return _in_command.get()


def option(name: str, value: str | None = None) -> str:
    """`--crop-share 0.9` to a command, and `crop_share=0.9` to Python."""
    if in_command():
        flag = "--" + name.removeprefix("start_").replace("_", "-")  # `from` is a word of Python's own
        return flag if value is None else f"{flag} {value}"
    if value is None:
        return f"`{name}`"
    if value.isalpha():
        return f'{name}="{value}"'
    return f"{name}=({value})" if "," in value else f"{name}={value}"


def refuse_unknown(options: Mapping[str, object], *groups: type[BaseModel]) -> None:
    for name in options:
        if not any(name in group.model_fields for group in groups):
            raise UsageError(f"there is no option {name!r}")


def checked[Group: BaseModel](group: type[Group], options: Mapping[str, object]) -> Group:
    """Those of the options that belong to the group. None stands for one that was not given."""
    given = {name: value for name, value in options.items() if name in group.model_fields and value is not None}
    try:
        return group.model_validate(given)
    except ValidationError as error:
        raise UsageError(describe_invalid(error)) from error


def refuse_given(reason: str, /, **options: object) -> None:
    """An option that has no bearing on the call is an error: ignoring it would mislead."""
    if given := [option(name) for name, value in options.items() if value is not None]:
        raise UsageError(f"{reason}: leave out {', '.join(given)}")
