"""Works out what kind of data set a path leads to."""

from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve.files import is_visible
from cnnserve_training.data.arrays import read_npz
from cnnserve_training.data.dataset import DataOptions, Dataset, Kind, Part, Role, role_named
from cnnserve_training.data.folders import kind_of_files, read_class_folders, read_manifest, subfolders
from cnnserve_training.data.heartbeats import download_mitdb, find_heartbeats
from cnnserve_training.data.published import DOWNLOADS, download_published, find_cifar, find_idx
from cnnserve_training.data.synthetic import GENERATED
from cnnserve_training.data.tables import read_table
from cnnserve_training.notes import note_left_out
from cnnserve_training.options import option

_TABLES = (".csv", ".tsv", ".txt", ".npz")  # in order of preference: the UCR archive ships each table in several forms
_Found = tuple[Kind, dict[Role, Part]]


def open_dataset(path: Path | None, named: str | None, options: DataOptions) -> Dataset:
    """`named` is the data set that a recipe or a card names. `path` may be a folder that holds it."""
    generated = named if path is None else str(path)
    if generated in GENERATED and not (path and path.exists()):
        options.refuse_table_options()
        return GENERATED[generated]()
    path = _downloaded(named) if path is None else _located(path, named)
    if published := find_cifar(path) or find_idx(path) or find_heartbeats(path):
        options.refuse_table_options()
        return published
    kind, parts = _read_file(path, options) if path.is_file() else _read_folder(path, options)
    return Dataset(path.resolve().stem, kind, parts)


def _downloaded(named: str | None) -> Path:
    if named == "mitdb":
        return download_mitdb()
    if named in DOWNLOADS:
        return download_published(named)
    raise UsageError(
        f"say what to train on with {option('data')}: class folders, a table with a label column, or an NPZ file"
    )


def _located(path: Path, named: str | None) -> Path:
    if not path.exists():
        raise UsageError(f"{path} does not exist")
    if named and named in (*DOWNLOADS, "mitdb") and (path / named).is_dir():
        return path / named
    return path


def _read_file(path: Path, options: DataOptions) -> _Found:
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise UsageError(f"{path} is a spreadsheet: export it as CSV UTF-8")
    if path.suffix.lower() == ".npz":
        options.refuse_table_options()
        return read_npz(path, options.kind)
    return "signal", {"train": read_table(path, options)}


def _read_folder(folder: Path, options: DataOptions) -> _Found:
    inner = subfolders(folder)
    folder_of = {role: each for each in inner if (role := role_named(each.name)) and subfolders(each)}
    if folder_of:
        for other in inner:
            if other not in folder_of.values():
                note_left_out(str(other), "it is not a train, val or test folder with class folders in it")
        return _read_class_folders(folder_of, options)
    if len(inner) > 1:
        return _read_class_folders({"train": folder}, options)
    if (folder / "labels.csv").is_file():
        return _with_kind({"train": read_manifest(folder / "labels.csv", options)})

    tables = _tables_in(folder)
    table_of = {role: each for each in reversed(tables) if (role := role_named(each.stem))}
    if table_of:
        return _read_tables(table_of, options)
    if len(tables) == 1 and not inner:
        return _read_file(tables[0], options)
    return _read_class_folders({"train": folder}, options)


def _tables_in(folder: Path) -> list[Path]:
    files = [each for each in sorted(folder.iterdir()) if is_visible(each.name)]
    return [file for suffix in _TABLES for file in files if file.suffix.lower() == suffix]


def _read_tables(table_of: dict[Role, Path], options: DataOptions) -> _Found:
    kinds, parts = [], {}
    for role, table in table_of.items():
        kind, own_parts = _read_file(table, options)
        kinds.append(kind)
        parts[role] = next(iter(own_parts.values()))
    return kinds[0], parts


def _read_class_folders(folder_of: dict[Role, Path], options: DataOptions) -> _Found:
    options.refuse_table_options()
    return _with_kind({role: read_class_folders(folder) for role, folder in folder_of.items()})


def _with_kind(parts: dict[Role, Part]) -> _Found:
    files = [item for part in parts.values() for item in part.items if isinstance(item, Path)]
    return kind_of_files(files), parts
