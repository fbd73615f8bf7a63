"""`cnnserve predict`: files on all cores, in order, in constant memory, going on past bad ones."""

import csv
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from tqdm import tqdm

from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError, UsageError
from cnnserve.inputs.items import files_under, prepare_file
from cnnserve.inputs.options import DEFAULT_OPTIONS, Options
from cnnserve.inputs.prepared import Prepared, joined
from cnnserve.limits import Limits
from cnnserve.runtime.model import Model, open_model
from cnnserve.runtime.scores import Result, Scores, logits_of
from cnnserve.runtime.session import Placement, choose_device
from cnnserve.terminal import printable, spreadsheet_text

_SECONDS_A_GROUP = 0.03
_model = cache(open_model)


def predict(model: str, paths: list[Path], output_format: str, precision: str, device: str, **given: Any) -> int:
    options = DEFAULT_OPTIONS.updated({"top_k": None if output_format == "jsonl" else 1}).updated(given)
    files = files_under(paths)
    first = list(islice(files, 64))
    if not first:
        raise UsageError(f"{paths[0]} holds no files")
    device = choose_device(device)
    # A forked worker inherits the loaded model, which is safe while its session has no threads of its own.
    processes = usable_cpus() if len(first) == 64 and device == "cpu" else 1
    placement = Placement(device, precision, usable_cpus() // processes)
    size = int(np.clip(_SECONDS_A_GROUP / _model(model, placement).row_seconds, 8, 256))
    remaining = chain(first, files)
    groups = iter(lambda: list(islice(remaining, size)), [])

    write, failed = _WRITERS[output_format](options.top_k), False
    with tqdm(unit="file", delay=1, disable=None) as progress:
        for records in _in_order(partial(_classify, model, placement, options), groups, processes):
            with progress.external_write_mode():
                for record in records:
                    write(record)
                    if "error" in record:
                        print(f"cnnserve: {printable(record['path'])}: {printable(record['error'])}", file=sys.stderr)
                        failed = True
            progress.update(len(records))
    return int(failed)


def _in_order(work: partial[list[Result]], groups: Iterable[list[Path]], processes: int) -> Iterator[list[Result]]:
    if processes == 1:
        yield from map(work, groups)
        return
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(processes, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        running: deque[Future[list[Result]]] = deque()
        for group in groups:  # Executor.map would take all the groups at once
            running.append(pool.submit(work, group))
            if len(running) > 2 * processes:
                yield running.popleft().result()
        yield from (each.result() for each in running)


def _classify(name: str, placement: Placement, options: Options, paths: list[Path]) -> list[Result]:
    model = _model(name, placement)
    records: list[Result] = []
    single_rows: list[tuple[Result, Prepared]] = []
    for path in paths:
        shown = str(path).encode(errors="backslashreplace").decode()
        try:
            for prepared in prepare_file(model.require_card().input, path, options, Limits()):
                records.append({"path": shown})
                if prepared.spans:  # a long recording is answered now, so that only one is in memory
                    _answer(model, [(records[-1], prepared)], options.top_k)
                else:
                    single_rows.append((records[-1], prepared))
        except CnnserveError as error:
            records.append({"path": shown, "error": str(error), "code": error.code})
    if single_rows:
        _answer(model, single_rows, options.top_k)
    return records


def _answer(model: Model, waiting: list[tuple[Result, Prepared]], top_k: int) -> None:
    scores = Scores([logits_of(model, joined([prepared for _, prepared in waiting]))], model.card)
    for row, (record, prepared) in enumerate(waiting):
        try:
            record |= scores.result(prepared, row, top_k)
        except CnnserveError as error:
            record |= {"error": str(error), "code": error.code}


def _jsonl_writer(_: int) -> Any:
    return lambda record: sys.stdout.buffer.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def _csv_writer(top_k: int) -> Any:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    ranks = [f"{column}_{rank}" for rank in range(2, min(top_k, 100) + 1) for column in ("label", "probability")]
    writer.writerow(["path", "label", "probability", "uncertain", *ranks, "error"])

    def write(record: Result) -> None:
        top = [
            cell for each in record.get("top", ()) for cell in (spreadsheet_text(each["label"]), each["probability"])
        ]
        cells = [*top[:2], str(record["uncertain"]).lower(), *top[2:]] if top else []
        cells = (cells + [""] * (len(ranks) + 3))[: len(ranks) + 3]
        writer.writerow([spreadsheet_text(record["path"]), *cells, spreadsheet_text(record.get("error", ""))])

    return write


def _table_writer(_: int) -> Any:
    def write(record: Result) -> None:
        if "error" not in record:
            notes = [f"{each['label']} {each['probability']:.1%}" for each in record["top"]]
            notes += ["uncertain"] * record["uncertain"]
            if labels := [window["label"] for window in record.get("windows", ())]:
                notes.append("windows: " + ", ".join(f"{labels.count(each)} {each}" for each in sorted(set(labels))))
            print(printable(f"{record['path']:<32}  {'  '.join(notes)}"))

    return write


_WRITERS = {"jsonl": _jsonl_writer, "csv": _csv_writer, "table": _table_writer}
