"""The window, network and augmentation for a set of signals."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from cnnserve.answers.scores import Doubles
from cnnserve.card import Floats, SignalInput
from cnnserve.errors import UsageError
from cnnserve.inputs.signal.channels import Wanted, finite_floats
from cnnserve.inputs.signal.kind import SignalKind
from cnnserve.inputs.signal.names import match_each
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.sources import Source
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.auto.channel_names import Names, shared_names
from cnnserve_training.auto.draft import FROM_SCRATCH, HALVING_POOL, Draft, Fields, conv
from cnnserve_training.auto.sampling import mean_and_std, read_sample
from cnnserve_training.data.dataset import DataOptions, Part

_SHORTEST_WINDOW, _LONGEST_WINDOW = 8, 16_384
_VALUES_KEPT = 4096  # of each channel of each signal, for the statistics
_MANY_RECORDINGS = 200
_LONGEST_SERIES, _LONGEST_OF_FEW_SERIES = 2048, 512
_ALIKE = 0.8  # the shortest over the longest, in recordings that were meant to be of one length


@dataclass(frozen=True)
class SignalSurvey:
    """What a sample of the signals is like."""

    channels: int
    rate: float | None
    lengths: Doubles  # at that rate
    values: Floats  # some from each signal, by channel
    names: Names | None
    stated_rates: list[float]

    def scaling(self) -> dict[str, list[float]]:
        return mean_and_std(self.values)


@dataclass(frozen=True)
class _Glimpse:
    values: Floats
    length: int
    rate: float | None
    names: Names

    def in_order_of(self, names: Names | None) -> Floats:
        order = match_each(dict(enumerate(self.names)), names) if names else None
        return self.values[order] if order else self.values

    def length_at(self, rate: float | None) -> float:
        return self.length * (rate / self.rate) if rate and self.rate else self.length


def survey_signals(part: Part, options: DataOptions, stated: SignalInput | None = None) -> SignalSurvey:
    """`stated` is a recipe's input."""
    wanted = replace(SignalKind(stated).wanted if stated else Wanted(), column=options.column)

    def read(item: Source) -> _Glimpse:
        signal = load_signal(item, wanted, 2 * DEFAULT_LIMITS.max_samples)
        values = finite_floats(signal.values)
        thinned = values[:, :: 1 + values.shape[1] // _VALUES_KEPT].copy()
        return _Glimpse(thinned, values.shape[1], options.sample_rate or signal.rate, signal.names)

    glimpses = read_sample(part, read)
    count = Counter(len(each.values) for each in glimpses).most_common(1)[0][0]
    glimpses = [each for each in glimpses if len(each.values) == count]
    names = wanted.names or shared_names([each.names for each in glimpses], options.column)
    rate = options.sample_rate or _commonest_rate(glimpses)
    lengths = np.array([each.length_at(rate) for each in glimpses], np.float64).round()
    values = np.concatenate([each.in_order_of(names) for each in glimpses], axis=1)
    return SignalSurvey(count, rate, lengths, values, names, [each.rate for each in glimpses if each.rate])


def _commonest_rate(glimpses: list[_Glimpse]) -> float | None:
    """A rate that comes from a time column is only right to a few digits."""
    rates = [float(f"{each.rate:.4g}") if each.rate % 1 else each.rate for each in glimpses if each.rate]
    return Counter(rates).most_common(1)[0][0] if rates else None


def draft_for_signals(part: Part, options: DataOptions) -> Draft:
    survey = survey_signals(part, options)
    length, hop, min_length = _window(survey.lengths, len(part.items))
    if length < _SHORTEST_WINDOW:
        raise UsageError(f"signals of {length} samples are too short for a convolutional network")
    spec: Fields = {"kind": "signal", "channels": survey.channels, "length": length, "hop": hop}
    spec |= {"sample_rate": survey.rate, "min_length": min_length, **survey.scaling()}
    augment = {"shift": max(1, length // 32), "zoom": 0.05 if length <= 1024 else 0, "gain": 0.1, "noise": 0.03}
    windows_each = (survey.lengths - length).clip(min=0) / hop + 1
    fields = {"layers": _layers(length), "input": spec, "training": FROM_SCRATCH, "augment": augment}
    return Draft(fields, round(len(part.items) * float(windows_each.mean())))


def _window(lengths: Doubles, count: int) -> tuple[int, int, int | None]:
    """Its length, hop and least length. Ready-cut series are used whole, and recordings are cut with an overlap."""
    shortest, longest = int(lengths.min()), int(lengths.max())
    if shortest == longest <= _LONGEST_WINDOW:
        return longest, longest, None
    is_many = count >= _MANY_RECORDINGS
    if longest <= (_LONGEST_SERIES if is_many else _LONGEST_OF_FEW_SERIES) and shortest < _ALIKE * longest:
        return longest, max(1, longest // 2), 1
    length = int(np.quantile(lengths, 0.02, method="lower"))  # nearly every signal has this many samples
    if not is_many:  # shorter windows make more examples
        length = max(min(length, 32), length // 2)
    length = min(length, _LONGEST_WINDOW // 2)
    has_short_ones = shortest < (2 * length if is_many else length)  # of many, the survey has seen only some
    return length, max(1, length // 2), max(1, min(shortest, length) // 2) if has_short_ones else None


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
