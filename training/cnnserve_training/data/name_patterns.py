"""Labels and groups that stand in the files' names."""

import re
from collections import Counter

from cnnserve.errors import UsageError
from cnnserve_training.data.dataset import in_natural_order
from cnnserve_training.data.listing import Labelled, Listing, is_paperwork, role_of_folder, suffix_of
from cnnserve_training.notes import note
from cnnserve_training.options import in_command, option

_MEANINGS = {
    "{label}": "(?P<label>[^/]+?)",
    "{group}": "(?P<group>[^/]+?)",
    "{number}": r"\d+",
    "*": "[^/]*",
    "?": "[^/]",
}
_PIECE = re.compile(r"\{[^{}]*\}|\*+|.", re.S)
_MOST_WILDCARDS = 8


class NamePattern:
    """Like `{label}_{group}_*.wav`. It is matched against the end of each path, so it may name folders too."""

    def __init__(self, text: str) -> None:
        pieces = ["*" if piece[0] == "*" else piece for piece in _PIECE.findall(text)]
        fields = [piece for piece in pieces if piece[0] in "{}" and piece != "{number}"]
        if sorted(fields) not in (["{label}"], ["{group}"], ["{group}", "{label}"]):
            raise UsageError(
                f"{option('name_pattern')} needs {{label}}, {{group}} or both, once each, as in "
                f"'{{label}}_{{group}}_*.wav'. Besides those it knows {{number}}, * and ?, but it is {text!r}"
            )
        if pieces.count("*") > _MOST_WILDCARDS:
            raise UsageError(f"{option('name_pattern')} may have at most {_MOST_WILDCARDS} wildcards")
        self.text, self.has_label, self.has_group = text, "{label}" in fields, "{group}" in fields
        expression = "".join(_MEANINGS.get(piece) or re.escape(piece) for piece in pieces)
        self.match = re.compile(f"(?:(?P<folder>.*)/)?{expression}", re.I).fullmatch
        self._match_greedily = re.compile(f"(?:.*/)?{expression.replace('+?)', '+)')}", re.I).fullmatch

    def read(self, listing: Listing) -> list[Labelled]:
        labelled = []
        for file in listing.files:
            if (match := self.match(file)) and not is_paperwork(file):
                role = role_of_folder(match["folder"] or "", match["label"]) or "train"
                labelled.append(Labelled(file, match["label"], role, match.groupdict().get("group")))
        if not labelled:
            example = f", such as {listing.files[-1]}," if listing.files else ""
            raise UsageError(f"no file in {listing.folder}{example} matches {pattern_option(self.text)}")
        listing.note_unused(labelled, f"no match for {self.text}")
        self._note_labels_cut_short(labelled)
        return labelled

    def with_groups(self, labelled: list[Labelled]) -> list[Labelled]:
        grouped = []
        for each in labelled:
            if not (match := self.match(each.file)):
                raise UsageError(f"{each.file} does not match {pattern_option(self.text)}, so it has no group")
            grouped.append(each._replace(group=match["group"]))
        return grouped

    def _note_labels_cut_short(self, labelled: list[Labelled]) -> None:
        """As `{label}_*` cuts `great_dane_1`, beside `pug_1`."""
        cut = [each for each in labelled if (match := self._match_greedily(each.file)) and match["label"] != each.label]
        if 0 < len(cut) < len(labelled):
            note(
                f"the label of {cut[0].file} is {cut[0].label!r}, as {{label}} takes as little as it can: "
                "for a label that runs up to a number, write {number} in place of *"
            )


def pattern_option(pattern: str) -> str:
    return f"--name-pattern '{pattern}'" if in_command() else f'name_pattern="{pattern}"'


def pattern_advice(files: list[str]) -> str | None:
    """Where most names plainly hold a few labels, the option that reads them."""
    suffixes = Counter(map(suffix_of, files))
    if not suffixes:
        return None
    suffix = suffixes.most_common(1)[0][0]
    names = [file.rpartition("/")[2] for file in files if suffix_of(file) == suffix]
    for start in _likely_patterns([name[: len(name) - len(suffix)] for name in names]):
        match = NamePattern(start + suffix).match
        found = [each.groupdict() for each in map(match, names) if each]
        if 2 * len(found) >= len(names) and all(_repeats(found, field) for field in ("label", "group")):
            labels = ", ".join(in_natural_order({each["label"] for each in found})[:4])
            return f"if the names hold the labels ({labels} ...), give {pattern_option(start + suffix)}"
    return None


def _likely_patterns(stems: list[str]) -> list[str]:
    mark = max("_-. ", key=lambda mark: sum(mark in stem for stem in stems))
    marks_in_a_name = {stem.count(mark) for stem in stems} - {0}
    patterns = ["{label}_{group}_*", "{label}_*", "*_{label}", "{number}_{label}_*", "{label}{number}"]
    if len(marks_in_a_name) > 1:  # some labels have several words
        patterns.insert(0, "{label}_{number}")
    return [pattern.replace("_", mark) for pattern in patterns]


def _repeats(found: list[dict[str, str]], field: str) -> bool:
    return field not in found[0] or 2 <= len({each[field] for each in found}) <= len(found) / 2
