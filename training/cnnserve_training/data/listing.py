"""The files below a folder, from one walk, and the parts that labelled ones form."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from cnnserve.errors import UsageError
from cnnserve.files import UNSORTED_CAPTURES
from cnnserve.inputs.unpacking import files_under
from cnnserve_training.data.dataset import Part, Role, roles_in
from cnnserve_training.notes import note, note_left_out

_PAPERWORK = re.compile(
    r"\.(?:md|xml|html?|pdf|ya?ml|py|ipynb|docx?)$|(?:^|/)(?:readme|licen[cs]e)(?:[^/]*\.txt)?$", re.I
)
_LEAST_WORD = 3  # `A` and `a`, or `Aa` and `aa`, may well be two classes


class Labelled(NamedTuple):
    file: str  # as the listing has it
    label: str
    role: Role
    group: str | None = None


@dataclass(frozen=True)
class Listing:
    folder: Path
    files: list[str]  # relative to the folder, with / between the parts

    @classmethod
    def of(cls, folder: Path) -> Self:
        start = len(str(folder / "_")) - 1
        files = [file[start:].replace(os.sep, "/") for file in files_under([folder])]
        own_name = folder.resolve().name
        kept = [file for file in files if f"{own_name}/{file}".split("/")[-2] != UNSORTED_CAPTURES]
        if len(kept) < len(files):
            reason = "captured inputs have no labels until someone sorts them into class folders"
            if not kept:
                raise UsageError(f"{folder} holds only what a server captured: {reason}")
            note_left_out(f"{len(files) - len(kept):,} files in {UNSORTED_CAPTURES}", reason)
        return cls(folder, kept)

    @cached_property
    def own_files(self) -> list[str]:
        return [file for file in self.files if "/" not in file]

    @cached_property
    def subfolders(self) -> dict[str, Listing]:
        """Those that hold more than paperwork."""
        below = defaultdict(list)
        for file in self.files:
            name, _, rest = file.partition("/")
            if rest:
                below[name].append(rest)
        return {
            name: Listing(self.folder / name, files)
            for name, files in sorted(below.items())
            if not all(map(is_paperwork, files))
        }

    def parts(self, labelled: list[Labelled]) -> dict[Role, Part]:
        learned = Counter(each.label for each in labelled if each.role == "train")
        spelling = _one_spelling([*dict(learned.most_common()), *(each.label for each in labelled)])
        by_role: dict[Role, list[Labelled]] = defaultdict(list)
        for each in labelled:
            by_role[each.role].append(each)
        return {
            role: Part(
                [self.folder / each.file for each in own],
                [spelling[each.label] for each in own],
                [each.group or str(self.folder / each.file) for each in own] if any(x.group for x in own) else None,
            )
            for role, own in by_role.items()
        }

    def note_unused(self, labelled: list[Labelled], reason: str, besides: Iterable[str] = ()) -> None:
        """Once for each folder, of the files that are like the labelled ones."""
        used = {each.file for each in labelled}
        suffixes = {suffix_of(file) for file in used}
        used.update(besides)
        by_folder = defaultdict(list)
        for file in self.files:
            if file not in used and suffix_of(file) in suffixes and not is_paperwork(file):
                by_folder[file.rpartition("/")[0]].append(file)
        for folder, files in by_folder.items():
            name = self.folder / files[0] if len(files) == 1 else f"{len(files):,} files in {self.folder / folder}"
            note_left_out(str(name), reason)


def is_paperwork(file: str) -> bool:
    return bool(_PAPERWORK.search(file))


def suffix_of(file: str) -> str:
    _, dot, ending = file.rpartition("/")[2].rpartition(".")
    return dot and f".{ending.lower()}"


@lru_cache(maxsize=4096)
def role_of_folder(folder: str, label: str = "") -> Role | None:
    """The part that a relative path lies in. A folder that is named after the file's class is not a part."""
    named = (roles_in(name) for name in folder.split("/") if name.casefold() != label.casefold())
    return next((roles[0] for roles in named if len(roles) == 1), None)


def _one_spelling(labels: list[str]) -> dict[str, str]:
    """Each label's class: `Cat` is `cat`. The first spelling stands."""
    spelling: dict[str, str] = {}
    first_spelt: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        # macOS stores an accent as a separate character, which would make one class look like two.
        clean = unicodedata.normalize("NFC", label.strip(" \t\r\n\xa0").encode(errors="replace").decode())
        plain = unicodedata.normalize("NFKC", clean).casefold().rstrip(".")
        spelling[label] = first_spelt.setdefault(plain if len(clean) >= _LEAST_WORD else clean, clean)
        if spelling[label] != clean:
            note(f"the label {clean!r} is taken for {spelling[label]!r}")
    return spelling
