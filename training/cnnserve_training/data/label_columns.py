"""One table that labels files: its rows, and what each of its columns is for."""

import csv
import io
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve_training.data.dataset import BETWEEN_LABELS, DataOptions, Role, joined_labels, label_text, role_named
from cnnserve_training.data.file_index import FileIndex
from cnnserve_training.data.name_patterns import pattern_option
from cnnserve_training.data.tables import named_label_column, read_text
from cnnserve_training.options import option

Row = list[str]

_BYTES_PEEKED, _ROWS_PEEKED = 2**16, 200
_ID_NAME = re.compile(r"(?!.*(?:class|label|category))(?:.*id|id[ _].*|.*(?:file|image|img|name|path).*)", re.I)
_GROUP_NAME = re.compile(r"(?:subject|patient|person|participant|speaker|user|lesion|session)[ _]?(?:id|name)?", re.I)
_SPLIT_NAME = re.compile(r"split|set|subset|part|partition|usage|phase|data[ _]?set", re.I)
_FRACTION = re.compile(r"-?\d*[.,]\d+")
_NO_LABEL = re.compile(r"nan|#?n/a|null|\?|#\S+[!?]", re.I)


def peek(path: Path) -> list[Row]:
    """The first rows of any file, to see what it is."""
    with path.open("rb") as file:
        start = file.read(_BYTES_PEEKED)
    try:
        return _rows_in(start.decode(json.detect_encoding(start), "replace"))[:_ROWS_PEEKED]
    except csv.Error:
        return []


def _rows_in(text: str) -> list[Row]:
    lines = text[:_BYTES_PEEKED].splitlines()
    lines_with = {mark: sum(mark in line for line in lines) for mark in "\t,;| "}
    delimiter = max("\t,;|", key=lambda mark: lines_with[mark])
    if 2 * lines_with[delimiter] < lines_with[" "]:  # `PATH LABEL`, as Caffe has it
        rows = [line.rsplit(maxsplit=1) for line in text.splitlines()]
    else:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [row for row in stripped if any(row)]


@dataclass(frozen=True)
class Heading:
    file_column: int
    header: Row  # empty if there is none
    first_row: int


