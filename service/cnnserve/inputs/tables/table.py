"""Reads the cells of a table of text, naming the place of any that is not a finite number."""

import io
import json
import math
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import simdjson
from numpy.typing import NDArray

from cnnserve.effort import require_time_for, reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.apart import count_in_steps
from cnnserve.inputs.tables.layout import (
    CLOCK,
    MISSING,
    NUMBER,
    Layout,
    content_lines,
    find_layout,
    is_content,
    trimmed,
)

_BLOCK_CHARACTERS = 2**17  # NumPy holds the interpreter lock while it parses, so it gets a block at a time
_BYTES_PER_BLOCK_CHARACTER = 64  # while a block's cells are Python objects
_MOST_CELLS_PER_CHARACTER = 16  # short rows are filled out
_NUMBER_CHARACTERS = b"0123456789.eE+- "

Doubles = NDArray[np.float64]


def decode_text(data: bytes, errors: str = "replace") -> str:
    # One wide character widens them all, and the narrow text is alive while that is done.
    width = 1 if data.isascii() else 4 if b"\xf0" in data else 2
    reserve(len(data) * (width + (width > 1) + width * (b"\r" in data)))
    text = data.decode(json.detect_encoding(data), errors)
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


class Table:
    def __init__(self, text: str, layout: Layout | None = None) -> None:
        self.text = text
        self.layout = layout or find_layout(text)
        self._offset_of_row: dict[int, int] = {}  # for the first row of each block that was read

    @cached_property
    def width(self) -> int:
        _, first = next(content_lines(self.text, self.layout.start))
        return max(len(trimmed(cells)) for cells in (self.layout.cells(first), list(self.layout.example)))

    @cached_property
    def numeric(self) -> list[int]:
        """With times of day. Columns beyond the layout's example, which is cut short if very wide, count too."""
        return sorted({*self.layout.numeric, *self.layout.clocks, *range(len(self.layout.example), self.width)})

    @cached_property
    def lines(self) -> int:
        """The line breaks from its first row on."""
        return count_in_steps(self.text, "\n", self.layout.start)

    def name(self, column: int) -> str:
        return self.layout.names[column] if column < len(self.layout.names) else ""

    def texts(self, column: int) -> list[str]:
        reserve(sys.getsizeof(self.text))
        lines = [line for _, line in content_lines(self.text, self.layout.start)]
        if broken := next((line for line in lines if line.count('"') % 2), None):
            raise BadInputError(f"a quote is left open in {broken[:40]!r}: a cell cannot hold a line break")
        return [row[column] if column < len(row) else "" for row in map(self.layout.cells, lines)]

    @cached_property
    def values(self) -> Doubles:
        """Rows by `numeric` columns, with NaN for a missing value and infinity for one that cannot be read."""
        most_cells = len(self.text) // 2 + 1
        if len(self.text) > _BLOCK_CHARACTERS:  # only then is a closer bound worth counting the lines
            most_cells = min((self.lines + 1) * len(self.numeric), most_cells)
        reserve(16 * most_cells + _BYTES_PER_BLOCK_CHARACTER * min(len(self.text), _BLOCK_CHARACTERS))
        blocks, rows, start = [], 0, self.layout.start
        while start < len(self.text):
            end = self.text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(self.text)
            self._offset_of_row[rows] = start
            values = self._read_at_once(block := self.text[start:end])
            blocks.append(self._read_cell_by_cell(block, start) if values is None else values)
            rows, start = rows + len(blocks[-1]), end
        return np.concatenate(blocks) if blocks else np.empty((0, len(self.numeric)))

    def numbers(self, columns: list[int], rows: slice = slice(None)) -> Doubles:
        """Columns by rows."""
        if columns == self.numeric:
            return self.values[rows].T
        reserve(8 * len(columns) * len(self.values[rows]))
        return self.values[rows].T[np.searchsorted(self.numeric, columns)]

    def finite_numbers(self, columns: list[int], rows: slice = slice(None)) -> Doubles:
        numbers = self.numbers(columns, rows)
        if np.count_nonzero(finite := np.isfinite(numbers)) < finite.size:
            row, place = divmod(int(finite.T.argmin()), len(columns))
            raise self._bad_cell(row + (rows.start or 0), columns[place])
        return numbers

    def _bad_cell(self, row: int, column: int) -> BadInputError:
        first = max(each for each in self._offset_of_row if each <= row)
        require_time_for(row - first)
        offset, line = next(islice(content_lines(self.text, self._offset_of_row[first]), row - first, None))
        cell = "".join(self.layout.cells(line)[column : column + 1])
        problem = f"is {cell[:40]!r}, not a finite number" if cell else "is empty"
        return BadInputError(f"{self._place(self.line_number(offset), column)} {problem}")

    def line_number(self, offset: int) -> int:
        return 1 + count_in_steps(self.text, "\n") - count_in_steps(self.text, "\n", offset)

    def _read_at_once(self, block: str) -> Doubles | None:
        """None unless the block is all numbers, in rows of the right width."""
        if block.isspace() or self.layout.clocks or (self.layout.decimal_comma and self.layout.delimiter == ","):
            return None
        block = (block.replace(",", ".") if self.layout.decimal_comma else block).rstrip("\n")
        if (values := self._read_as_json(block.encode(errors="replace"))) is None:
            require_time_for(len(block) // 16)
            try:
                lines = block.split("\n")
                values = np.loadtxt(lines, delimiter=self.layout.delimiter, quotechar='"', comments=None, ndmin=2)
            except ValueError:
                return None
        if values.shape[1] != self.width or self.numeric[-1] >= self.width:
            return None
        return values if len(self.numeric) == self.width else values[:, self.numeric]

    def _read_as_json(self, block: bytes) -> Doubles | None:
        """Five times as fast as NumPy, where every cell is a number as JSON writes them."""
        delimiter = (self.layout.delimiter or " ").encode()
        marks = block.translate(None, _NUMBER_CHARACTERS.replace(delimiter, b"")) + b"\n"
        if marks != (delimiter * (self.width - 1) + b"\n") * (len(marks) // self.width):
            return None
        try:
            listed = simdjson.Parser().parse(b"[%b]" % block.translate(bytes.maketrans(delimiter + b"\n", b",,")))
            return np.frombuffer(listed.as_buffer(of_type="d")).reshape(-1, self.width)  # type: ignore[union-attr]
        except (ValueError, RuntimeError):
            return None

    def _read_cell_by_cell(self, block: str, start: int) -> Doubles:
        require_time_for(block.count("\n") * self.width)
        lines = [line for line in block.split("\n") if line and is_content(line)]
        if (count := len(lines) * len(self.numeric)) > len(block) // 2:
            if count > _MOST_CELLS_PER_CHARACTER * max(len(block), _BLOCK_CHARACTERS):
                raise BadInputError(f"some lines have {self.width} cells, but many have far fewer")
            reserve(16 * count)
        values = np.full((len(lines), len(self.numeric)), np.nan)
        most_cells = max(self.width, len(self.layout.example), len(self.layout.names))
        for row, line in enumerate(lines):
            cells = trimmed(self.layout.cells(line))
            if len(cells) > most_cells:
                number = self.line_number(start + f"\n{block}\n".index(f"\n{line}\n"))
                raise BadInputError(f"line {number} has {len(cells)} cells, but others have {self.width}")
            numbers = [self._number(cells[column], column) for column in self.numeric if column < len(cells)]
            values[row, : len(numbers)] = numbers
        return values

    def _number(self, cell: str, column: int) -> float:
        if column in self.layout.clocks and (clock := CLOCK.search(cell)):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(re.sub("[,:]", ".", clock[3]))
        if NUMBER.fullmatch(cell) and (self.layout.decimal_comma or "," not in cell):
            return float(cell.replace(",", ".").replace("\u2212", "-"))
        return math.nan if not cell or MISSING.fullmatch(cell) else math.inf

    def _place(self, line_number: int, column: int) -> str:
        if self.width == 1:
            return f"line {line_number}"
        return f"line {line_number}, column {column}" + (f" ({name[:40]})" if (name := self.name(column)) else "")


class Row(Table):
    """A table of one row, turned into a column so that it is read in blocks however long it is."""

    width = 1

    def __init__(self, line: str, layout: Layout) -> None:
        reserve(3 * sys.getsizeof(line))
        delimiter = layout.delimiter or " "
        line = line.rstrip().rstrip(delimiter + " ")
        between_cells = '","' if layout.decimal_comma and delimiter == "," else delimiter
        line_break = between_cells.replace(delimiter, "\n")
        empty_cell = re.compile(rf"(^|{re.escape(delimiter)}) *(?={re.escape(delimiter)}|$)")
        stretches = []
        for stretch in _stretches(line, between_cells):
            if layout.delimiter:  # an empty cell must not become a blank line, which would be skipped
                stretches.append(empty_cell.sub(r'\1""', stretch).replace(between_cells, line_break))
            elif cells := stretch.split():
                stretches.append("\n".join(cells))
        super().__init__(line_break.join(stretches), Layout(";", layout.decimal_comma, example=("0",), numeric=(0,)))

    def _place(self, line_number: int, column: int) -> str:
        return f"column {line_number - 1} (counting from 0)"


def _stretches(line: str, separator: str) -> Iterator[str]:
    """Like str.split, but only at a separator for each block."""
    start = 0
    while (end := line.find(separator, start + _BLOCK_CHARACTERS)) >= 0:
        yield line[start:end]
        start = end + len(separator)
    yield line[start:]


def unpadded_length(series: Doubles) -> int:
    """Series of different lengths are published with NaN after the shorter ones. `series` is channels by samples."""
    length = int(series.shape[1])
    return length - int(np.argmin(np.isnan(series[:, ::-1]).all(axis=0))) if length else 0
