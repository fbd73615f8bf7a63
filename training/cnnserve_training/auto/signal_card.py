"""What a signal model's card learns from the data, whichever recipe trains it: its channels' names and least rate."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats, Integers
from cnnserve.card import InputSpec, SignalInput
from cnnserve.classifier import Classifier
from cnnserve_training.auto.sampling import NothingReadableError
from cnnserve_training.auto.signal_survey import survey_signals
from cnnserve_training.data.dataset import DataOptions, Dataset, marks_of
from cnnserve_training.data.split import Split
from cnnserve_training.notes import note

_SHARES_TRIED = [1 / (ratio * decade) for decade in (1, 10, 100) for ratio in (1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)]
_SHARE_ALWAYS_TAKEN = 0.9  # 44.1 kHz for 48 kHz
_PASS_BAND = 0.95  # of half the rate, which the resampler leaves
_MOST_ROWS, _MOST_VALUES = 512, 2**21
_MOST_LOSS = 0.1  # of the accuracy above chance
_LEAST_SKILL, _LEAST_ROWS_OF_A_CLASS = 0.1, 8
_LOW_QUANTILE = 0.1


@dataclass(frozen=True)
class LearnedInput:
    """It is kept apart from the recipe, which identifies a run to its checkpoint."""

    stated: InputSpec
    for_reading: InputSpec  # the training files, at whatever rate they are
    low_rate: float | None = None  # many of them are this slow, so the model must take it

    def for_card(self, load: Callable[[], Classifier], split: Split) -> InputSpec:
        stated = self.stated
        if not (isinstance(stated, SignalInput) and stated.sample_rate) or stated.min_sample_rate:
            return self.for_reading
        share = _least_share(load(), *_trial_rows(split))
        least = None if share is None else float(f"{share * stated.sample_rate:.3g}")
        if least:
            least = min(least, self.low_rate or least)
            note(f"the model needs input at {least:g} Hz or more")
        return self.for_reading.model_copy(update={"min_sample_rate": least})


def learn_input(spec: InputSpec, dataset: Dataset, options: DataOptions) -> LearnedInput:
    if not isinstance(spec, SignalInput) or dataset.kind != "signal":
        return LearnedInput(spec, spec)
    learned: dict[str, Any] = {}
    low_rate = None
    if spec.sample_rate and not spec.min_sample_rate:
        learned["min_sample_rate"] = spec.sample_rate * _SHARES_TRIED[-1]
    with suppress(NothingReadableError):  # reading all of the data will say why
        survey = survey_signals(dataset.parts["train"], options, spec)
        low_rate = (
            float(np.quantile(survey.stated_rates, _LOW_QUANTILE, method="lower")) if survey.stated_rates else None
        )
        if spec.channel_names is None:
            is_lone = survey.names is not None and spec.channels == 1 and options.column is None
            learned |= {"channel_names": survey.names, "any_lone_channel": is_lone or spec.any_lone_channel}
            if survey.names:
                note(f"the channels are named {', '.join(survey.names)}")
    return LearnedInput(spec, spec.model_copy(update=learned), low_rate)


def _trial_rows(split: Split) -> tuple[Floats, NDArray[Any]]:
    """Half from validation data, which alone is often too little, and the rest from training data."""
    wanted = min(_MOST_ROWS, max(64, _MOST_VALUES // split.train.rows[:1].size))
    rows: list[NDArray[Any]] = []
    targets: list[NDArray[Any]] = []
    for examples, most in ((split.validation, wanted // 2), (split.train, wanted)):
        chosen = np.sort(np.random.default_rng(0).permutation(len(examples))[: most - sum(map(len, rows))])
        rows.append(examples.rows[chosen])
        targets.append(examples.wanted[chosen])
    return np.concatenate(rows), np.concatenate(targets)


def _least_share(model: Classifier, rows: Floats, wanted: NDArray[Any]) -> float | None:
    """Of the model's rate, down to which it stays right. None if it has learned too little to tell."""
    marks = marks_of(wanted, len(model.labels))
    targets = np.unique(marks, axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(targets)

    def hits(tried: Floats) -> Integers:
        return np.bincount(targets[(model.run(tried).by_row().said() == marks).all(axis=1)], minlength=len(counts))

    def skill(found: Integers) -> float:
        """The classes' mean recall, less chance."""
        return float((found[counts > 0] / counts[counts > 0]).mean() - 1 / np.count_nonzero(counts))

    at_first = hits(rows)
    if skill(at_first) < _LEAST_SKILL:
        return None
    least = _SHARE_ALWAYS_TAKEN
    for share, slowed in _as_at_lower_rates(rows):
        now = hits(slowed)
        loses_a_class = ((at_first >= _LEAST_ROWS_OF_A_CLASS) & (2 * now < at_first)).any()
        if loses_a_class or skill(now) < (1 - _MOST_LOSS) * skill(at_first):
            break
        least = share
    return least


def _as_at_lower_rates(rows: Floats) -> Iterator[tuple[float, Floats]]:
    """What would be left of the rows, had they been recorded at each share of the rate."""
    length = rows.shape[-1]
    spectrum = np.fft.rfft(np.concatenate([rows, rows[..., ::-1]], axis=-1))  # mirrored, so that the ends make no step
    for share in _SHARES_TRIED:
        if share * length >= 2:
            spectrum[..., 1 + int(length * share * _PASS_BAND) :] = 0
            yield share, np.fft.irfft(spectrum)[..., :length].astype(np.float32)
