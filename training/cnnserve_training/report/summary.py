"""The short table that the terminal gets."""

from cnnserve.terminal import printable, table
from cnnserve_training.foreign import ForeignFigures
from cnnserve_training.intervals import Interval, interval_of
from cnnserve_training.measurement import Measurement

_MOST_CLASSES = 12


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def span(interval: Interval | None) -> str:
    return "-" if interval is None else f"{100 * interval[0]:.1f} to {interval[1]:.1%}"


def overall_rows(split: str, measurements: list[Measurement]) -> list[tuple[str, ...]]:
    """The last measurement is of the file that is served, which comes first."""
    files = [_overall_cells(split, each) for each in reversed(measurements)]
    if len(files) > 1:
        files[0]["file"] += " (served)"
    return [tuple(files[0]), *(tuple(cells.get(title, "-") for title in files[0]) for cells in files)]


def _overall_cells(split: str, measurement: Measurement) -> dict[str, str]:
    found = measurement.quality()
    cells = {"file": measurement.card.precision, f"{split} examples": f"{found.count:,}"}
    cells["all labels right" if measurement.card.multi_label else "accuracy"] = percent(found.accuracy)
    cells["95% interval"] = span(interval_of(int(measurement.right.sum()), found.count))
    if found.window_accuracy is not None:
        cells["by window"] = percent(found.window_accuracy)
    cells |= {"calibration error": f"{found.calibration_error:.4f}", "uncertain": percent(found.uncertain_share)}
    if found.unfamiliar_share is not None:
        cells["unfamiliar"] = percent(found.unfamiliar_share)
    return cells


def remarks(served: Measurement, foreign: ForeignFigures | None) -> list[str]:
    found, lines = served.quality(), []
    if found.refused:
        lines.append(f"Refused, and counted as wrong: {found.refused:,} of the {found.count:,} examples.")
    if never := never_predicted(served):
        more = f" and {len(never) - _MOST_CLASSES} more" if len(never) > _MOST_CLASSES else ""
        lines.append(
            printable(f"Never predicted, though the data has examples: {', '.join(never[:_MOST_CLASSES])}{more}.")
        )
    if foreign:
        caught = f"{percent(foreign.caught_share)} ({foreign.caught:,} of {foreign.count - foreign.refused:,})"
        refused = f" Refused outright: {foreign.refused:,} more." if foreign.refused else ""
        lines += [
            f"Foreign inputs caught as unfamiliar: {caught}.{refused}",
            f"False alarms on the labelled data: {percent(found.unfamiliar_share)}.",
        ]
    return lines


def never_predicted(found: Measurement) -> list[str]:
    return [
        label for label, (actual, said, _) in zip(found.card.labels, found.counts, strict=True) if actual and not said
    ]


def class_rows(measurement: Measurement, most: int) -> list[tuple[str, ...]]:
    """Of many classes, those with the lowest recall."""
    classes = list(zip(measurement.card.labels, measurement.counts, strict=True))
    title = "class"
    if len(classes) > most:
        present = [(label, counts) for label, counts in classes if counts[0]]
        title, classes = "weakest classes", sorted(present, key=lambda each: each[1][2] / each[1][0])[:most]
    rows = [
        (label, f"{actual:,}", *_share_cells(hits, said), *_share_cells(hits, actual))
        for label, (actual, said, hits) in classes
    ]
    return [(title, "examples", "precision", "95% interval", "recall", "95% interval"), *rows]


def _share_cells(hits: int, count: int) -> tuple[str, str]:
    return percent(hits / count if count else None), span(interval_of(hits, count))


def summary_table(split: str, measurements: list[Measurement], foreign: ForeignFigures | None) -> str:
    served = measurements[-1]
    tables = table(class_rows(served, _MOST_CLASSES)), table(overall_rows(split, measurements))
    return "\n\n".join([*tables, "\n".join(remarks(served, foreign))]).rstrip()
