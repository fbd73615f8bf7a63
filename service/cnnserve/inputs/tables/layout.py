"""What a table of text is made of: lines, cells and numbers. Nothing here guesses."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cnnserve.effort import require_time_for
from cnnserve.errors import BadInputError

NUMBER = re.compile(r"[-+\u2212]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)
MISSING = re.compile(r"null|none|na|n/a|\?|#n/a|#[a-z/0]+[!?]", re.I)
CLOCK = re.compile(r"(?:(\d{1,2}):)?(\d{1,2}):(\d\d(?:[.,]\d+|:\d{3})?)")
_COMMENT = re.compile(r"""\s*"?(?:#(?!N/A|[A-Z/0]+[!?])|%|//|```|sep=)""")
_BLANK = re.compile(r"[\s,;|\x1a]*")
_FILLED = re.compile(r"[^\s,;|]")  # skips runs of blank lines without a step of Python for each
_STRETCH = 2**18  # of text searched at a time, since a search holds the interpreter lock


@dataclass(frozen=True)
class Layout:
    delimiter: str | None  # None: runs of spaces
    decimal_comma: bool = False
    start: int = 0  # where the first row of data begins in the text
    example: tuple[str, ...] = ()  # a typical row; of a very long one, its beginning
    numeric: tuple[int, ...] = ()
    clocks: tuple[int, ...] = ()  # the columns that hold times of day
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()

    def cells(self, line: str) -> list[str]:
        if '"' in line:
            spaced = line if self.delimiter else line.strip().replace("\t", " ")
            try:
                cells = next(csv.reader([spaced], delimiter=self.delimiter or " ", skipinitialspace=True))
            except csv.Error as error:
                raise BadInputError(f"the quotes in {line[:40]!r} are not closed") from error
        else:
            cells = line.split(self.delimiter)
        return [cell.strip().strip("'") for cell in cells]

    def number(self, cell: str) -> float:
        """NaN for a missing value, and infinity for one that cannot be read."""
        if NUMBER.fullmatch(cell) and (self.decimal_comma or "," not in cell):
            return float(cell.replace(",", ".").replace("\u2212", "-"))
        return math.nan if not cell or MISSING.fullmatch(cell) else math.inf

    def seconds(self, cell: str) -> float:
        if clock := CLOCK.search(cell):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(re.sub("[,:]", ".", clock[3]))
        return self.number(cell)


def is_content(line: str) -> bool:
    return not (_BLANK.fullmatch(line, 0, _STRETCH) or _COMMENT.match(line, 0, _STRETCH))


def content_lines(text: str, start: int = 0) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its offset."""
    skipped = 0
    while start < len(text):
        if not (filled := _FILLED.search(text, start, start + _STRETCH)):
            start += _STRETCH
            continue
        offset = text.rfind("\n", 0, filled.start()) + 1
        end = text.find("\n", offset)
        start = len(text) if end < 0 else end
        if is_content(line := text[offset:start]):
            yield offset, line
        else:
            require_time_for(skipped := skipped + 1)


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that trailing delimiters leave."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
