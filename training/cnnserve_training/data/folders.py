"""Files in class folders, which may lie in train, val and test folders."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from cnnserve.errors import UsageError
from cnnserve.inputs.formats import IMAGE_FORMATS, format_of
from cnnserve_training.data.dataset import Kind, Role, role_named, words_in
from cnnserve_training.data.listing import Labelled, Listing
from cnnserve_training.data.name_patterns import pattern_advice, pattern_option
from cnnserve_training.notes import note_left_out

# What stands beside a part's name in `train_images` or `Test Set`, but not in `test tube` or `freight train`.
_FILLERS = {"images", "image", "imgs", "img", "audio", "files", "data", "dataset", "set", "split", "x", "seg", "v"}
_CONTAINER = re.compile(r"images|imgs|annotations|labels|masks|metadata|fold[ _-]?\d+", re.I)


def read_class_folders(listing: Listing) -> list[Labelled]:
    folders = _part_folders(listing)
    if not folders:
        return _classes_in(listing, listing, "train")
    labelled: list[Labelled] = []
    for role in sorted(folders, key=lambda role: role != "train"):
        known = {each.label.casefold() for each in labelled}
        inner = _unwrapped(folders[role], known)
        names = {name.casefold() for name in inner.subfolders}
        # Keras wants even unlabelled files in one subfolder.
        if known and role == "test" and len(names) == 1 and not names & known:
            note_left_out(str(inner.folder), "its one folder is not a class of the other parts")
        elif known and not names:
            note_left_out(str(inner.folder), "it has no class folders, so its files have no labels")
        else:
            labelled += _classes_in(listing, inner, role)
    return labelled


def has_part_folders(listing: Listing) -> bool:
    return any(_is_part(name, listing) for name in listing.subfolders)


def unlabelled(listing: Listing) -> UsageError:
    return UsageError(
        f"{listing.folder} holds no class folders with files in them, and no table that labels its files: "
        + (pattern_advice(listing.files) or "put each class's files in its own folder, or add a labels.csv")
    )


def _part_folders(listing: Listing) -> dict[Role, Listing]:
    folders: dict[Role, Listing] = {}
    for name in sorted(listing.subfolders, key=len):  # `train` before `train_masks`
        if (role := role_named(name)) and _is_part(name, listing):
            folders.setdefault(role, listing.subfolders[name])
    others = [each for each in listing.subfolders.values() if each not in folders.values()] if folders else []
    if others and not any(each.subfolders for each in folders.values()):
        raise _not_a_class(next(iter(folders.values())).folder, listing)
    for other in others:
        note_left_out(str(other.folder), "it is not the train, val or test folder")
    return folders


def _is_part(name: str, parent: Listing) -> bool:
    if not role_named(name):
        return False
    inner_parts = {role_named(each) for each in parent.subfolders[name].subfolders if _is_plainly_a_part(each)}
    if len(inner_parts) > 1:  # a wrapper, such as `train_test_split`
        return False
    return _is_plainly_a_part(name) or bool(parent.subfolders[name].subfolders) or _all_name_parts(parent)


def _is_plainly_a_part(name: str) -> bool:
    return bool(role_named(name)) and sum(word not in _FILLERS for word in words_in(name)) == 1


def _all_name_parts(parent: Listing) -> bool:
    """As `pets_train` and `pets_test` do, but not `test_passed` and `test_failed`."""
    roles = {role_named(name) for name in parent.subfolders}
    return None not in roles and len(roles) > 1


def _unwrapped(listing: Listing, classes: set[str]) -> Listing:
    while len(listing.subfolders) == 1:
        [(name, inner)] = listing.subfolders.items()
        if name.casefold() in classes or not (inner.subfolders or _is_plainly_a_part(name)):
            break
        listing = inner
    return listing


def _classes_in(whole: Listing, listing: Listing, role: Role) -> list[Labelled]:
    """Below a class folder, a subfolder is taken to hold one recording or subject, if the class has several."""
    if not listing.subfolders:
        raise unlabelled(listing)
    labelled = []
    for name, own in listing.subfolders.items():
        is_vehicle = name.casefold() == "train" and listing is not whole  # a part does not hold a train part
        if _CONTAINER.fullmatch(name) or (_is_plainly_a_part(name) and not is_vehicle):
            raise _not_a_class(own.folder, listing)
        start, grouped = own.folder.relative_to(whole.folder).as_posix(), len(own.subfolders) > 2
        for file in own.files:
            group = file.partition("/")[0] if grouped and "/" in file else str(own.folder / file)
            labelled.append(Labelled(f"{start}/{file}", name, role, group))
    return labelled


def _not_a_class(folder: Path, parent: Listing) -> UsageError:
    advice = pattern_advice(parent.files) or "put each class's files in its own folder, or add a labels.csv"
    return UsageError(
        f"{folder} is named like a part of a data set, not like a class: {advice}. "
        f"If the folders are the classes, give {pattern_option('{label}/*')}"
    )


def kind_of_files(files: Sequence[Path | bytes]) -> Kind:
    """What most of the files are."""
    sample = files[:: max(1, len(files) // 50)]
    beginnings = [_beginning(file) for file in sample if isinstance(file, bytes) or file.is_file()]
    images = sum(format_of(each) in IMAGE_FORMATS for each in beginnings)
    return "image" if 2 * images >= len(beginnings) else "signal"


def _beginning(file: Path | bytes) -> bytes:
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as opened:
        return opened.read(512)
