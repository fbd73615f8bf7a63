"""Turns cells into numbers by a given layout, in blocks that bound memory and time. Nothing here guesses."""

import io
import json
import sys
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np
import simdjson

from cnnserve.arrays import Doubles
from cnnserve.effort import require_time_for, reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.apart import count_in_steps
from cnnserve.inputs.tables.layout import Layout, content_lines, is_content, trimmed

_BLOCK_CHARACTERS = 2**17  # NumPy holds the interpreter lock while it parses, so it gets a block at a time
_BYTES_PER_BLOCK_CHARACTER = 64  # while a block's cells are Python objects
_MOST_CELLS_PER_CHARACTER = 16  # short rows are filled out
_STEPS_PER_ROW = 50
_NUMBER_CHARACTERS = b"0123456789.eE+- "


def decode_text(data: bytes, errors: str = "replace") -> str:
    # One wide character widens them all, and the narrow text is alive while that is done.
    width = 1 if data.isascii() else 4 if b"\xf0" in data else 2
    reserve(len(data) * (width + (width > 1) + width * (b"\r" in data)))
    text = data.decode(json.detect_encoding(data), errors)
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


class Table:
    def __init__(self, text: str, layout: Layout) -> None:
        self.text = text
        self.layout = layout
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
            blocks.append(self._read_block(self.text[start:end], start))
            rows, start = rows + len(blocks[-1]), end
        return np.concatenate(blocks) if blocks else np.empty((0, len(self.numeric)))

    def rows(self) -> list[Row]:
        """In place of `values`, for a table of few lines that may be very long."""
        require_time_for(_STEPS_PER_ROW * self.lines)
        block_bytes = _BYTES_PER_BLOCK_CHARACTER * min(len(self.text), _BLOCK_CHARACTERS)
        reserve(sys.getsizeof(self.text) + 8 * len(self.text) + block_bytes)
        return [Row(self, offset, line) for offset, line in content_lines(self.text, self.layout.start)]

    def column(self, column: int, rows: slice = slice(None)) -> Doubles:
        return self.values[rows, bisect_left(self.numeric, column)]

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

    def require_short_lines(self) -> None:
        """Call it before any is split into cells."""
        for start in range(self.layout.start, len(self.text) - _BLOCK_CHARACTERS, _BLOCK_CHARACTERS):
            if self.text.find("\n", start, start + _BLOCK_CHARACTERS) < 0:
                raise BadInputError(f"line {self.line_number(start)} has over {_BLOCK_CHARACTERS:,} characters")

    def line_of(self, row: int) -> tuple[int, str]:
        """The number and text of the line that holds a row of `values`."""
        first = max(each for each in self._offset_of_row if each <= row)
        require_time_for(row - first)
        offset, line = next(islice(content_lines(self.text, self._offset_of_row[first]), row - first, None))
        return self.line_number(offset), line

    def line_number(self, offset: int) -> int:
        return 1 + count_in_steps(self.text, "\n") - count_in_steps(self.text, "\n", offset)

    def _bad_cell(self, row: int, column: int) -> BadInputError:
        number, line = self.line_of(row)
        name = f" ({self.name(column)[:40]})" if self.name(column) else ""
        place = f"line {number}" if self.width == 1 else f"line {number}, column {column}{name}"
        return _not_a_number(place, "".join(self.layout.cells(line)[column : column + 1]))

    def _read_block(self, block: str, start: int) -> Doubles:
        values = _read_at_once(block, self.layout)
        if values is None or values.shape[1] != self.width or self.numeric[-1] >= self.width:
            return self._read_cell_by_cell(block, start)
        return values if len(self.numeric) == self.width else values[:, self.numeric]

    def _read_cell_by_cell(self, block: str, start: int) -> Doubles:
        require_time_for(block.count("\n") * self.width)
        lines = [line for line in block.split("\n") if line and is_content(line)]
        if (count := len(lines) * len(self.numeric)) > len(block) // 2:
            if count > _MOST_CELLS_PER_CHARACTER * max(len(block), _BLOCK_CHARACTERS):
                raise BadInputError(f"some lines have {self.width} cells, but many have far fewer")
            reserve(16 * count)
        values = np.full((len(lines), len(self.numeric)), np.nan)
        layout = self.layout
        readers = [(column, layout.seconds if column in layout.clocks else layout.number) for column in self.numeric]
        most_cells = max(self.width, len(layout.example), len(layout.names))
        for row, line in enumerate(lines):
            cells = trimmed(layout.cells(line))
            if len(cells) > most_cells:
                number = self.line_number(start + f"\n{block}\n".index(f"\n{line}\n"))
                raise BadInputError(f"line {number} has {len(cells)} cells, but others have {self.width}")
            numbers = [read(cells[column]) for column, read in readers if column < len(cells)]
            values[row, : len(numbers)] = numbers
        return values


