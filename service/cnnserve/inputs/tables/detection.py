"""Guesses a table's layout. A typical line shows its columns; the lines above the first like it are its header."""

import re
from itertools import accumulate, islice

from cnnserve.effort import require_time_for
from cnnserve.errors import BadInputError
from cnnserve.inputs.tables.layout import CLOCK, MISSING, NUMBER, Layout, content_lines, trimmed

_NUMBER_LIKE = re.compile(r"[-+(]?[$€£]?\d{1,12}(?:[\s',.]\d{3})*(?:[.,]\d+)?(?:[-)]|\s?[a-zµμ°%€]{1,3})?", re.I)
_NEARLY_NUMBER = re.compile(r"^$|^\W*\d|^.{0,16}\d\W\d|^nan$", re.I)
_UNIT = re.compile(
    r"|[(\[].*[)\]]|[-%g]|°?[cf]|[kmnuµμ\ufffd]?(?:[vast]|hz|pa|sec)|\w*(?:volt|second)s?|deg|rad|\w+/s.{0,2}|h+:[ms:.]+",
    re.I,
)
_SPLIT_NUMBER = re.compile(r"[-+\u2212]?(?:0|[1-9]\d*)(?:,(\d+)(?:e[-+]?\d+)?)?", re.I)
_PLAIN_COLUMN = re.compile(r"(?:[^\d\n]{0,200}+\n)?(?:-?+[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?+[0-9]++)?+\n){200}")
_ENOUGH_LINES = 30  # of plain data, beyond as many as there were titles
_HEAD_LINES, _HEAD_CHARACTERS, _LINE_CHARACTERS = 200, 2**18, 2**14


def find_layout(text: str) -> Layout:
    head = _head(text)
    lines = list(head.values())
    middle = _line_of_middle_digit(lines)
    delimited = Layout(_delimiter(lines[middle], lines))
    rows = [delimited.cells(line) for line in lines]
    require_time_for(sum(map(len, rows)))
    example = rows[middle]
    numeric = _numeric_columns([row for row in rows[middle : middle + 5] if len(row) == len(example)])
    first = _first_row_of_data(rows, example, numeric)
    if first is None:
        raise BadInputError(f"the text is not a table of plain numbers: a typical line is {lines[middle][:60]!r}")
    start = list(head)[first]
    names, units = _header(rows[:first], len(trimmed(example)), numeric)
    return Layout(
        delimited.delimiter,
        decimal_comma=_has_decimal_commas(delimited, rows[first:]),
        start=start,
        example=tuple(example),
        numeric=tuple(numeric),
        clocks=tuple(column for column, cell in enumerate(example) if ":" in cell and CLOCK.search(cell)),
        names=names or _commented_header(text[:start], delimited, len(example)),
        units=units,
    )


def _head(text: str) -> dict[int, str]:
    """The first lines by their offsets, until data clearly outweighs whatever is above it."""
    head, size, numbers = {}, 0, 0
    # Below a name at most, a column of plain numbers leaves nothing for further lines to settle.
    for offset, line in islice(content_lines(text), 3 if _PLAIN_COLUMN.match(text) else _HEAD_LINES):
        if len(line) > _HEAD_CHARACTERS:  # a whole recording on one line
            line = re.sub(r"[,;\s][^,;\s]*$", "", line[:_LINE_CHARACTERS])
        head[offset] = line
        is_plain = line[-1].isdigit() and not line[0].isalpha() and not _SPLIT_NUMBER.fullmatch(line)
        numbers = numbers + 1 if is_plain else 0
        size += len(line)
        if numbers > _ENOUGH_LINES + (len(head) - numbers) or (size > _HEAD_CHARACTERS and len(head) > 4):
            break
    return head


def _line_of_middle_digit(lines: list[str]) -> int:
    """That line is data, however many titles or notes surround it."""
    digits = list(accumulate(len(re.findall(r"\d", line[:400])) for line in lines))
    if not any(digits):
        raise BadInputError("the text holds no numbers")
    return next(index for index, seen in enumerate(digits) if seen > digits[-1] / 2)


def _delimiter(typical: str, lines: list[str]) -> str | None:
    unquoted = re.sub(r'"[^"]*"', "x", typical)
    if mark := next((mark for mark in "\t;|" if mark in unquoted), None):
        return mark
    if _is_one_column_with_decimal_commas(lines) or re.fullmatch(r"\s*(?:-?\d+,\d+\s+)+-?\d+,\d+\s*", unquoted):
        return None
    return "," if "," in unquoted else None if len(unquoted.split()) > 1 else ";"


