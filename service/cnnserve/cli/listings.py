"""`predict`'s records as the text of each output format."""

import csv
import io

import orjson

from cnnserve.answers.result import Fields
from cnnserve.terminal import printable, spreadsheet_text

_MOST_CSV_RANKS = 100


def heading(output_format: str, top_k: int) -> str:
    return ",".join(_csv_columns(top_k)) + "\n" if output_format == "csv" else ""


def listing(output_format: str, top_k: int, records: list[Fields]) -> str:
    if output_format == "jsonl":
        return b"".join(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records).decode()
    if output_format == "table":
        return "".join(_table_line(record) for record in records if "error" not in record)
    width = len(_csv_columns(top_k))
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(_csv_row(record, width) for record in records)
    return text.getvalue()


def _csv_columns(top_k: int) -> list[str]:
    ranks = range(2, min(top_k, _MOST_CSV_RANKS) + 1)
    runners_up = [f"{column}_{rank}" for rank in ranks for column in ("label", "probability")]
    return ["path", "label", "probability", "uncertain", *runners_up, "error"]


def _csv_row(record: Fields, width: int) -> list[object]:
    top = [cell for each in record.get("top", ()) for cell in (spreadsheet_text(each["label"]), each["probability"])]
    cells = [*top[:2], str(record["uncertain"]).lower(), *top[2:]] if top else []
    filled = (cells + [""] * width)[: width - 2]
    return [spreadsheet_text(record["path"]), *filled, spreadsheet_text(record.get("error", ""))]


def _table_line(record: Fields) -> str:
    notes = [f"{each['label']} {each['probability']:.1%}" for each in record["top"]]
    notes += ["uncertain"] * record["uncertain"]
    if labels := [window["label"] for window in record.get("windows", ())]:
        notes.append("windows: " + ", ".join(f"{labels.count(each)} {each}" for each in sorted(set(labels))))
    return printable(f"{record['path']:<32}  {'  '.join(notes)}") + "\n"
