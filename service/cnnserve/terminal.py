"""Text for terminals and spreadsheets, where users' labels and file names must stay text."""

import re
from collections.abc import Sequence

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_OPTION = re.compile(r"`(top_k|sample_rate|hop|column|window)`")
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?!\d+(?:\.\d+)?$))")


def printable(text: object) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell. A plain number, such as -1, needs none."""
    return "'" + printable(text) if _FORMULA.match(text) else printable(text)


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def with_flags(message: str) -> str:
    """An error's `sample_rate`, as a command spells it."""
    return _OPTION.sub(lambda match: "--" + match[1].replace("_", "-"), message)
