"""A text file with one label a line, where each may stand beside its number or its WordNet id."""

import csv
import re
from itertools import dropwhile

from cnnserve.errors import UsageError

_NUMBER_FIRST = re.compile(r'"?(?P<number>[0-9]{1,9})(?:\.0)?"?(?P<gap> *[:,;=|\t]|[.)] | - | )\s*(?P<name>\S.*)')
_NUMBER_LAST = re.compile(r"(?P<name>.*\S)(?P<gap>[:,;=|\t]) *(?P<number>[0-9]{1,9})")
_SYNSET_FIRST = re.compile(r"n[0-9]{8}[\s:,;]+(?=\S)")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_EMPTY_CELLS = ",; \t\r"


def labels_in_lines(text: str, source: str) -> list[str]:
    lines = [content for line in text.replace("\r", "\n").split("\n") if (content := _content(line))]
    if len(lines) == 1:  # no model has one class, so this is a row of them
        return next(csv.reader(lines, skipinitialspace=True))
    names = [_unquoted(name) for name in _numbered(lines, source) or lines]
    if all(_SYNSET_FIRST.match(name) for name in names):
        return [_unquoted(_SYNSET_FIRST.sub("", name, count=1)) for name in names]
    return names


def _content(line: str) -> str:
    """Without a spreadsheet's empty cells, unless such a mark is itself the label."""
    line = line.strip()
    return line if len(line) == 1 else _unquoted(line.strip(_EMPTY_CELLS))


def _numbered(lines: list[str], source: str) -> list[str] | None:
    """The names in the order of their numbers, if the numbers are the classes' and not part of the names."""
    lines = [line for line in lines if line.strip(_EMPTY_CELLS) and not line.startswith(("#", "```"))]
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = list(dropwhile(lambda match: match is None, map(pattern.fullmatch, lines)))
        titles = lines[: len(lines) - len(matches)]
        rows = sorted((each for each in matches if each), key=lambda row: int(row["number"]))
        if len(rows) < len(matches) or len({row["name"] for row in rows}) < 2:  # as in "1 mg", "2 mg"
            continue
        numbers, only_spaces = [int(row["number"]) for row in rows], all(row["gap"] == " " for row in rows)
        from_0, from_1 = (numbers == list(range(first, first + len(rows))) for first in (0, 1))
        if from_0 or (from_1 and not only_spaces):
            if titles and not only_spaces and titles[-1].count(rows[0]["gap"]) > 1:
                raise UsageError(f"{source} has the columns {titles[-1]!r}: keep only the number and the label")
            return [row["name"] for row in rows]
        if not titles and (from_1 or not only_spaces):
            raise UsageError(
                f"{source} has lines like {rows[0][0]!r}, but their numbers do not run from 0 to {len(rows) - 1}: "
                "number them so, or if the numbers are part of the labels, give those as a JSON list"
            )
    return None


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell
