"""Files in class folders, or beside a table that labels them."""

import csv
import io
import unicodedata
from collections import Counter
from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve.files import is_visible
from cnnserve.inputs.formats import IMAGE_FORMATS, format_of
from cnnserve.inputs.unpacking import files_under
from cnnserve_training.data.dataset import DataOptions, Kind, Part
from cnnserve_training.data.tables import named_label_column, read_text


def subfolders(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if each.is_dir() and is_visible(each.name))


def read_class_folders(folder: Path) -> Part:
    """Below a class folder, a subfolder is taken to hold one recording or subject, if the class has several."""
    files, labels, groups = [], [], []
    for own in subfolders(folder):
        grouped = len(subfolders(own)) > 2
        for file in map(Path, files_under([own])):
            files.append(file)
            labels.append(_label(own.name))
            below = file.relative_to(own).parts
            groups.append(below[0] if grouped and len(below) > 1 else str(file))
    if not files:
        raise UsageError(
            f"{folder} holds no class folders with files in them: put each class's files in its own folder"
        )
    return Part(files, labels, groups)


def read_manifest(manifest: Path, options: DataOptions) -> Part:
    """A table with a column of labels and one of file names, relative to its own folder."""
    text = read_text(manifest)
    rows = [
        [cell.strip() for cell in row] for row in csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.count))
    ]
    rows = [row for row in rows if any(row)]
    files = (column for row in rows[:50] for column, cell in enumerate(row) if _is_file(manifest.parent, cell))
    if (named := next(files, None)) is None:
        raise UsageError(f"{manifest} names no file that exists beside it")
    start = next((index for index, row in enumerate(rows) if named_label_column(row, None) is not None), 0)
    header, rows = rows[start], rows[start + 1 :]
    column = named_label_column(header, options.label_column)
    if column is None or not all(len(row) > max(column, named) and row[column] for row in rows):
        raise UsageError(f"{manifest} needs a label on each row, in a column named label, or else --label-column")
    return Part([manifest.parent / row[named] for row in rows], [_label(row[column]) for row in rows])


def _is_file(folder: Path, cell: str) -> bool:
    return len(cell.encode()) < 256 and (folder / cell).is_file()


def kind_of(files: list[Path]) -> Kind:
    """What most of the files are."""
    votes: Counter[bool] = Counter()
    for file in files[:: max(1, len(files) // 50)]:
        if file.is_file():
            with file.open("rb") as opened:
                votes[format_of(opened.read(512)) in IMAGE_FORMATS] += 1
    return "image" if votes[True] >= votes[False] else "signal"


def _label(name: str) -> str:
    # macOS stores an accent as a separate character, which would make one class look like two.
    return unicodedata.normalize("NFC", name.strip().encode(errors="replace").decode())
