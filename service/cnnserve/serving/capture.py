"""Keeping the inputs that a person should look at. A request only ever adds to a bounded queue."""

import io
import logging
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from queue import SimpleQueue

import numpy as np
import orjson

from cnnserve.answers.answer import Answer
from cnnserve.answers.result import Fields
from cnnserve.inputs.formats import format_of
from cnnserve.inputs.signal.channels import Signal
from cnnserve.inputs.sources import Input, Picture
from cnnserve.logs import log
from cnnserve.serving.capture_folder import CaptureFolder
from cnnserve.serving.chunks import Upload
from cnnserve.serving.served_model import ServedModel
from cnnserve.serving.shadow import Said

_MOST_WAITING_BYTES, _BYTES_OF_ANY_JOB = 2**25, 2**14
_REST = 19  # times as long as it worked, so that it takes a twentieth of a core at most
_QUIET_SECONDS = 60  # between complaints in the log
_SUFFIXES = {"JPEG": ".jpg", "TEXT": ".csv", "HEIF": ".heic"}


@dataclass(frozen=True, slots=True)
class _Job:
    model: ServedModel
    upload: Upload
    answers: list[Answer]
    size: int
    shadow_version: str | None
    shadow_labels: Said | None


class Capture:
    def __init__(self, folder: CaptureFolder) -> None:
        self._folder = folder
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._bytes_in = self._bytes_out = 0  # each has one writer, so neither needs a lock
        self._last_complaint = -float(_QUIET_SECONDS)
        threading.Thread(target=self._work, name="capture", daemon=True).start()

    def offer(
        self,
        model: ServedModel,
        upload: Upload,
        answers: list[Answer],
        shadow: str | None = None,
        said: Said | None = None,
    ) -> None:
        """`shadow` is a version that gave other labels, which are `said`."""
        if shadow is None and not any(map(_may_be_uncertain, answers)):
            return
        for answer in answers:
            answer.prepared.release()
        size = _BYTES_OF_ANY_JOB + upload.size + 4 * max(answer.scores.logits.nbytes for answer in answers)
        if self._bytes_in - self._bytes_out + size > _MOST_WAITING_BYTES:
            model.meters.count_captured("skipped", len(answers))
            return
        self._bytes_in += size
        self._jobs.put(_Job(model, upload, answers, size, shadow, said))

    def _work(self) -> None:
        while True:
            self._do(self._jobs.get())

    def _do(self, job: _Job) -> None:
        try:
            self._keep(job)
        except Exception as error:  # a full disk, or anything else, must not end the thread
            job.model.meters.count_captured("failed")
            self._complain("an input could not be captured", error=str(error))
        self._bytes_out += job.size

    def _keep(self, job: _Job) -> None:
        inputs, started = None, time.thread_time()
        for number, answer in enumerate(job.answers):
            disputed = job.shadow_labels is not None and set(job.shadow_labels[number]) != set(answer.labels())
            if disputed or (job.shadow_labels is None and answer.verdict().uncertain[0]):
                inputs = inputs or job.upload.inputs(job.model.classifier.kind, job.model.limits)
                record = _record(job, number, inputs[number], disputed)
                is_kept = self._folder.keep(job.model.name, *_as_file(inputs[number]), orjson.dumps(record))
                job.model.meters.count_captured("kept" if is_kept else "full")
                if not is_kept:
                    self._complain("the capture folder is full: move its files out")
            time.sleep(_REST * (time.thread_time() - started))
            started = time.thread_time()

    def _complain(self, message: str, error: str | None = None) -> None:
        if time.monotonic() - self._last_complaint > _QUIET_SECONDS:
            self._last_complaint = time.monotonic()
            log(message, logging.WARNING, error=error)


def _may_be_uncertain(answer: Answer) -> bool:
    """A long signal's verdict takes too long to work out here."""
    return answer.prepared.spans is not None or bool(answer.scores.by_row().uncertain[answer.row])


def _record(job: _Job, number: int, given: Input, disputed: bool) -> Fields:
    result = job.answers[number].summary()
    record: Fields = {"model": job.model.name, "version": job.model.version, "time": datetime.now(UTC)}
    record["reasons"] = [flag for flag in ("uncertain", "unfamiliar") if result.get(flag)] + ["shadow"] * disputed
    record["options"] = {
        name: value for name in ("sample_rate", "column", "hop") if (value := getattr(given.options, name))
    }
    if job.shadow_labels:
        record["shadow"] = {"version": job.shadow_version, "labels": job.shadow_labels[number]}
    return record | {"result": result}


def _as_file(given: Input) -> tuple[bytes, str]:
    """Its content and suffix. A file stays as it was sent, and numbers become NPY."""
    source, file = given.source, io.BytesIO()
    if isinstance(source, bytes):
        found = format_of(source) or "bin"
        return source, _SUFFIXES.get(found, f".{found.lower()}")
    if isinstance(source, Picture):
        source.image.save(file, "PNG", compress_level=1)
        return file.getvalue(), ".png"
    np.save(file, source.values if isinstance(source, Signal) else np.asarray(source), allow_pickle=False)
    return file.getvalue(), ".npy"
