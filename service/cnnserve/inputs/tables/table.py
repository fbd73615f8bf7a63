"""Reads the cells of a table of text, naming the place of any that is not a finite number."""

import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
import simdjson
from numpy.typing import NDArray

from cnnserve.effort import require_time_for, reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.apart import count_in_steps
from cnnserve.inputs.tables.layout import Layout, content_lines, find_layout, is_content

CLOCK = re.compile(r"(?:(\d{1,2}):)?(\d{1,2}):(\d\d(?:[.,]\d+)?)")
_BLOCK_CHARACTERS = 2**17  # NumPy holds the interpreter lock while it parses, so it gets a block at a time
_BYTES_PER_BLOCK_CHARACTER = 64  # while a block's cells are Python objects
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

    @cached_property
    def width(self) -> int:
        """Without the empty cells that trailing delimiters leave."""
        _, first = next(content_lines(self.text, self.layout.start))
        return max(len(_trimmed(cells)) for cells in (self.layout.cells(first), list(self.layout.example)))

    @cached_property
    def numeric(self) -> list[int]:
        """Columns beyond the layout's example, which is cut short in a very wide table, count as numbers."""
        return [
            *(each for each in self.layout.numeric if each < self.width),
            *range(len(self.layout.example), self.width),
        ]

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

    def numbers(self, columns: list[int], clock: int | None = None) -> Doubles:
        """Rows by `columns`. The column numbered `clock` holds times of day, given as seconds."""
        readers = {column: _seconds if column == clock else self.layout.number for column in columns}
        most_cells = len(self.text) // 2 + 1
        if len(self.text) > _BLOCK_CHARACTERS:  # only then is a closer bound worth counting the lines
            most_cells = min((self.lines + 1) * len(columns), most_cells)
        reserve(16 * most_cells + _BYTES_PER_BLOCK_CHARACTER * min(len(self.text), _BLOCK_CHARACTERS))
        blocks = [np.empty((0, len(columns)))]
        line_number = self.text.count("\n", 0, self.layout.start) + 1
        for block in self._blocks():
            values = None if clock is not None else self._read_at_once(block, columns)
            blocks.append(self._read_cell_by_cell(block, line_number, columns, readers) if values is None else values)
            line_number += block.count("\n")
        return np.concatenate(blocks)

    def _blocks(self) -> Iterator[str]:
        start = self.layout.start
        while start < len(self.text):
            end = self.text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(self.text)
            yield self.text[start:end]
            start = end

    def _read_at_once(self, block: str, columns: list[int]) -> Doubles | None:
        """None unless the block is all finite numbers in rows of the right width."""
        if block.isspace() or (self.layout.decimal_comma and self.layout.delimiter == ","):
            return None
        block = (block.replace(",", ".") if self.layout.decimal_comma else block).rstrip("\n")
        if (values := self._read_as_json(block.encode(errors="replace"))) is not None:
            return values[:, columns]
        require_time_for(len(block) // 16)
        try:
            values = np.loadtxt(
                block.split("\n"), delimiter=self.layout.delimiter, quotechar='"', comments=None, ndmin=2
            )
        except ValueError:
            return None
        return values[:, columns] if values.shape[1] == self.width and np.isfinite(values[:, columns]).all() else None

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

    def _read_cell_by_cell(
        self, block: str, first_number: int, columns: list[int], readers: Mapping[int, Callable[[str], float]]
    ) -> Doubles:
        require_time_for(block.count("\n") * self.width)
        values = []
        for line_number, line in enumerate(block.split("\n"), start=first_number):
            if not line or not is_content(line):
                continue
            cells = _trimmed(self.layout.cells(line))
            if len(cells) > max(self.width, len(self.layout.example), len(self.layout.names)):
                raise BadInputError(f"{self._place(line_number)} has {len(cells)} cells, but others have {self.width}")
            for column in columns:
                cell = cells[column] if column < len(cells) else ""
                try:
                    if not math.isfinite(value := readers[column](cell)):
                        raise ValueError(cell)
                except ValueError:
                    problem = f"is {cell[:40]!r}, not a finite number" if cell else "is empty"
                    raise BadInputError(f"{self._place(line_number, column)} {problem}") from None
                values.append(value)
        return np.array(values).reshape(-1, len(columns))

    def _place(self, line_number: int, column: int | None = None) -> str:
        if column is None or self.width == 1:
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
        super().__init__(line_break.join(stretches), Layout(";", layout.decimal_comma, example=("0",)))

    def _place(self, line_number: int, column: int | None = None) -> str:
        return f"column {line_number - 1} (counting from 0)"


def _stretches(line: str, separator: str) -> Iterator[str]:
    """Like str.split, but only at a separator for each block."""
    start = 0
    while (end := line.find(separator, start + _BLOCK_CHARACTERS)) >= 0:
        yield line[start:end]
        start = end + len(separator)
    yield line[start:]


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _seconds(cell: str) -> float:
    if not (match := CLOCK.search(cell)):
        raise ValueError(cell)
    return int(match[1] or 0) * 3600 + int(match[2]) * 60 + float(match[3].replace(",", "."))
