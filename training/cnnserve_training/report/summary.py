"""The short table that the terminal gets."""

from cnnserve.terminal import table
from cnnserve_training.measurement import Measurement

_MOST_CLASSES = 12


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def overall_rows(split: str, measurements: list[Measurement]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("file", f"{split} examples", "accuracy", "calibration error", "uncertain")]
    for measurement in measurements:
        found = measurement.quality()
        figures = percent(found.accuracy), f"{found.calibration_error:.4f}", percent(found.uncertain_share)
        rows.append((measurement.card.precision, f"{found.count:,}", *figures))
    return rows


def class_rows(measurement: Measurement, most: int) -> list[tuple[str, ...]]:
    """Of many classes, those with the lowest recall."""
    classes = list(zip(measurement.card.labels, measurement.quality().classes, strict=True))
    title = "class"
    if len(classes) > most:
        present = [(label, figures) for label, figures in classes if figures.count]
        title, classes = "weakest classes", sorted(present, key=lambda each: each[1].recall or 0)[:most]
    rows = [(label, f"{each.count:,}", percent(each.precision), percent(each.recall)) for label, each in classes]
    return [(title, "examples", "precision", "recall"), *rows]


def summary_table(split: str, measurements: list[Measurement]) -> str:
    return table(class_rows(measurements[-1], _MOST_CLASSES)) + "\n\n" + table(overall_rows(split, measurements))
