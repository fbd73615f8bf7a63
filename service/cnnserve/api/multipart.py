"""Multipart bodies: files under any field name, and options as plain fields."""

from dataclasses import dataclass, field

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from cnnserve.errors import BadRequestError, first_line
from cnnserve.inputs.options import OPTION_NAMES
from cnnserve.limits import require_within

_MOST_FIELDS = 16


@dataclass
class _Part:
    header_lines: list[bytes] = field(default_factory=list)
    pieces: list[bytes] = field(default_factory=list)


def read_multipart(body: bytes, content_type: bytes, most_items: int) -> tuple[list[tuple[str, bytes]], dict[str, str]]:
    """The files with their names, and the other fields."""
    files, fields = [], []
    for part in _parts(body, content_type, most_items):
        lines = (line.partition(b":") for line in b"".join(part.header_lines).split(b"\n"))
        _, about = parse_options_header(
            next((rest for key, _, rest in lines if key.lower() == b"content-disposition"), b"")
        )
        content = b"".join(part.pieces)
        if b"filename" not in about:
            fields.append((about.get(b"name", b"").decode(errors="replace"), content))
        elif content or about[b"filename"]:  # a browser sends a file input that was left empty as a nameless file
            files.append((about[b"filename"].decode(errors="replace"), content))
    if not files:  # some clients send a file as a plain field
        files = [(name, content) for name, content in fields if name not in OPTION_NAMES]
    if not files:
        raise BadRequestError("the multipart body holds no file")
    return files, {name: content[:1000].decode(errors="replace") for name, content in fields if content}


def _parts(body: bytes, content_type: bytes, most_items: int) -> list[_Part]:
    parts: list[_Part] = []
    ended: list[bool] = []

    def begin() -> None:
        if len(parts) >= most_items + _MOST_FIELDS:
            require_within(len(parts) + 1, most_items, "or more items", "max_items")
        parts.append(_Part())

    # Some clients set the header by hand and so lose its boundary. The body's first line has it too.
    boundary = parse_options_header(content_type)[1].get(b"boundary") or body[2:80].partition(b"\r")[0]
    try:
        MultipartParser(
            boundary,
            {
                "on_part_begin": begin,
                "on_header_field": lambda data, start, end: parts[-1].header_lines.append(data[start:end]),
                "on_header_value": lambda data, start, end: parts[-1].header_lines.append(b":" + data[start:end]),
                "on_header_end": lambda: parts[-1].header_lines.append(b"\n"),
                "on_part_data": lambda data, start, end: parts[-1].pieces.append(data[start:end]),
                "on_end": lambda: ended.append(True),
            },
        ).write(body)
    except FormParserError as error:
        raise BadRequestError(f"the multipart body is malformed: {first_line(error)}") from error
    if not ended:
        raise BadRequestError("the multipart body is truncated: its closing boundary is missing")
    return parts