def find_heading(rows: list[Row], index: FileIndex, wanted: str | None, is_named_for_labels: bool) -> Heading | None:
    """None unless a column of these first rows names files."""
    found: list[tuple[tuple[bool, int, bool], Heading]] = []
    for column in range(max(map(len, rows), default=0)):
        cells = [row[column] if column < len(row) else "" for row in rows]
        hits = [number for number, cell in enumerate(cells) if cell and index.named_by(cell)]
        named = {cells[number] for number in hits}
        if len(named) < (1 if is_named_for_labels else len(rows) // 2) or not hits:
            continue
        heading = _heading_above(rows, hits[0], column)
        name = heading.header[column] if column < len(heading.header) else ""
        are_numbers = all(map(str.isdigit, named))  # which could as well be classes, samples or row numbers
        if wanted is not None:
            fits = wanted in (name, str(column))
        else:
            fits = not are_numbers or (bool(_ID_NAME.fullmatch(name)) if heading.header else is_named_for_labels)
        if fits:
            found.append(((not are_numbers, len(named), bool(re.search("file|im", name, re.I))), heading))
    return max(found, key=lambda each: each[0])[1] if found else None


def _heading_above(rows: list[Row], first_hit: int, column: int) -> Heading:
    """Titles may stand above the header, and rows whose files are missing below it."""
    above = list(enumerate(rows[:first_hit]))
    named = [number for number, row in above if len(row) > 1 and named_label_column(row, None) is not None]
    filled = [sum(map(bool, row)) for row in rows]
    wide = [number for number, row in above if len(row) > column and filled[number] >= min(filled[first_hit], 2)]
    worded = [number for number in wide if not re.search(r"\d|\.\w{3,4}$", rows[number][column])]
    if headers := [number for number in named if number in worded] or named or worded:
        header = max(headers, key=filled.__getitem__)
        return Heading(column, rows[header], header + 1)
    return Heading(column, [], min(wide, default=first_hit))


class LabelTable:
    def __init__(self, path: Path, heading: Heading, index: FileIndex, options: DataOptions) -> None:
        self.path, self._options, self._file_column = path, options, heading.file_column
        try:
            rows = _rows_in(read_text(path))[heading.first_row :]
        except csv.Error as error:
            raise UsageError(f"{path} is not a valid CSV file: {error}") from error
        self._rows: list[Row] = []
        self.missing: list[str] = []  # these rows, among them any of units or totals, say nothing about the columns
        for row in rows:
            cell = row[self._file_column] if self._file_column < len(row) else ""
            if cell and index.named_by(cell):
                self._rows.append(row)
            elif row != heading.header:  # tables get joined end to end
                self.missing.append(cell or ", ".join(row))
        self._has_header = bool(heading.header)
        self.names = heading.header or [""] * max(map(len, self._rows), default=0)
        if long := next((row for row in self._rows if any(row[len(self.names) :])), None):
            raise UsageError(f"{path}: the row of {long[self._file_column]} has more cells than the header has names")
        self.files = self._cells(self._file_column)

    @cached_property
    def roles(self) -> list[Role | None]:
        if self._split_column is None:
            return [None] * len(self._rows)
        cells = self._cells(self._split_column)
        role_of = {cell: role_named(cell) for cell in set(cells)}
        return [role_of[cell] for cell in cells]

    @cached_property
    def groups(self) -> list[str] | None:
        if self.group_column is None:
            return None
        groups = list(map(label_text, self._cells(self.group_column)))
        if "" in groups and self._options.group_column:
            raise UsageError(f"{self.path}: {self.files[groups.index('')]} has no {self.name_of(self.group_column)}")
        return groups

    @cached_property
    def group_column(self) -> int | None:
        if self._options.group_column is not None:
            return self._column_called(self._options.group_column)
        likely = (column for column, name in enumerate(self.names) if _GROUP_NAME.fullmatch(name))
        return next((column for column in likely if column not in (self._file_column, self._named_column)), None)

    @cached_property
    def only_lists_files(self) -> bool:
        """Perhaps with the groups that were asked for."""
        return not self._other_columns and (self.group_column is None or self._options.group_column is not None)

    @cached_property
    def label_columns(self) -> list[int]:
        """One that holds labels, or one for each class, or none if that is unclear."""
        others, named = self._other_columns, self._named_column
        if named is not None and self._options.label_column is not None:
            return [named]
        marking = [column for column in others if self._has_header and self._holds_marks(column)]
        if len(marking) > 1 and (named is None or named in marking):  # a class may be called `target` or `y`
            has_nothing_else = named is None and marking == others
            if has_nothing_else or self._options.multi_label or all(sum(marks) == 1 for marks in self._marks(marking)):
                return marking
        if named is not None:
            return [named]
        return others if len(others) == 1 and self._could_hold_classes(others[0]) else []

    def labels(self) -> list[str]:
        """Empty for a row whose label is unknown. Several, or none, are joined."""
        if not self.label_columns:
            self._refuse_stray_mark()
            raise UsageError(
                f"{self.path} names files, but which of its columns ({self._listed}) holds the labels is unclear: "
                f"give {option('label_column')}, or {pattern_option('{label}/*')} if the folders are the classes"
            )
        if len(self.label_columns) > 1:
            return self._marked_labels()
        cells = self._cells(self.label_columns[0])
        are_tags = self.names[self.label_columns[0]].casefold() == "tags"

        def label_of(cell: str) -> str:
            if _NO_LABEL.fullmatch(cell):
                return ""
            if are_tags and not re.search(r"[;|,]", cell):
                return joined_labels(cell.split())
            return label_text(cell) or BETWEEN_LABELS

        by_cell = {cell: label_of(cell) for cell in set(cells)}
        return [by_cell[cell] for cell in cells]

    def name_of(self, column: int) -> str:
        return self.names[column] or str(column)

    def _marked_labels(self) -> list[str]:
        names, labels = list(map(self.name_of, self.label_columns)), []
        for marks in self._marks(self.label_columns):
            marked = [name for name, mark in zip(names, marks, strict=True) if mark and name != "Unlabeled"]
            labels.append(joined_labels(marked))
        return labels

    def _could_hold_classes(self, column: int) -> bool:
        """Not measurements, and not something that differs for every file."""
        values = set(map(label_text, set(self._cells(column))))
        return len(values) < max(3, len(self._rows)) and not any(map(_FRACTION.fullmatch, values))

    def _refuse_stray_mark(self) -> None:
        """Names the cell, where a few keep the columns from being one for each class."""
        cells = [(row, column, cell) for column in self._other_columns for row, cell in enumerate(self._cells(column))]
        stray = [each for each in cells if _mark_in(each[2]) is None]
        if len(self._other_columns) > 1 and 0 < len(stray) <= len(self._rows) / 4:
            row, column, cell = stray[0]
            raise UsageError(f"{self.path}: {self.files[row]} has {cell!r} under {self.name_of(column)}, not 0 or 1")

    @property
    def _listed(self) -> str:
        return ", ".join(map(self.name_of, range(min(len(self.names), 12))))

    @cached_property
    def _named_column(self) -> int | None:
        if self._options.label_column is not None:
            return self._column_called(self._options.label_column)
        return named_label_column(self.names, None)

    @cached_property
    def _split_column(self) -> int | None:
        likely = (column for column, name in enumerate(self.names) if _SPLIT_NAME.fullmatch(name))
        return next((column for column in likely if all(map(role_named, set(self._cells(column))))), None)

    @cached_property
    def _other_columns(self) -> list[int]:
        """Those that could hold labels. pandas writes row numbers under no name."""
        taken = self._file_column, self._split_column, self.group_column
        named = (column for column, name in enumerate(self.names) if name or not self._has_header)
        return [column for column in named if column not in taken and any(self._cells(column))]

    def _column_called(self, wanted: str) -> int | None:
        try:
            return named_label_column(self.names, wanted)
        except UsageError as error:
            raise MissingColumnError(f"{self.path} has no column {wanted!r}: it has {self._listed}") from error

    def _cells(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for row in self._rows]

    def _holds_marks(self, column: int) -> bool:
        return all(_mark_in(cell) is not None for cell in set(self._cells(column)))

    def _marks(self, columns: list[int]) -> list[tuple[bool, ...]]:
        by_column = list(map(self._cells, columns))
        mark_of = {cell: bool(_mark_in(cell)) for cells in by_column for cell in set(cells)}
        return list(zip(*(map(mark_of.__getitem__, cells) for cells in by_column), strict=True))


def _mark_in(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".") or 0))
    except ValueError:
        return {"false": False, "true": True}.get(cell.casefold())


class MissingColumnError(UsageError):
    """An option names a column that the table lacks."""
