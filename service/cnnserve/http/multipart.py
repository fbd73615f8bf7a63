"""Multipart bodies: files under any field name, and options as plain fields."""

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header

from cnnserve.effort import reserve
from cnnserve.errors import BadRequestError, first_line
from cnnserve.inputs.options import OPTION_NAMES
from cnnserve.limits import require_within

_MOST_FIELDS = 16
_HEADER_CHARSET = "latin-1"  # it decodes any bytes, so a file's name never costs the file


class _Parser(PushMultipartParser):  # type: ignore[misc]
    def _create_segment(self, headerlist: list[tuple[str, str]]) -> MultipartSegment:
        """The parser's hook for taking parts that are not form data, as in multipart/mixed."""
        return MultipartSegment(headerlist)


def read_multipart(body: bytes, content_type: bytes, most_items: int) -> tuple[list[tuple[str, bytes]], dict[str, str]]:
    """The files with their names, and the other fields."""
    reserve(len(body))  # the parts are copies
    files, fields = [], []
    for part, pieces in _parts(body, content_type, most_items):
        content = b"".join(pieces)
        if part.filename is None:
            fields.append((_text(part.name or ""), content))
        elif content or part.filename:  # a browser sends a file input that was left empty as a nameless file
            files.append((_text(part.filename), content))
    if not files:  # some clients send a file as a plain field
        files = [(name, content) for name, content in fields if name not in OPTION_NAMES]
    if not files:
        raise BadRequestError("the multipart body holds no file")
    return files, {name: content[:1000].decode(errors="replace") for name, content in fields if content}


def _text(header_value: str) -> str:
    return header_value.encode(_HEADER_CHARSET).decode(errors="replace")


def _parts(body: bytes, content_type: bytes, most_items: int) -> list[tuple[MultipartSegment, list[bytes]]]:
    stated = parse_options_header(content_type.decode(_HEADER_CHARSET))[1].get("boundary", "")
    # Some clients set the header by hand and so lose its boundary. The body's first line has it too.
    boundary = stated.encode(_HEADER_CHARSET) or body[2:80].partition(b"\r")[0]
    parts: list[tuple[MultipartSegment, list[bytes]]] = []
    try:
        for event in (parser := _Parser(boundary, header_charset=_HEADER_CHARSET)).parse(body):
            if isinstance(event, MultipartSegment):
                if len(parts) >= most_items + _MOST_FIELDS:
                    require_within(len(parts) + 1, most_items, "or more items", "max_items")
                parts.append((event, []))
            elif event:
                parts[-1][1].append(event)
    except MultipartError as error:
        raise BadRequestError(f"the multipart body is malformed: {first_line(error)}") from error
    try:
        parser.close()
    except MultipartError as error:
        raise BadRequestError("the multipart body is truncated: its closing boundary is missing") from error
    return parts
