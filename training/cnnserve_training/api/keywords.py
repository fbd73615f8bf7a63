"""The API's groups of options, as keyword arguments for type checkers."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from cnnserve.card import Framing
from cnnserve_training.data.dataset import Kind
from cnnserve_training.importing.preprocessing import Interpolation


class PreprocessingKeywords(TypedDict, total=False):
    """How a model from elsewhere takes its input."""

    size: int | Sequence[int] | None
    channels: int | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    framing: Framing | None
    crop_share: float | None
    interpolation: Interpolation | None
    bgr: bool | None
    channels_last: bool | None
    sample_rate: float | None


class _ReadingKeywords(TypedDict, total=False):
    kind: Kind | None
    multi_label: bool | None
    label_column: str | int | None
    group_column: str | int | None
    file_column: str | int | None
    name_pattern: str | None
    column: str | int | None


class DataKeywords(_ReadingKeywords, total=False):
    """How to read the data."""

    sample_rate: float | None


class EvaluateKeywords(PreprocessingKeywords, _ReadingKeywords, total=False):
    """With how to read the data."""


class TrainKeywords(EvaluateKeywords, total=False):
    """With what steers the training."""

    window: int | str | None
    hop: int | str | None
    learning_rate: float | None
    batch_size: int | None
    augment: Mapping[str, float] | None
