"""`cnnserve predict`: files on all cores, in order, in constant memory, going on past bad ones."""

import io
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from cnnserve.commands.listings import heading, listing
from cnnserve.cpus import usable_cpus
from cnnserve.errors import CnnserveError, UsageError
from cnnserve.inputs.items import files_under, prepare_file
from cnnserve.inputs.options import DEFAULT_OPTIONS, Options
from cnnserve.inputs.prepared import Prepared, joined
from cnnserve.limits import Limits
from cnnserve.runtime.model import Model, open_model
from cnnserve.runtime.scores import Result, Scores, logits_of
from cnnserve.runtime.session import Placement, choose_device
from cnnserve.terminal import printable

_SECONDS_A_GROUP = 0.03
_model = cache(open_model)


@dataclass(frozen=True)
class _Printout:
    """A group's output, written by the worker: the parent would otherwise be the slowest link."""

    count: int
    text: str
    complaints: str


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
    size = int(np.clip(_SECONDS_A_GROUP / _model(model, placement).row_seconds, 4, 256))
    remaining = chain(first, files)
    groups = iter(lambda: list(islice(remaining, size)), [])

    if output_format == "jsonl" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(heading(output_format, options.top_k), end="", flush=True)
    failed = False
    with tqdm(unit="file", delay=1, disable=None) as progress:
        for printout in _in_order(partial(_printout, model, placement, options, output_format), groups, processes):
            with progress.external_write_mode():
                sys.stdout.write(printout.text)
                sys.stderr.write(printout.complaints)
            failed |= bool(printout.complaints)
            progress.update(printout.count)
    return int(failed)


def _in_order(work: partial[_Printout], groups: Iterable[list[str]], processes: int) -> Iterator[_Printout]:
    if processes == 1:
        yield from map(work, groups)
        return
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(processes, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        running: deque[Future[_Printout]] = deque()
        for group in groups:  # Executor.map would take all the groups at once
            running.append(pool.submit(work, group))
            if len(running) > 2 * processes:
                yield running.popleft().result()
        yield from (each.result() for each in running)


def _printout(name: str, placement: Placement, options: Options, output_format: str, paths: list[str]) -> _Printout:
    records = _classify(_model(name, placement), options, paths)
    complaints = (printable(f"cnnserve: {each['path']}: {each['error']}") + "\n" for each in records if "error" in each)
    return _Printout(len(records), listing(output_format, options.top_k, records), "".join(complaints))


def _classify(model: Model, options: Options, paths: list[str]) -> list[Result]:
    spec, limits = model.require_card().input, Limits()
    records: list[Result] = []
    single_rows: list[tuple[Result, Prepared]] = []
    for path in paths:
        shown = path.encode(errors="backslashreplace").decode()
        try:
            for prepared in prepare_file(spec, path, options, limits):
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
