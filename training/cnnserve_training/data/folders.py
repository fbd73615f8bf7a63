"""Files in class folders, or beside a table that labels them."""

import csv
import io
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve.files import is_visible
from cnnserve.inputs.formats import IMAGE_FORMATS, format_of
from cnnserve.inputs.unpacking import files_under
from cnnserve_training.data.dataset import DataOptions, Kind, Part
from cnnserve_training.data.tables import named_label_column, read_text
from cnnserve_training.options import option, refuse_given


def subfolders(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if each.is_dir() and is_visible(each.name))


def read_class_folders(folder: Path) -> Part:
    """Below a class folder, a subfolder is taken to hold one recording or subject, if the class has several."""
    files, labels, groups = [], [], []
    for class_folder in subfolders(folder):
        grouped = len(subfolders(class_folder)) > 2
        for file in map(Path, files_under([class_folder])):
            files.append(file)
            labels.append(_label(class_folder.name))
            below = file.relative_to(class_folder).parts
            groups.append(below[0] if grouped and len(below) > 1 else str(file))
    if not files:
        raise UsageError(
            f"{folder} holds no class folders with files in them: put each class's files in its own folder"
        )
    return Part(files, labels, groups)


def read_manifest(manifest: Path, options: DataOptions) -> Part:
    """A table with a column of labels and one of file names, relative to its own folder."""
    refuse_given(f"{manifest} is read for its files and labels only", group_column=options.group_column)
    rows = _filled_rows(read_text(manifest))
    naming_files = (column for row in rows[:50] for column, cell in enumerate(row) if _is_file(manifest.parent, cell))
    file_column = next(naming_files, None)
    if file_column is None:
        raise UsageError(f"{manifest} names no file that exists beside it")
    header_row = next((index for index, row in enumerate(rows) if named_label_column(row, None) is not None), 0)
    header, rows = rows[header_row], rows[header_row + 1 :]
    column = named_label_column(header, options.label_column)
    if column is None or not all(len(row) > max(column, file_column) and row[column] for row in rows):
        raise UsageError(
            f"{manifest} needs a label on each row, in a column named label, or else {option('label_column')}"
        )
    return Part([manifest.parent / row[file_column] for row in rows], [_label(row[column]) for row in rows])


def _filled_rows(text: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.count))
    rows = ([cell.strip() for cell in row] for row in reader)
    return [row for row in rows if any(row)]


def _is_file(folder: Path, cell: str) -> bool:
    return len(cell.encode()) < 256 and (folder / cell).is_file()


def kind_of_files(files: Sequence[Path | bytes]) -> Kind:
    """What most of the files are."""
    sample = files[:: max(1, len(files) // 50)]
    beginnings = [_beginning(file) for file in sample if isinstance(file, bytes) or file.is_file()]
    images = sum(format_of(each) in IMAGE_FORMATS for each in beginnings)
    return "image" if 2 * images >= len(beginnings) else "signal"


def _beginning(file: Path | bytes) -> bytes:
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as opened:
        return opened.read(512)


def _label(name: str) -> str:
    # macOS stores an accent as a separate character, which would make one class look like two.
    return unicodedata.normalize("NFC", name.strip().encode(errors="replace").decode())
