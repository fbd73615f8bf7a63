"""WFDB records with beat annotations, in the AAMI classes. MIT-BIH is split by patient."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cnnserve.inputs.prepared import Prepared
from cnnserve_training.data.cache import download
from cnnserve_training.data.dataset import Beats, Dataset, Part, Role
from cnnserve_training.notes import note

CLASSES = ("N", "S", "V", "F")
# Paced and unclassifiable beats have no class here, but they are beats all the same.
_SYMBOLS = {"N": "NLRej", "S": "AaJS", "V": "VE", "F": "F", "": "/fQ"}
_CLASS_OF = {symbol: name for name, symbols in _SYMBOLS.items() for symbol in symbols}
_MATCH_SECONDS = 0.15  # as in AAMI EC57
# De Chazal's DS1 is the first two parts, and DS2 the last.
MITDB_RECORDS: dict[Role, tuple[int, ...]] = {
    "train": (101, 106, 108, 109, 112, 114, 115, 118, 119, 122, 124, 201, 203, 207, 208, 209, 215, 223, 230),
    "validation": (116, 205, 220),
    "test": (100, 103, 105, 111, 113, 117, 121, 123, 200, 202, 210,
             212, 213, 214, 219, 221, 222, 228, 231, 232, 233, 234),
}  # fmt: skip
_MITDB_ADDRESS = "https://physionet.org/files/mitdb/1.0.0/"
_MITDB_SUMS = {"SHA256SUMS.txt": "b61158a96d5f2ca80edfb354a9a66a6324836c390a84e1966dcee2b907d6be43"}
_MITDB_CREDIT = (
    "MIT-BIH Arrhythmia Database, labelled by cardiologists (Open Data Commons Attribution 1.0). Moody and Mark, "
    "IEEE Eng in Med and Biol 20(3):45-50 (2001); Goldberger et al., Circulation 101(23) (2000)"
)


def download_mitdb() -> Path:
    listing = (download("mitdb", _MITDB_ADDRESS, _MITDB_SUMS) / "SHA256SUMS.txt").read_text()
    sums = {file: checksum for checksum, file in map(str.split, listing.splitlines())}
    files = [f"{record}.{kind}" for part in MITDB_RECORDS.values() for record in part for kind in ("hea", "dat", "atr")]
    return download("mitdb", _MITDB_ADDRESS, {file: sums[file] for file in files})


def find_heartbeats(folder: Path) -> Dataset | None:
    headers = [header for header in sorted(folder.glob("*.hea")) if header.with_suffix(".atr").exists()]
    if not headers:
        return None
    split = {role: [folder / f"{record}.hea" for record in records] for role, records in MITDB_RECORDS.items()}
    if set(headers) >= set(split["test"]):
        parts = {role: _part(records) for role, records in split.items() if set(headers) >= set(records)}
        return Dataset("mitdb", "signal", parts, CLASSES, _MITDB_CREDIT)
    return Dataset(folder.resolve().name, "signal", {"train": _part(headers)}, CLASSES)


def read_beats(header: Path) -> Beats:
    import wfdb  # slow to import

    annotations = wfdb.read_annotations(header.absolute().with_suffix(""), annotator="atr")
    beats = [
        (sample, _CLASS_OF[symbol])
        for sample, symbol in zip(annotations.sample, annotations.symbol, strict=True)
        if symbol in _CLASS_OF
    ]
    return Beats(np.array([sample for sample, _ in beats], np.int64), [label for _, label in beats])


@dataclass(frozen=True)
class Match:
    labels: list[str]  # of each beat that was found, or "" if it has no class or no annotation
    missed: list[str]  # of the annotated beats that were not found
    invented: int  # beats that were found where none is annotated


def match_beats(annotated: Beats, record: Prepared) -> Match:
    """Each annotation goes to the nearest beat that was found, unless another lies nearer to that."""
    assert record.spans and record.spans.peaks is not None and record.sample_rate
    found, rate = record.spans.peaks, record.sample_rate
    halfway = (found[:-1] + found[1:]) / 2
    nearest = np.searchsorted(halfway, annotated.peaks)
    distances = np.abs(found[nearest] - annotated.peaks)
    labels: dict[int, str] = {}
    missed = []
    for index in np.argsort(distances, kind="stable").tolist():
        place, label = int(nearest[index]), annotated.labels[index]
        if distances[index] <= _MATCH_SECONDS * rate and place not in labels:
            labels[place] = label
        elif label:
            missed.append(label)
    return Match([labels.get(place, "") for place in range(len(found))], missed, len(found) - len(labels))


def note_unmatched(matches: list[Match]) -> None:
    missed, invented = sum(len(each.missed) for each in matches), sum(each.invented for each in matches)
    if missed or invented:
        note(
            f"in {len(matches):,} records, {missed:,} annotated beats were not found and {invented:,} that were found "
            "have no annotation: both kinds are left out"
        )


def _part(headers: list[Path]) -> Part:
    return Part(headers, [], beats=[read_beats(header) for header in headers])
