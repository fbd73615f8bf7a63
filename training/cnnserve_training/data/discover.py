"""Works out what `--data` points at."""

from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve.files import is_visible
from cnnserve_training.data.arrays import read_npz
from cnnserve_training.data.dataset import DataOptions, Dataset, Kind, Part, Role, role_named
from cnnserve_training.data.folders import kind_of, read_class_folders, read_manifest, subfolders
from cnnserve_training.data.heartbeats import download_mitdb, find_heartbeats
from cnnserve_training.data.published import DOWNLOADS, download_published, find_cifar, find_idx
from cnnserve_training.data.synthetic import GENERATED
from cnnserve_training.data.tables import read_table
from cnnserve_training.notes import note

_TABLES = (".csv", ".tsv", ".txt", ".npz")  # in order of preference: the UCR archive ships each table in several forms
_Found = tuple[Kind, dict[Role, Part]]


def open_dataset(path: Path | None, named: str | None, options: DataOptions) -> Dataset:
    """`named` is the data set that a recipe or a card names. `path` may be a folder that holds it."""
    if path is None:
        if named in GENERATED:
            return GENERATED[named]()
        if named not in (*DOWNLOADS, "mitdb"):
            raise UsageError(
                "say what to train on with --data: class folders, a table with a label column, or an NPZ file"
            )
        path = download_mitdb() if named == "mitdb" else download_published(str(named))
    elif not path.exists():
        if str(path) in GENERATED:
            return GENERATED[str(path)]()
        raise UsageError(f"{path} does not exist")
    elif named in (*DOWNLOADS, "mitdb") and (path / str(named)).is_dir():
        path /= str(named)
    if known := find_cifar(path) or find_idx(path) or find_heartbeats(path):
        return known
    return Dataset(path.resolve().stem, *(_read_file(path, options) if path.is_file() else _read_folder(path, options)))


def _read_file(path: Path, options: DataOptions) -> _Found:
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise UsageError(f"{path} is a spreadsheet: export it as CSV UTF-8")
    return read_npz(path) if path.suffix.lower() == ".npz" else ("signal", {"train": read_table(path, options)})


def _read_folder(folder: Path, options: DataOptions) -> _Found:
    inner = subfolders(folder)
    by_role = {role: each for each in inner if (role := role_named(each.name)) and subfolders(each)}
    if by_role:
        for ignored in (each for each in inner if each not in by_role.values()):
            note(f"left out {ignored}: it is not a train, val or test folder with class folders in it")
        return _of_files({role: read_class_folders(each) for role, each in by_role.items()})
    if (folder / "labels.csv").is_file() and len(inner) < 2:
        return _of_files({"train": read_manifest(folder / "labels.csv", options)})
    tables = [
        each
        for suffix in _TABLES
        for each in sorted(folder.iterdir())
        if each.suffix.lower() == suffix and is_visible(each.name)
    ]
    named = {role: each for each in reversed(tables) if (role := role_named(each.stem))}
    if named and len(inner) < 2:
        found = {role: _read_file(each, options) for role, each in named.items()}
        return next(iter(found.values()))[0], {role: next(iter(parts.values())) for role, (_, parts) in found.items()}
    if len(tables) == 1 and not inner:
        return _read_file(tables[0], options)
    return _of_files({"train": read_class_folders(folder)})


def _of_files(parts: dict[Role, Part]) -> _Found:
    return kind_of([item for part in parts.values() for item in part.items if isinstance(item, Path)]), parts
