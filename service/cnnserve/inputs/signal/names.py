"""Finding columns by name, pattern or number. `names` has each column's number and its name, which may be empty."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from cnnserve.effort import require_time_for
from cnnserve.errors import BadInputError

_MOST_TERMS, _MOST_PATTERNS, _LONGEST_PATTERN = 4096, 64, 200
_MERELY_NUMBERED = re.compile(r"(?:.*:)?\d+|")  # as pandas heads its columns, and as the rows of a matrix are called


class _Index:
    def __init__(self, names: dict[int, str]) -> None:
        require_time_for(len(names))
        self._names = names
        self._numbers: dict[str, list[int]] = defaultdict(list)
        for number, name in names.items():
            if name:
                self._numbers[folded(name)].append(number)

    def named(self, name: str) -> list[int]:
        """Case counts only where it tells columns apart."""
        found = self._numbers.get(folded(name), [])
        return [number for number in found if self._names[number] == name] or found

    def matching(self, term: str) -> list[int]:
        if (found := self.named(term)) or not is_pattern(term):
            return found
        require_time_for(_MOST_PATTERNS * len(self._names))
        pattern = folded(term).replace("[", "[[]")  # brackets hold units, as in `x [mV]`
        return [number for number, name in self._names.items() if name and fnmatchcase(folded(name), pattern)]


def folded(name: str) -> str:
    return name.strip().casefold()


def is_pattern(term: str) -> bool:
    return ("*" in term or "?" in term) and len(term) <= _LONGEST_PATTERN


def terms_of(column: str) -> list[str]:
    return [term.strip() for term in column.split(",", _MOST_TERMS)]


def is_by_number(column: str) -> bool:
    return all(term.isdecimal() for term in terms_of(column))


def are_unnamed(names: Iterable[str]) -> bool:
    return all(map(_MERELY_NUMBERED.fullmatch, names))


def columns_called(names: dict[int, str], column: str) -> list[int]:
    """Those that a caller's `column` asks for. A pattern stands for all that match it."""
    index, numbers = _Index(names), {str(number): [number] for number in names}
    terms = [column.strip()] if index.named(column) else terms_of(column)
    if sum(map(is_pattern, terms)) > _MOST_PATTERNS:
        raise BadInputError(f"`column` has over {_MOST_PATTERNS} patterns")
    chosen = []
    for term in terms:
        found = index.matching(term) or numbers.get(term)
        if not found or (len(found) > 1 and not is_pattern(term)):
            problem = "several columns are named" if found else "there is no column of values"
            raise BadInputError(f"{problem} {term[:40]!r}: choose from {listed(names)}")
        chosen += found
    return chosen


def match_each(names: dict[int, str], terms: Sequence[str]) -> list[int] | None:
    """A column of its own for each name or pattern, if there is just one way to give that."""
    index = _Index(names)
    chosen = [found[0] for found in map(index.matching, terms) if len(found) == 1]
    return chosen if len(set(chosen)) == len(terms) else None


def why_unmatched(names: dict[int, str], terms: Sequence[str]) -> str:
    index = _Index(names)
    for term in terms:
        if len(found := index.matching(term)) != 1:
            return f"there {'are several' if found else 'is no'} {term!r}"
    return "one column fits two of them"


def listed(names: dict[int, str]) -> str:
    shown = [f"{number} ({name[:40]})" if name else str(number) for number, name in list(names.items())[:20]]
    return ", ".join(shown) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