def _is_one_column_with_decimal_commas(lines: list[str]) -> bool:
    """`531,518` is two whole numbers, unless some line shows otherwise."""
    matches = [_SPLIT_NUMBER.fullmatch(line.strip()) for line in lines]
    first = next((index for index, match in enumerate(matches) if match), len(lines))
    fractions = [match[1] or "" for match in matches if match]
    if not any(fractions) or len(fractions) < 0.9 * (len(lines) - first) or len(fractions) < first:
        return False
    if any(re.match(r"-0,|.*,0\d", line.strip()) for line in lines[first:]):  # no whole number is written so
        return True
    is_under_one_name = first > 0 and "," not in lines[first - 1]
    wholes = [line.partition(",")[0] for line in lines[first:]]
    is_indexed = len(set(wholes)) == len(wholes)
    # Of longer fractions, one in ten would begin with a zero.
    return is_under_one_name and not is_indexed and max(map(len, fractions)) == 1


def _first_row_of_data(rows: list[list[str]], example: list[str], numeric: list[int]) -> int | None:
    """A setting such as `Version,2` has a number in the right column, but does not begin as the data does."""
    alike = (index for index, row in enumerate(rows) if _is_data(row, numeric) and _begin_alike(row, example))
    first = next(alike, None)
    while first and _belongs_to_data(rows[first - 1], rows[: first - 1], len(example), numeric):
        first -= 1
    return 1 if first == 0 and len(rows) > 1 and _counts_columns(rows[0], example, numeric) else first


def _begin_alike(row: list[str], other: list[str]) -> bool:
    return bool(re.search(r"\d", row[0])) == bool(re.search(r"\d", other[0])) and bool(row[0]) == bool(other[0])


def _belongs_to_data(row: list[str], above: list[list[str]], width: int, numeric: list[int]) -> bool:
    """A first row with a slip in it must be reported, not taken for a header."""
    if _is_data(row, numeric) or (width == 1 and row == [""]):  # how pandas writes a missing value
        return True
    cells = [row[column] for column in numeric if column < len(row)]
    if len(cells) < len(numeric) or not all(_NEARLY_NUMBER.search(cell) for cell in cells):
        return False
    is_under_header = any(len(header) == width and all(header[1:]) for header in above)
    return is_under_header or 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _is_data(row: list[str], numeric: list[int]) -> bool:
    filled = [row[column] for column in numeric if column < len(row) and row[column]]
    return bool(filled) and all(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell) for cell in filled)


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    """With those that only look like numbers, such as (1.5) or 3 mV: passing over one would read the wrong column."""
    return [
        column
        for column, cells in enumerate(zip(*rows, strict=True))
        if 2 * sum(bool(NUMBER.fullmatch(each) or _NUMBER_LIKE.fullmatch(each)) for each in cells) >= len(cells)
    ]


def _counts_columns(row: list[str], example: list[str], numeric: list[int]) -> bool:
    """pandas names columns 0, 1, 2..., after an empty cell if it writes its index."""
    cells = [row[column] for column in numeric if column < len(row) and row[column]]
    counting = bool(cells) and any(cells == [str(first + step) for step in range(len(cells))] for first in (0, 1))
    fractional = not all(example[column].lstrip("-").isdigit() for column in numeric)
    return counting and (row[0] == "" != example[0] or len(cells) >= 8 or (len(cells) >= 3 and fractional))


def _header(above: list[list[str]], width: int, numeric: list[int]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Names and units are the last lines above the data that fill its width. Titles fill less."""
    full = [row for row in above[-2:] if len(row) >= width - 1 and sum(map(bool, row)) > (width > 2)]
    if len(full) == 2 and min(map(len, full)) > numeric[-1]:
        upper, lower = ([row[column] for column in numeric] for row in full)
        is_repeated = len(set(lower)) < len(set(upper))
        if all(upper[1:]) and (is_repeated or 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in lower) >= len(lower)):
            return tuple(full[0]), tuple(full[1])
    if not full:
        return (), ()
    if len(full[-1]) == width - 1:  # R leaves out the name above its row numbers; of two columns, this is a title
        return (("", *full[-1]) if width > 2 else ()), ()
    return tuple(full[-1]), ()


def _commented_header(above: str, layout: Layout, width: int) -> tuple[str, ...]:
    """numpy.savetxt writes its header as a comment."""
    last = above[-_HEAD_CHARACTERS:].rstrip().rpartition("\n")[2]
    names = layout.cells(last.lstrip("#% ")) if last.startswith(("#", "%")) else []
    return tuple(names) if len(names) == width else ()


def _has_decimal_commas(layout: Layout, rows: list[list[str]]) -> bool:
    numbers = [cell for row in rows for cell in row[:64] if NUMBER.fullmatch(cell)]
    with_commas = [cell for cell in numbers if "," in cell]
    if not with_commas or any("." in cell for cell in numbers):
        return False
    grouped = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in with_commas)
    if grouped and len(with_commas) < len(numbers) and (layout.delimiter != ";" or len(rows[0]) == 1):
        raise BadInputError(f"{with_commas[0]!r} could be a decimal or thousands: save numbers without grouping")
    return True
