"""The window, network and augmentation for a set of signals."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from cnnserve.answers.scores import Doubles
from cnnserve.card import Floats
from cnnserve.errors import UsageError
from cnnserve.inputs.signal.channels import Wanted, finite_floats
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.sources import Source
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.auto.draft import FROM_SCRATCH, HALVING_POOL, Draft, Fields, conv
from cnnserve_training.auto.sampling import mean_and_std, read_sample
from cnnserve_training.data.dataset import DataOptions, Part

_SHORTEST_WINDOW, _LONGEST_WINDOW = 8, 16_384
_VALUES_KEPT = 4096  # of each channel of each signal, for the statistics
_MANY_RECORDINGS = 200


@dataclass(frozen=True)
class SignalSurvey:
    """What a sample of the signals is like."""

    channels: int
    rate: float | None
    lengths: Doubles  # at that rate
    values: Floats  # some from each signal, by channel

    def scaling(self) -> dict[str, list[float]]:
        return mean_and_std(self.values)


@dataclass(frozen=True)
class _Glimpse:
    values: Floats
    length: int
    rate: float | None

    def length_at(self, rate: float | None) -> float:
        return self.length * (rate / self.rate) if rate and self.rate else self.length


def survey_signals(part: Part, options: DataOptions) -> SignalSurvey:
    def read(item: Source) -> _Glimpse:
        signal = load_signal(item, Wanted(column=options.column), DEFAULT_LIMITS.max_samples)
        length = signal.values.shape[1]
        thinned = finite_floats(signal.values)[:, :: 1 + length // _VALUES_KEPT].copy()
        return _Glimpse(thinned, length, options.sample_rate or signal.rate)

    glimpses = read_sample(part, read)
    channels = Counter(len(each.values) for each in glimpses).most_common(1)[0][0]
    glimpses = [each for each in glimpses if len(each.values) == channels]
    rate = options.sample_rate or _commonest_rate(glimpses)
    lengths = np.array([each.length_at(rate) for each in glimpses], np.float64).round()
    return SignalSurvey(channels, rate, lengths, np.concatenate([each.values for each in glimpses], axis=1))


def _commonest_rate(glimpses: list[_Glimpse]) -> float | None:
    """A rate that comes from a time column is only right to a few digits."""
    rates = [float(f"{each.rate:.4g}") if each.rate % 1 else each.rate for each in glimpses if each.rate]
    return Counter(rates).most_common(1)[0][0] if rates else None


def draft_for_signals(part: Part, options: DataOptions) -> Draft:
    survey = survey_signals(part, options)
    length, hop = _window(survey.lengths, len(part.items))
    if length < _SHORTEST_WINDOW:
        raise UsageError(f"signals of {length} samples are too short for a convolutional network")
    spec: Fields = {"kind": "signal", "channels": survey.channels, "length": length, "hop": hop}
    spec |= {"sample_rate": survey.rate, **survey.scaling()}
    augment = {"shift": max(1, length // 32), "zoom": 0.05 if length <= 1024 else 0, "gain": 0.1, "noise": 0.03}
    windows_each = (survey.lengths - length).clip(min=0) / hop + 1
    fields = {"layers": _layers(length), "input": spec, "training": FROM_SCRATCH, "augment": augment}
    return Draft(fields, round(len(part.items) * float(windows_each.mean())))


def _window(lengths: Doubles, count: int) -> tuple[int, int]:
    """Its length and hop. Ready-cut examples are used whole, and recordings are cut with an overlap."""
    length = int(np.quantile(lengths, 0.02, method="lower"))  # nearly every signal has this many samples
    if lengths.max() <= length <= _LONGEST_WINDOW:
        return length, length
    if count < _MANY_RECORDINGS:  # shorter windows make more examples
        length = max(min(length, 32), length // 2)
    length = min(length, _LONGEST_WINDOW // 2)
    return length, max(1, length // 2)


def _layers(length: int) -> list[Fields]:
    """Strided and pooled down to a few hundred steps, then wide kernels, which see most of what is left."""
    layers = []
    while length > 256:
        layers += [conv(32, 9, stride=2), HALVING_POOL]
        length //= 4
    for maps in (32, 64):
        layers.append(conv(maps, 9))
        if length >= 32:
            layers.append(HALVING_POOL)
            length //= 2
    return [*layers, conv(64, 9), conv(64, 5), {"type": "global_pool"}, {"type": "dense"}]
