"""`cnnserve predict`: files on all cores, in order, in constant memory, going on past bad ones."""

import io
import multiprocessing
import signal
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cnnserve.answers.result import Fields
from cnnserve.classifier import Classifier, load
from cnnserve.cli.listings import heading, listing
from cnnserve.cpus import usable_cpus
from cnnserve.engine.devices import choose_device
from cnnserve.errors import UsageError
from cnnserve.in_order import in_order
from cnnserve.inputs.options import DEFAULT_OPTIONS, Options
from cnnserve.inputs.unpacking import files_under
from cnnserve.process.tuning import own_the_process
from cnnserve.settings import Device, Precision
from cnnserve.streaming import classify_stream, group_size
from cnnserve.terminal import printable, with_flags

_FILES_WORTH_PROCESSES = 64
_load_once = cache(load)  # a forked worker inherits the model, which is safe while it has no threads of its own


@dataclass(frozen=True)
class _Printout:
    """A group's output, written by the worker: the parent would otherwise be the slowest link."""

    count: int
    text: str
    complaints: str


@dataclass(frozen=True)
class _Job:
    """What a worker needs to know, in a form that is quick to send."""

    model: str
    device: Device
    precision: Precision
    threads: int
    options: Options
    output_format: str

    def classifier(self) -> Classifier:
        return _load_once(self.model, device=self.device, precision=self.precision, threads=self.threads)

    def printout(self, paths: list[str]) -> _Printout:
        records: list[Fields] = []
        complaints = ""
        for outcome in classify_stream(self.classifier(), paths, self.options):
            path = outcome.name.encode(errors="backslashreplace").decode()
            records += [{"path": path} | answer.result().fields for answer in outcome.answers]
            if outcome.error:
                problem = with_flags(str(outcome.error))
                records.append({"path": path, "error": problem, "code": outcome.error.code})
                complaints += printable(f"cnnserve: {path}: {problem}") + "\n"
        text = listing(self.output_format, self.options.top_k, self.classifier().card, records)
        return _Printout(len(records), text, complaints)


def predict(
    model: str, paths: list[Path], output_format: str, precision: Precision, device: Device, **given: Any
) -> int:
    defaults = DEFAULT_OPTIONS if output_format == "jsonl" else Options(top_k=1)
    files = files_under(paths)
    first_files = list(islice(files, _FILES_WORTH_PROCESSES))
    if not first_files:
        raise UsageError(f"{paths[0]} holds no files")
    device = choose_device(device)
    processes = usable_cpus() if len(first_files) == _FILES_WORTH_PROCESSES and device == "cpu" else 1
    job = _Job(model, device, precision, usable_cpus() // processes, defaults.updated(given), output_format)
    _load_once.cache_clear()
    job.classifier().kind.refuse_idle_options(job.options)
    groups = _in_groups(chain(first_files, files), group_size(job.classifier()))

    if output_format == "jsonl" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(heading(output_format, job.options.top_k, job.classifier().card), end="", flush=True)
    failed = False
    with tqdm(unit="file", delay=1, disable=None) as progress:
        for printout in _printouts(job, groups, processes):
            with progress.external_write_mode():
                sys.stdout.write(printout.text)
                sys.stderr.write(printout.complaints)
            failed |= bool(printout.complaints)
            progress.update(printout.count)
    return int(failed)


def _in_groups(files: Iterator[str], size: int) -> Iterator[list[str]]:
    while group := list(islice(files, size)):
        yield group


def _printouts(job: _Job, groups: Iterable[list[str]], processes: int) -> Iterator[_Printout]:
    if processes == 1:
        yield from map(job.printout, groups)
        return
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(processes, context, _start_worker) as pool:
        yield from in_order(pool, job.printout, groups, ahead=2 * processes)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C for all
    own_the_process()