class Row:
    """One line of a table, however long, with its cells marked as in `Table.values`."""

    def __init__(self, table: Table, offset: int, line: str) -> None:
        self._table, self._offset, self._line = table, offset, line
        self.values = np.concatenate([self._read(stretch) for stretch in _stretches(line, table.layout)])

    def cell(self, column: int) -> str:
        require_time_for(column)
        layout = self._table.layout
        cells = (cell for stretch in _stretches(self._line, layout) for cell in layout.cells(stretch))
        return next(islice(cells, column, None), "")

    def bad_cell(self, column: int) -> BadInputError:
        number = self._table.line_number(self._offset)
        return _not_a_number(f"line {number}, column {column} (counting from 0)", self.cell(column))

    def _read(self, stretch: str) -> Doubles:
        layout = self._table.layout
        if (values := _read_at_once(stretch, layout)) is not None:
            return values.ravel()
        require_time_for(len(cells := layout.cells(stretch)))
        reserve(16 * cells.count(""))  # `Table.rows` reserved for cells of two characters or more
        return np.array([layout.number(cell) for cell in cells])


def _stretches(line: str, layout: Layout) -> Iterator[str]:
    """A line in blocks of whole cells."""
    delimiter, start = layout.delimiter or " ", 0
    while len(line) - start > _BLOCK_CHARACTERS:
        end = line.rfind(delimiter, start, start + _BLOCK_CHARACTERS)
        if end >= 0 and line.count('"', start, end) % 2:  # that delimiter is inside quotes
            end = line.rfind(delimiter, start, line.rfind('"', start, end))
        if end < 0:
            raise BadInputError(f"the cell that begins {line[start : start + 20]!r} does not end")
        yield line[start:end]
        start = end + 1
    yield line[start:].rstrip(delimiter + " ")  # empty cells there are padding, and would cost the quick way


def _read_at_once(block: str, layout: Layout) -> Doubles | None:
    """None unless the block is all numbers, in rows of one width."""
    if not block or block.isspace() or layout.clocks or (layout.decimal_comma and layout.delimiter == ","):
        return None
    block = (block.replace(",", ".") if layout.decimal_comma else block).rstrip("\n")
    if (values := _read_as_json(block.encode(errors="replace"), (layout.delimiter or " ").encode())) is not None:
        return values
    require_time_for(len(block) // 16)
    try:
        return np.loadtxt(block.split("\n"), delimiter=layout.delimiter, quotechar='"', comments=None, ndmin=2)
    except ValueError:
        return None


def _read_as_json(block: bytes, delimiter: bytes) -> Doubles | None:
    """Five times as fast as NumPy, where every cell is a number as JSON writes them."""
    marks = block.translate(None, _NUMBER_CHARACTERS.replace(delimiter, b"")) + b"\n"
    width = marks.index(b"\n") + 1
    if marks != (delimiter * (width - 1) + b"\n") * (len(marks) // width):
        return None
    try:
        listed = simdjson.Parser().parse(b"[%b]" % block.translate(bytes.maketrans(delimiter + b"\n", b",,")))
        return np.frombuffer(listed.as_buffer(of_type="d")).reshape(-1, width)  # type: ignore[union-attr]
    except ValueError, RuntimeError:
        return None


def _not_a_number(place: str, cell: str) -> BadInputError:
    return BadInputError(f"{place} is {cell[:40]!r}, not a finite number" if cell else f"{place} is empty")


def unpadded_length(series: Doubles) -> int:
    """Series of different lengths are published with NaN after the shorter ones. `series` is channels by samples."""
    length = int(series.shape[1])
    return length - int(np.argmin(np.isnan(series[:, ::-1]).all(axis=0))) if length else 0
