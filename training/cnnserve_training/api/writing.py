"""Where a training run's model goes, and what is said once it is there."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from cnnserve.classifier import load
from cnnserve_training.api.replacing import Replaced
from cnnserve_training.api.results import Trained, evaluation_of
from cnnserve_training.data.dataset import Dataset
from cnnserve_training.exporting.publish import Published
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.notes import Notes, note
from cnnserve_training.report.page import first_filters, write_report


@dataclass(frozen=True)
class Writing:
    path: Path
    report: Path | None
    replaced: Replaced
    dataset: Dataset
    notes: Notes

    def done(self, published: Published, history: list[Epoch], graph: onnx.ModelProto) -> Trained:
        served = load(self.path, threads=1)
        milliseconds, row = 1000 * served.network.row_seconds, "picture" if served.kind.medium == "image" else "window"
        note(f"a request costs its decoding, and {milliseconds:.2g} ms of a core here for each {row}")
        self.replaced.note_lost_int8(published.int8_path)

        role, measurements, parts = published.split, published.measurements, self.dataset.parts
        part = parts["train" if role == "cross-validation" or role not in parts else role]
        if self.report:
            write_report(
                self.report, self.path.stem, self.dataset, part, role, measurements, history, first_filters(graph)
            )
        outcome = published.card, evaluation_of(role, measurements, part, self.notes.left_out)
        return Trained(
            self.path, published.int8_path, self.notes.left_out, self.notes.messages, history, self.report, outcome
        )
