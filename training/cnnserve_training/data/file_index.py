"""Finds the file that a table's cell names: by its path, the end of its path, or its name, with or without a suffix."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

from cnnserve_training.data.dataset import Role
from cnnserve_training.data.listing import Listing, is_paperwork, role_of_folder, suffix_of

_SIDECARS = (".txt", ".json", ".csv")


class FileIndex:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing

    def named_by(self, cell: str) -> list[str]:
        """All that it could mean."""
        key = name_key(cell)
        found = self._by_ending.get(key)
        while not found and "/" in key:  # a path on another machine, which must end in a whole path here
            key = key.partition("/")[2]
            found = [file for file in self._by_ending.get(key, ()) if file.count("/") == key.count("/")]
        return found or []

    def meant_by(self, cell: str, table_folder: str, role: Role | None, label: str) -> list[str]:
        """Narrowed down by what the row and its table tell."""
        found = self.named_by(cell)
        if role != "test" and self._test_reuses_names and "/" not in name_key(cell):
            found = [file for file in found if _role_of(file) != "test"]
        if len(found) < 2:
            return found
        as_written = table_folder + cell.replace("\\", "/").removeprefix("./")
        clues: list[Callable[[str], bool]] = [
            lambda file: file == as_written,
            lambda file: file.startswith(table_folder),
            lambda file: _role_of(file) == (role or "train"),
            lambda file: label.casefold() in file.casefold().split("/")[:-1],
            lambda file: suffix_of(file) not in _SIDECARS,
            lambda file: file.endswith(cell),
        ]
        for clue in clues:
            found = list(filter(clue, found)) or found
            if len(found) == 1:
                break
        return found

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for file in self.listing.files:
            if is_paperwork(file):
                continue
            ending, suffix = name_key(file), suffix_of(file)
            while ending:
                index[ending].append(file)
                if suffix:
                    index[_unpadded(ending[: -len(suffix)])].append(file)
                ending = ending.partition("/")[2]
        return index

    @cached_property
    def _test_reuses_names(self) -> bool:
        """Then a file that is missing from the train folder must not be found in the test folder."""
        names: dict[bool, set[str]] = {True: set(), False: set()}
        for file in self.listing.files:
            if suffix_of(file) not in _SIDECARS or any(map(str.isdigit, file)):  # not each part's own table
                names[_role_of(file) == "test"].add(file.rpartition("/")[2])
        return not names[True].isdisjoint(names[False])


def name_key(name: str) -> str:
    """What stays the same between operating systems."""
    return _unpadded(unicodedata.normalize("NFC", name).casefold().replace("\\", "/").removeprefix("./"))


def _unpadded(name: str) -> str:
    """A spreadsheet saves the id 007 as 7."""
    return name.lstrip("0") or "0" if name.isdigit() else name


def _role_of(file: str) -> Role | None:
    return role_of_folder(file.rpartition("/")[0])
