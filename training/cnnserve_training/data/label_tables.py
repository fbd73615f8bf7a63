"""Finds the tables that label a folder's files, and joins what they say."""

import re
from contextlib import suppress
from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve_training.data.dataset import (
    BETWEEN_LABELS,
    DataOptions,
    Role,
    joined_labels,
    labels_in,
    role_named,
    roles_in,
)
from cnnserve_training.data.file_index import FileIndex, name_key
from cnnserve_training.data.folders import read_class_folders
from cnnserve_training.data.label_columns import LabelTable, MissingColumnError, find_heading, peek
from cnnserve_training.data.listing import Labelled, Listing, is_paperwork, role_of_folder, suffix_of
from cnnserve_training.data.several_labels import ask_which
from cnnserve_training.notes import note, note_left_out
from cnnserve_training.options import option

SPREADSHEETS = (".xls", ".xlsx", ".ods")
_TEXT_TABLES = (".csv", ".tsv", ".txt")
_NAMED_FOR_LABELS = re.compile(r"label|_classes|annotation|ground.?truth|^train\.", re.I)
_MOST_TRIED = 30
_LEAST_SAMPLES = 8


class LabelTables:
    """Those in a folder or its subfolders, or `only` that one."""

    def __init__(self, listing: Listing, options: DataOptions, only: str | None = None) -> None:
        self._listing, self._options, self._index = listing, options, FileIndex(listing)
        self._only = only
        self._tables: dict[str, LabelTable] = {}
        for name in [only] if only else _worth_trying(listing):
            path = listing.folder / name
            rows, is_named = peek(path), bool(_NAMED_FOR_LABELS.search(path.name))
            heading = find_heading(rows, self._index, options.file_column, is_named)
            if heading and (is_named or not self._names_itself(name, rows, heading.file_column)):
                self._tables[name] = LabelTable(path, heading, self._index, options)

    def labelled(self) -> list[Labelled]:
        """Empty if no table holds labels."""
        labelling = self._with_labels()
        found: dict[str, tuple[Labelled, Role | None, Path]] = {}
        for name, table in labelling.items():
            for each, stated in self._rows_of(name, table):
                if earlier := found.get(each.file):
                    if self._options.multi_label and earlier[2] == table.path:  # one row for each label
                        each = each._replace(label=joined_labels(labels_in(earlier[0].label) + labels_in(each.label)))
                        earlier = found[each.file] = earlier[0]._replace(label=each.label), *earlier[1:]
                    _require_agreement(*earlier, each, stated, table.path, self._options.multi_label)
                if stated or not earlier:
                    found[each.file] = each, stated, table.path
        labelled = [each for each, _, _ in found.values()]
        if labelling and all(each.label == BETWEEN_LABELS for each in labelled):
            raise UsageError(f"{next(iter(labelling.values())).path} gives no file that exists a label")
        if labelled:
            labelled += self._in_class_folders(labelled)
            self._listing.note_unused(labelled, "no table gives a label", besides=_worth_trying(self._listing))
        return labelled

    def with_groups(self, labelled: list[Labelled]) -> list[Labelled]:
        """For files that were labelled in another way."""
        group_of = {
            file: group
            for name, table in self._tables.items()
            for cell, group in zip(table.files, table.groups or [], strict=True)
            for file in self._index.meant_by(cell, _folder_of(name), _role_of(name), "")
        }
        if lacking := next((each.file for each in labelled if each.file not in group_of), None):
            raise UsageError(f"no table gives the group of {self._listing.folder / lacking}")
        return [each._replace(group=group_of[each.file]) for each in labelled]

    def __bool__(self) -> bool:
        return bool(self._tables)

    def _in_class_folders(self, labelled: list[Labelled]) -> list[Labelled]:
        """A data set may keep its train part in class folders, and have a table only for another part."""
        roles = {each.role for each in labelled}
        if "train" in roles or self._only:
            return []
        folders = {name for name, own in self._listing.subfolders.items() if own.subfolders}
        unlabelled = {name for name in folders if role_named(name) not in (None, *roles)}
        files = [file for file in self._listing.files if file.partition("/")[0] in unlabelled]
        return read_class_folders(Listing(self._listing.folder, files)) if files else []

    def _names_itself(self, name: str, rows: list[list[str]], column: int) -> bool:
        """As the sample numbers in 3.csv do."""
        return any(name in self._index.named_by(row[column]) for row in rows if column < len(row))

    def _with_labels(self) -> dict[str, LabelTable]:
        """A competition's test table lacks the column that the others have their labels in."""
        tests = {name: table for name, table in self._tables.items() if _role_of(name) == "test"}
        others = {name: table for name, table in self._tables.items() if name not in tests}
        labelling = {name: table for name, table in others.items() if not table.only_lists_files}
        label_names = {table.names[column] for table in labelling.values() for column in table.label_columns}
        for name, table in tests.items():
            if not labelling:
                if not table.only_lists_files:
                    labelling[name] = table
                continue
            with suppress(MissingColumnError):
                if any(table.names[column] in label_names for column in table.label_columns):
                    labelling[name] = table
            if name not in labelling and any(wanted in table.names for wanted in label_names):
                labelling[name] = table  # its fault is another, which reading it will name
        for name in self._tables.keys() - labelling.keys() if not self._options.group_column else ():
            note(f"{self._tables[name].path} holds no labels, and plays no part")
        return labelling

    def _rows_of(self, name: str, table: LabelTable) -> list[tuple[Labelled, Role | None]]:
        """Each with the part that the table states for it, if it does."""
        labels, folder, tables_role = table.labels(), _folder_of(name), _role_of(name)
        columns = ", ".join(map(table.name_of, table.label_columns[:12]))
        grouping = "" if table.group_column is None else f", and its groups under {table.name_of(table.group_column)}"
        note(f"{table.path} has its labels under {columns}{grouping}")
        rows, missing = [], list(table.missing)
        for cell, label, role, group in zip(
            table.files, labels, table.roles, table.groups or [""] * len(labels), strict=True
        ):
            stated = role or tables_role
            files = self._index.meant_by(cell, folder, stated, label)
            if len(files) > 1:
                raise UsageError(
                    f"{table.path}: {cell} could be {files[0]} or {files[1]}: write each file's whole path"
                )
            if not files:
                missing.append(cell)
            elif label:
                role = stated or role_of_folder(files[0].rpartition("/")[0], label) or "train"
                rows.append((Labelled(files[0], label, role, group or None), stated))
        for cell in missing:
            note_left_out(f"the row of {cell!r} in {table.path}", "there is no such file")
        return rows


