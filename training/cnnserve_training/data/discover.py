"""Works out what kind of data set a path leads to."""

from dataclasses import replace
from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve_training.data.arrays import read_npz
from cnnserve_training.data.dataset import DataOptions, Dataset, Role, role_named
from cnnserve_training.data.folders import has_part_folders, kind_of_files, read_class_folders
from cnnserve_training.data.heartbeats import download_mitdb, find_heartbeats
from cnnserve_training.data.label_columns import peek
from cnnserve_training.data.label_tables import (
    SPREADSHEETS,
    LabelTables,
    could_name_files,
    is_submission,
    refuse_unread_labels,
)
from cnnserve_training.data.listing import Labelled, Listing, is_paperwork, suffix_of
from cnnserve_training.data.name_patterns import NamePattern, pattern_advice
from cnnserve_training.data.published import DOWNLOADS, download_published, find_cifar, find_idx
from cnnserve_training.data.synthetic import GENERATED
from cnnserve_training.data.tables import read_table
from cnnserve_training.notes import note_left_out
from cnnserve_training.options import option, refuse_given

# In order of preference: the UCR archive ships each table in several forms.
_TABLES = (".csv", ".tsv", ".txt", ".npz", ".ts", ".arff")
_MOST_TABLES = 30
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")


def open_dataset(path: Path | None, named: str | None, options: DataOptions) -> Dataset:
    """`named` is the data set that a recipe or a card names. `path` may be a folder that holds it."""
    generated = named if path is None else str(path)
    if generated in GENERATED and not (path and path.exists()):
        return _without_options(GENERATED[generated](), options)
    path = _downloaded(named) if path is None else _located(path, named)
    if published := _published(path):
        return _without_options(published, options)
    found = _read_file(path, options) if path.is_file() else _read_folder(Listing.of(path), options)
    return replace(found, name=found.name or path.resolve().stem)


def _without_options(dataset: Dataset, options: DataOptions) -> Dataset:
    options.refuse_table_options()
    options.refuse_file_options()
    if any(part.beats for part in dataset.parts.values()):
        refuse_given("WFDB records state their rate", sample_rate=options.sample_rate)
    return dataset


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


def _published(path: Path) -> Dataset | None:
    return find_cifar(path) or find_idx(path) or find_heartbeats(path)


def _read_file(path: Path, options: DataOptions) -> Dataset:
    if could_name_files(path):
        if options.name_pattern is not None and NamePattern(options.name_pattern).has_label:
            refuse_given("the table gives the labels", name_pattern=options.name_pattern)
        listing = Listing.of(path.parent)
        if found := _from_label_tables(listing, LabelTables(listing, options, only=path.name), options):
            return found
    return _read_series(path, options)


def _read_series(path: Path, options: DataOptions) -> Dataset:
    if path.suffix.lower() in SPREADSHEETS:
        raise UsageError(f"{path} is a spreadsheet: export it as CSV UTF-8")
    _refuse_archive(path)
    if path.suffix.lower() == ".npz":
        options.refuse_table_options()
        options.refuse_file_options()
        return Dataset("", *read_npz(path, options.kind))
    options.refuse_file_options()
    return Dataset("", "signal", {"train": read_table(path, options)})


def _refuse_archive(path: Path) -> None:
    if path.suffix.lower() in _ARCHIVES:
        verb = "unzip" if path.suffix.lower() == ".zip" else "unpack"
        raise UsageError(f"{path} is an archive: {verb} it first")


def _refuse_archives(listing: Listing) -> None:
    for name in listing.own_files:
        _refuse_archive(listing.folder / name)


