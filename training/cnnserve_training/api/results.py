"""What the API returns."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cnnserve.arrays import Doubles, Marks
from cnnserve.card import Card
from cnnserve.errors import UsageError
from cnnserve_training.api.calls import as_json_has_it
from cnnserve_training.data.dataset import Part
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.foreign import ForeignFigures
from cnnserve_training.intervals import Interval, interval_of
from cnnserve_training.measurement import Measurement
from cnnserve_training.notes import LeftOut
from cnnserve_training.report.summary import never_predicted, summary_table


@dataclass(frozen=True)
class ClassFigures:
    label: str
    count: int
    precision: float | None  # None if the class was never answered
    recall: float | None  # None if the data has none of it
    precision_interval: Interval | None = None  # 95%
    recall_interval: Interval | None = None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's figures on labelled data. `print` shows them as the command does."""

    split: str  # the part that was used: test, validation, train, or `given` if the data has no parts
    precision: str  # float32 or int8
    count: int
    refused: int  # of `count`. They count as wrong
    accuracy: float  # with several labels, the share that has all of them right
    accuracy_interval: Interval | None  # 95%
    never_predicted: list[str]  # classes that the data has
    window_accuracy: float | None  # None unless signals have several windows
    calibration_error: float
    uncertain_share: float
    unfamiliar_share: float | None  # None if the model has no detector
    foreign: ForeignFigures | None
    classes: list[ClassFigures] = field(repr=False)

    # One entry for each input that was answered, in the data's order.
    inputs: list[str] = field(repr=False)  # its path, or its place, like x[3]
    truth: list[str] = field(repr=False)  # several labels have `;` between them
    predicted: list[str] = field(repr=False)
    probabilities: Doubles = field(repr=False)  # one column for each of `classes`
    uncertain: Marks = field(repr=False)
    unfamiliar: Marks | None = field(repr=False)

    left_out: list[LeftOut] = field(repr=False)
    _table: str = field(repr=False)

    def __str__(self) -> str:
        return self._table

    def to_dict(self) -> dict[str, Any]:
        """Equal to the output of `cnnserve evaluate --json`."""
        return {
            "split": self.split,
            "count": self.count,
            "refused": self.refused,
            "accuracy": self.accuracy,
            "accuracy_interval": self.accuracy_interval and list(self.accuracy_interval),
            "never_predicted": self.never_predicted,
            "window_accuracy": self.window_accuracy,
            "calibration_error": self.calibration_error,
            "uncertain_share": self.uncertain_share,
            "unfamiliar_share": self.unfamiliar_share,
            "foreign": asdict(self.foreign) if self.foreign else None,
            "classes": list(map(as_json_has_it, self.classes)),
            "precision": self.precision,
        }


def evaluation_of(
    split: str,
    measurements: list[Measurement],
    part: Part,
    left_out: list[LeftOut],
    foreign: ForeignFigures | None = None,
) -> Evaluation:
    """The last of the measurements is of the file that is served."""
    served = measurements[-1]
    labels, quality = served.card.labels, served.quality()
    return Evaluation(
        split=split,
        precision=served.card.precision,
        **quality.model_dump(exclude={"split", "classes"}),
        foreign=foreign,
        accuracy_interval=interval_of(int(served.right.sum()), quality.count),
        never_predicted=never_predicted(served),
        classes=[
            ClassFigures(label, actual, each.precision, each.recall, interval_of(hits, said), interval_of(hits, actual))
            for label, each, (actual, said, hits) in zip(labels, quality.classes, served.counts, strict=True)
        ],
        inputs=[part.name_of(origin) for origin in served.origins.tolist()],
        truth=list(map(served.text_of, served.truth)),
        predicted=list(map(served.text_of, served.said)),
        probabilities=served.verdicts.probabilities,
        uncertain=served.verdicts.uncertain,
        unfamiliar=served.verdicts.unfamiliar,
        left_out=left_out,
        _table=summary_table(split, measurements, foreign),
    )


@dataclass(frozen=True, eq=False)
class Exported:
    """A model file that was written. It stands for its path, as in `cnnserve.load(exported)`."""

    path: Path
    int8_path: Path | None  # None if it earned no int8 file
    left_out: list[LeftOut] = field(repr=False)
    notes: list[str] = field(repr=False)  # what `verbose` prints

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True, eq=False)
class Trained(Exported):
    history: list[Epoch] = field(repr=False)
    report: Path | None = None
    _published: tuple[Card, Evaluation] | None = field(default=None, repr=False)

    @property
    def is_leader(self) -> bool:
        """False in all of torchrun's processes but the first, which alone writes and measures the model."""
        return self._published is not None

    @property
    def card(self) -> Card:
        """Of the file that is served."""
        return self._of_leader()[0]

    @property
    def evaluation(self) -> Evaluation:
        """On the test part, or on validation data if there is none."""
        return self._of_leader()[1]

    def _of_leader(self) -> tuple[Card, Evaluation]:
        if self._published is None:
            raise UsageError("under torchrun only the first process has the model: check `is_leader`")
        return self._published
