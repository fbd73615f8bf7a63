"""Keeping copies from making a model look better than it is."""

from dataclasses import replace

import numpy as np

from cnnserve.arrays import Integers
from cnnserve_training.auditing.copies import Copies, connected, find_copies
from cnnserve_training.data.dataset import DataOptions, Dataset, Part, Role
from cnnserve_training.notes import note, note_left_out

_MOST_NAMED = 20
_LEAST_GROUPS_OF_A_CLASS = 2


def without_leaks(dataset: Dataset, options: DataOptions) -> Dataset:
    """Copies in the train part form a group. Copies of them in the other parts are left out."""
    if dataset.credit or dataset.parts["train"].beats:  # a published data set is used as its makers split it
        return dataset
    copies = find_copies(dataset, options)
    parts: dict[Role, Part] = {"train": _with_copies_grouped(dataset.parts["train"], copies.near[copies.of("train")])}
    for role, part in dataset.parts.items():
        if role != "train" and len(kept := _unlearned(copies, role)):
            parts[role] = part if len(kept) == len(part.items) else part.only(kept)
        elif role != "train":
            note(f"the whole {role} part is a copy of the train part, so it plays no part")
    labelled = np.unique(copies.exact + len(copies.exact) * np.unique(copies.labels, return_inverse=True)[1])
    if disputed := np.count_nonzero(np.bincount(labelled % len(copies.exact)) > 1):
        note(f"{disputed:,} inputs are there under more than one label: `cnnserve check` names them")
    return replace(dataset, parts=parts)


def _with_copies_grouped(part: Part, near: Integers) -> Part:
    _, firsts, own = np.unique(near, return_index=True, return_inverse=True)
    if len(firsts) == len(near):
        return part
    stated = part.group_numbers()
    groups, labels = connected(stated, np.arange(len(near)), firsts[own]), np.array(part.labels, object)
    if all(len(np.unique(groups[labels == label])) < _LEAST_GROUPS_OF_A_CLASS for label in set(part.labels)):
        note("each class is copies of one input, so validation data cannot be kept apart, and its figures flatter")
        return part
    note(
        f"{len(near) - len(firsts):,} inputs are copies or near copies of others, and stay on their side of each split"
    )
    names = np.unique(part.groups).tolist() if part.groups else list(map(part.name_of, range(len(near))))
    return replace(part, groups=[names[group] for group in groups.tolist()])


def _unlearned(copies: Copies, role: Role) -> Integers:
    """The places in that part of the inputs that are no copies of the train part's."""
    learned, own = copies.of("train"), copies.of(role)
    # A near copy under another label may be the same part with a small defect, which is what a test is for.
    exact_of = {copies.exact[item]: item for item in learned.tolist()}
    near_of = {(copies.near[item], copies.labels[item]): item for item in learned.tolist()}
    originals = np.array(
        [exact_of.get(copies.exact[item], near_of.get((copies.near[item], copies.labels[item]), -1)) for item in own]
    )
    is_copy = originals >= 0
    are_many = bool(np.count_nonzero(is_copy) > _MOST_NAMED)
    for item, original in zip(own[is_copy].tolist(), originals[is_copy].tolist(), strict=True):
        reason = f"it is a copy of {copies.name_of(original)}, which is in the train part"
        note_left_out(copies.name_of(item), reason, quietly=are_many)
    if is_copy.any():
        note(f"{is_copy.sum():,} of {len(own):,} {role} inputs are copies from the train part, and are in no figure")
    return np.flatnonzero(~is_copy)