def _read_folder(listing: Listing, options: DataOptions) -> Dataset:
    """The first of these that is there: a pattern, label tables, part folders, tables of series, a wrapper, classes."""
    if options.name_pattern is not None and (pattern := NamePattern(options.name_pattern)).has_label:
        refuse_given("the pattern gives the labels", label_column=options.label_column)
        return _grouped(listing, pattern.read(listing), options, None)
    tables = LabelTables(listing, options)
    if found := _from_label_tables(listing, tables, options):
        return found
    if not has_part_folders(listing) and len(listing.subfolders) <= 1:
        if series := _series_tables(listing):
            if any(map(could_name_files, series.values())):  # which are still packed
                _refuse_archives(listing)
            return _read_parts(series, options)
        for inner in listing.subfolders.values():
            if published := _published(inner.folder):
                return _without_options(published, options)
            if inner.subfolders or (len(inner.files) <= _MOST_TABLES and _series_tables(inner)):
                refuse_unread_labels(listing)
                return _read_folder(inner, options)
    if not listing.subfolders:
        _refuse_archives(listing)
    refuse_unread_labels(listing)
    labelled = read_class_folders(listing)
    refuse_given("no table labels the files", label_column=options.label_column)
    dataset = _grouped(listing, labelled, options, tables)
    if len({each.label for each in labelled}) > 1:
        return dataset
    return replace(dataset, advice=pattern_advice(listing.files))


def _from_label_tables(listing: Listing, tables: LabelTables, options: DataOptions) -> Dataset | None:
    labelled = tables.labelled()
    return _of_files(listing, _with_named_groups(labelled, options)) if labelled else None


def _grouped(listing: Listing, labelled: list[Labelled], options: DataOptions, tables: LabelTables | None) -> Dataset:
    """Files that no table labels may still have their groups in one."""
    if options.group_column is not None and tables is None:
        tables = LabelTables(listing, options)
    if options.group_column is not None and tables:
        labelled = tables.with_groups(labelled)
    else:
        refuse_given("no table names the files", group_column=options.group_column, file_column=options.file_column)
    return _of_files(listing, _with_named_groups(labelled, options))


def _with_named_groups(labelled: list[Labelled], options: DataOptions) -> list[Labelled]:
    if options.name_pattern is None:
        return labelled
    pattern = NamePattern(options.name_pattern)
    if pattern.has_group:
        refuse_given("the pattern gives the groups", group_column=options.group_column)
    return labelled if pattern.has_label else pattern.with_groups(labelled)


def _of_files(listing: Listing, labelled: list[Labelled]) -> Dataset:
    sample = [listing.folder / each.file for each in labelled[:: max(1, len(labelled) // 50)]]
    return Dataset("", kind_of_files(sample), listing.parts(labelled))


def _series_tables(listing: Listing) -> dict[Role, Path]:
    names = [name for name in listing.own_files if not is_submission(name) and not is_paperwork(name)]
    tables = [name for suffix in _TABLES for name in names if suffix_of(name) == suffix]
    if not tables or _is_mostly_pictures(listing, tables):
        return {}
    table_of: dict[Role, str] = {}
    for name in tables:
        if role := role_named(name):
            first = table_of.setdefault(role, name)
            if first != name and suffix_of(first) == suffix_of(name):
                advice = pattern_advice(listing.files) or "keep one table for each part, with its labels in it"
                raise UsageError(f"{listing.folder} has several {role} tables ({first}, {name}): {advice}")
    if not table_of and len(tables) == 1 and not listing.subfolders:
        table_of["train"] = tables[0]
    return {role: listing.folder / name for role, name in table_of.items()}


def _is_mostly_pictures(listing: Listing, tables: list[str]) -> bool:
    sample = [listing.folder / file for file in listing.files[:: 1 + len(listing.files) // 10]]
    return len(listing.files) > 4 * len(tables) and kind_of_files(sample) == "image"


def _read_parts(table_of: dict[Role, Path], options: DataOptions) -> Dataset:
    if list(table_of) == ["train"] and not role_named(table_of["train"].stem):
        return _read_series(table_of["train"], options)  # an NPZ file may have parts of its own
    if {"train", "test"} <= table_of.keys() and _lacks_labels(table_of["test"], table_of["train"]):
        note_left_out(str(table_of.pop("test")), "it has no column of labels")
    read = {role: _read_series(table, options) for role, table in table_of.items()}
    parts = {role: next(iter(each.parts.values())) for role, each in read.items()}
    return Dataset("", next(iter(read.values())).kind, parts)


def _lacks_labels(test: Path, train: Path) -> bool:
    """Whether it has all the train table's columns but one, as a competition's has."""
    test_names, train_names = ({*next(iter(peek(table)), [])} for table in (test, train))
    return test_names < train_names and len(train_names - test_names) == 1
