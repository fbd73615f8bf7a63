"""`predict`'s records as the text of each output format."""

import csv
import io

import orjson

from cnnserve.answers.result import Fields
from cnnserve.card import Card
from cnnserve.terminal import printable, spreadsheet_text

_MOST_CSV_RANKS = 100
_MOST_SEGMENTS = 8
_FLAGS = "uncertain", "unfamiliar"


def heading(output_format: str, top_k: int, card: Card) -> str:
    return ",".join(_csv_columns(top_k, card)) + "\n" if output_format == "csv" else ""


def listing(output_format: str, top_k: int, card: Card, records: list[Fields]) -> str:
    if output_format == "jsonl":
        return b"".join(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records).decode()
    if output_format == "table":
        return "".join(_table_line(record) for record in records if "error" not in record)
    width = len(_csv_columns(top_k, card))
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(_csv_row(record, width) for record in records)
    return text.getvalue()


def _csv_columns(top_k: int, card: Card) -> list[str]:
    ranks = range(2, min(top_k, _MOST_CSV_RANKS) + 1)
    runners_up = [f"{column}_{rank}" for rank in ranks for column in ("label", "probability")]
    optional = ["unfamiliar"] * (card.detector is not None) + ["labels"] * card.multi_label
    return ["path", "label", "probability", "uncertain", *optional, *runners_up, "error"]


def _csv_row(record: Fields, width: int) -> list[object]:
    top = [cell for each in record.get("top", ()) for cell in (spreadsheet_text(each["label"]), each["probability"])]
    several = [spreadsheet_text(";".join(record["labels"]))] if "labels" in record else []
    cells = [*top[:2], *(str(record[flag]).lower() for flag in _FLAGS if flag in record), *several, *top[2:]]
    filled = (cells + [""] * width)[: width - 2]
    return [spreadsheet_text(record["path"]), *filled, spreadsheet_text(record.get("error", ""))]


def _table_line(record: Fields) -> str:
    notes = [f"{each['label']} {each['probability']:.1%}" for each in record["top"]]
    if "labels" in record:
        notes.insert(0, f"[{', '.join(record['labels'])}]")
    notes += [flag for flag in _FLAGS if record.get(flag)]
    if counts := record.get("beat_counts"):
        notes.append("beats: " + ", ".join(_tally(label, count) for label, count in counts.items() if count))
    elif labels := [window["label"] for window in record.get("windows", ())]:
        notes.append("windows: " + ", ".join(_tally(each, labels.count(each)) for each in sorted(set(labels))))
    lines = [f"{record['path']:<32}  {'  '.join(notes)}", *_segment_lines(record.get("segments", []))]
    return "".join(printable(line) + "\n" for line in lines)


def _tally(label: str, count: int) -> str:
    """A label that is a number would run into its count."""
    return f"{count} of class {label}" if label.lstrip("+-")[:1].isdigit() else f"{count} {label}"


def _segment_lines(segments: list[Fields]) -> list[str]:
    """Those that stand out. Of many, the longest."""
    notable = [each for each in segments if each["stands_out"]]
    longest = sorted(notable, key=lambda each: each["start"] - each["end"])[:_MOST_SEGMENTS]
    lines = [_segment_line(each) for each in sorted(longest, key=lambda each: each["start"])]
    if left_out := len(notable) - len(longest):
        lines.append(f"  and {left_out} more: --format jsonl lists all")
    return lines


def _segment_line(segment: Fields) -> str:
    if "start_seconds" in segment:
        notes = [f"{segment['start_seconds']:.2f} to {segment['end_seconds']:.2f} s"]
    else:
        notes = [f"samples {segment['start']} to {segment['end']}"]
    probability = segment["probability"]
    notes.append(segment["label"] if probability is None else f"{segment['label']} {probability:.1%}")
    return "  " + "  ".join(notes + ["unfamiliar"] * segment.get("unfamiliar", False))
