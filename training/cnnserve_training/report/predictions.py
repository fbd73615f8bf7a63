"""A CSV file with a row for each input that was measured."""

import csv
import io
from pathlib import Path

import numpy as np

from cnnserve.answers.scores import DIGITS
from cnnserve.files import write_atomically
from cnnserve.terminal import spreadsheet_text
from cnnserve_training.data.dataset import Part, labels_in
from cnnserve_training.measurement import Measurement
from cnnserve_training.notes import LeftOut


def write_predictions(path: Path, found: Measurement, part: Part, left_out: list[LeftOut]) -> None:
    """In the data's order. An input that was refused has its reason, and no answer."""
    verdicts, labels = found.verdicts, found.card.labels
    flags = {"correct": found.right, "uncertain": verdicts.uncertain}
    if verdicts.unfamiliar is not None:
        flags["unfamiliar"] = verdicts.unfamiliar
    by_class = [f"p({label})" for label in labels]
    columns = ["input", "truth", "predicted", "probability", *flags, *by_class, "error"]

    rows: list[tuple[int, dict[str, object]]] = []
    for index, origin in enumerate(found.origins.tolist()):
        texts = {"truth": found.text_of(found.truth[index]), "predicted": found.text_of(found.said[index])}
        row: dict[str, object] = {name: str(marks[index]).lower() for name, marks in flags.items()}
        row |= texts
        row |= dict(zip(by_class, verdicts.probabilities[index].round(DIGITS).tolist(), strict=True))
        rows.append((origin, row | {"probability": round(float(found.confidence[index]), DIGITS)}))
    reasons = {each.name: each.reason for each in left_out}
    for origin in np.setdiff1d(np.arange(len(part.items)), found.origins).tolist():
        truth, error = ";".join(labels_in(part.labels[origin])), reasons.get(part.name_of(origin), "refused")
        rows.append((origin, {"truth": truth, "correct": "false", "error": error}))

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(spreadsheet_text, columns))
    for origin, row in sorted(rows, key=lambda each: each[0]):
        cells = (row.get(name, "") for name in columns[1:])
        writer.writerow(
            spreadsheet_text(each) if isinstance(each, str) else each for each in (part.name_of(origin), *cells)
        )
    write_atomically(path, text.getvalue().encode())