def could_name_files(table: Path) -> bool:
    """Whether to look for files around a table: one of series has many columns of measurements, or no names."""
    rows = peek(table) if table.suffix.lower() in _TEXT_TABLES else []
    cells = [cell for row in rows[-3:-1] or rows for cell in row]
    measurements = [cell for cell in cells if re.fullmatch(r"[-+.,\de]+", cell, re.I) and cell.strip("0.") not in "1"]
    if len(measurements) >= 2 * _LEAST_SAMPLES:
        return False
    first_cells = {row[0] for row in rows}
    has_names = any(re.search(r"\.[a-z]\w{2,3}$", cell, re.I) for cell in cells)
    return has_names or (2 * len(first_cells) > len(rows) and len(measurements) <= 2)


def refuse_unread_labels(listing: Listing) -> None:
    """A file that looks as if it holds the labels is never passed over for the folders, unless it lists those."""
    folders = {
        name_key(name) for file in listing.files[:: 1 + len(listing.files) // 1000] for name in file.split("/")[:-1]
    }
    for name in filter(_NAMED_FOR_LABELS.search, listing.own_files):
        path = listing.folder / name
        if suffix_of(name) in SPREADSHEETS:
            raise UsageError(f"{path} is a spreadsheet: export it as CSV UTF-8")
        if suffix_of(name) not in (".csv", ".tsv", ".json", ".jsonl"):
            continue
        cells = {name_key(cell.strip("{}[]\"' ")) for row in peek(path) for each in row for cell in each.split(":")}
        if len(cells & folders) < 2:
            problem = "is not a CSV table" if "json" in suffix_of(name) else "labels no file that exists"
            raise UsageError(
                f"{path} {problem}: a label table has a column of file names and a column of labels. "
                f"If it holds no labels, move it out of {listing.folder}"
            )


def is_submission(name: str) -> bool:
    """A competition's example answers, whose labels are made up."""
    return "submission" in name.casefold() or "submit" in name.casefold()


def _worth_trying(listing: Listing) -> list[str]:
    near = (file for file in listing.files if file.count("/") <= 1 and suffix_of(file) in _TEXT_TABLES)
    tables = [file for file in near if not is_submission(file) and not is_paperwork(file)]
    if len(tables) > _MOST_TRIED:  # most of them are signals, which are numbered
        names = {file: file.rpartition("/")[2] for file in tables}
        tables = [file for file, name in names.items() if _NAMED_FOR_LABELS.search(name) or not re.search(r"\d", name)]
        tables.sort(key=lambda file: (not _NAMED_FOR_LABELS.search(names[file]), file.count("/")))
    return tables[:_MOST_TRIED]


def _folder_of(table: str) -> str:
    return table[: table.rfind("/") + 1]


def _role_of(table: str) -> Role | None:
    folder, _, name = table.rpartition("/")
    roles = roles_in(name)
    return roles[0] if len(roles) == 1 else role_of_folder(folder)


def _require_agreement(
    first: Labelled,
    first_role: Role | None,
    first_table: Path,
    second: Labelled,
    second_role: Role | None,
    table: Path,
    multi_label: bool | None,
) -> None:
    where = str(table) if table == first_table else f"{first_table} and {table}"
    if first.label.casefold() != second.label.casefold():
        if table == first_table and multi_label is None:
            raise ask_which(f"{where}: {first.file}", [first.label, second.label])
        advice = "keep one" if table == first_table else f"give the table to use as {option('data')}"
        raise UsageError(f"{where}: {first.file} has several labels ({first.label}, {second.label}): {advice}")
    if first_role and second_role and first_role != second_role:
        raise UsageError(f"{where}: {first.file} is in both the {first_role} and the {second_role} part")
