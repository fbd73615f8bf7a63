"""Whether inputs have several labels each: told by the data where it leaves no doubt, and otherwise asked."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cnnserve.errors import UsageError
from cnnserve_training.data.dataset import BETWEEN_LABELS, Dataset, Part, joined_labels, label_text, labels_in
from cnnserve_training.notes import note, note_left_out
from cnnserve_training.options import in_command

_PLAIN_LIST = re.compile(r"[;|]|^\[.*\]$")
_NUMBER = re.compile(r"-?\d*[.,]\d+")
_LEAST_TO_BE_SURE = 3  # inputs with several labels. One or two may be slips


def ask_which(subject: str, labels: list[str]) -> UsageError:
    several, one = ("--multi-label", "--single-label") if in_command() else ("multi_label=True", "multi_label=False")
    return UsageError(
        f"{subject} has several labels ({', '.join(labels)}), or one that looks so: "
        f"give {several} if an input may have several, or else mend it or give {one}"
    )


def with_labels_settled(dataset: Dataset, stated: bool | None, known: Sequence[str] = ()) -> Dataset:
    """Readers pass labels on as they are written, or joined where the file's form shows that there are several.

    `known` are a model's labels, which are never taken apart.
    """
    if dataset.classes and not stated:  # its makers named them
        return dataset
    counts = Counter(label for part in dataset.parts.values() for label in part.labels)
    words = Counter(word for label in counts for word in set(label.split()))
    has_marks = any(re.search(f"[;|,{BETWEEN_LABELS}].", label) for label in counts)
    # Where nothing but spaces could part labels, a word is one if it comes in other company too.
    recurring = {word for word, count in words.items() if count > 1} | set(known) if stated and not has_marks else set()
    pieces = {label: [label] if label in known else _pieces(label, counts, stated, recurring) for label in counts}
    several = [label for label, own in pieces.items() if len(own) > 1]
    if stated is None and several and not _leave_no_doubt(several, pieces, counts):
        raise ask_which(_first_with(dataset, several[0]), pieces[several[0]])
    if stated is False and several:
        raise UsageError(f"{_first_with(dataset, several[0])} has several labels ({', '.join(pieces[several[0]])})")
    if not (stated or several):
        return replace(dataset, parts={role: _labelled(part) for role, part in dataset.parts.items()})
    if any(part.beats for part in dataset.parts.values()):
        raise UsageError("each heartbeat has one label")
    if stated is None:
        note(f"{sum(counts[label] for label in several):,} inputs have several labels, so each label is a yes or a no")
    spelt = _one_spelling(pieces, counts)
    parts = {
        role: replace(part, labels=[spelt[label] for label in part.labels], multi_label=True)
        for role, part in dataset.parts.items()
    }
    return replace(dataset, parts=parts)


def _pieces(label: str, known: Counter[str], stated: bool | None, recurring: set[str]) -> list[str]:
    if BETWEEN_LABELS in label:
        return labels_in(label)
    if stated is False or _NUMBER.fullmatch(label):
        return [label]
    if _PLAIN_LIST.search(label) or (stated and "," in label):
        return _cleaned(re.split(r"[;|,]" if stated or label.startswith("[") else r"[;|]", label.strip("[]")))
    words = _cleaned(re.split(r"[ ,]", label))
    are_labels = all(word in known or word.isdigit() for word in words) or recurring.intersection(words)
    return words if words and are_labels else [label]


def _cleaned(pieces: list[str]) -> list[str]:
    stripped = (label_text(piece.strip().strip("\"'")) for piece in pieces)
    return list(dict.fromkeys(piece for piece in stripped if piece))


def _leave_no_doubt(several: list[str], pieces: dict[str, list[str]], counts: Counter[str]) -> bool:
    """They are written as lists, of labels that also stand alone."""
    alone = {own[0].casefold() for own in pieces.values() if len(own) == 1}
    are_lists = all(BETWEEN_LABELS in label or _PLAIN_LIST.search(label) for label in several)
    are_known = all(BETWEEN_LABELS in label for label in several) or any(
        all(piece.casefold() in alone for piece in pieces[label]) for label in several
    )
    return are_lists and are_known and sum(counts[label] for label in several) >= _LEAST_TO_BE_SURE


def _one_spelling(pieces: dict[str, list[str]], counts: Counter[str]) -> dict[str, str]:
    """`Dent` is `dent`. The spelling in the commonest label stands."""
    usual: dict[str, str] = {}
    for label, _ in counts.most_common():
        for piece in pieces[label]:
            usual.setdefault(_folded(piece), piece)
    return {label: joined_labels(usual[_folded(piece)] for piece in own) for label, own in pieces.items()}


def _folded(name: str) -> str:
    return name.casefold() if len(name) > 2 else name  # `A` and `a` may well be two


def _first_with(dataset: Dataset, label: str) -> str:
    return next(part.name_of(list(part.labels).index(label)) for part in dataset.parts.values() if label in part.labels)


def _labelled(part: Part) -> Part:
    """Where each input has one label, an input with none cannot be used."""
    if BETWEEN_LABELS not in part.labels:
        return part
    lacking = np.array([label == BETWEEN_LABELS for label in part.labels])
    for index in np.flatnonzero(lacking).tolist():
        note_left_out(part.name_of(index), "it has no label")
    return part.only(np.flatnonzero(~lacking))
