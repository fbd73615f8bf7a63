"""What a sample of the signals is like."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cnnserve.arrays import Doubles, Floats
from cnnserve.card import SignalInput
from cnnserve.inputs.formats import AUDIO_FORMATS, format_of
from cnnserve.inputs.signal.channels import Wanted, finite_floats
from cnnserve.inputs.signal.kind import SignalKind
from cnnserve.inputs.signal.names import match_each
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.signal.sound import sound_in
from cnnserve.inputs.sources import Source
from cnnserve.limits import DEFAULT_LIMITS
from cnnserve_training.auto.channel_names import Names, shared_names
from cnnserve_training.auto.sampling import mean_and_std, read_sample
from cnnserve_training.data.dataset import DataOptions, Part

SPEECH_RATE = 16_000

_VALUES_KEPT = 4096  # of each channel of each signal, for the statistics
_MOST_VALUES_IN_SPECTRUM = 2**18
_SOUND_FRAME = 0.03  # seconds: longer than the gaps between a faulty bearing's knocks
_SOUND_SUFFIXES = {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus"}


@dataclass(frozen=True)
class SignalSurvey:
    channels: int
    rate: float | None
    lengths: Doubles  # at that rate
    values: Floats  # some from each signal, by channel
    names: Names | None
    stated_rates: list[float]
    is_mixed_down: bool  # they are sound files, of which one channel is made
    sound_share: float  # of the signals: those in which a sound stands out from quiet
    treble_share: float  # of a typical signal's energy: that which speech's rate cannot hold

    def scaling(self) -> dict[str, list[float]]:
        return mean_and_std(self.values)


@dataclass(frozen=True)
class _Glimpse:
    values: Floats
    length: int
    rate: float | None
    names: Names
    has_sound: bool
    treble_share: float

    def in_order_of(self, names: Names | None) -> Floats:
        order = match_each(dict(enumerate(self.names)), names) if names else None
        return self.values[order] if order else self.values

    def length_at(self, rate: float | None) -> float:
        return self.length * (rate / self.rate) if rate and self.rate else self.length


def survey_signals(part: Part, options: DataOptions, stated: SignalInput | None = None) -> SignalSurvey:
    """`stated` is a recipe's input."""
    wanted = replace(SignalKind(stated).wanted if stated else Wanted(), column=options.column)
    if not stated and options.column is None and all(read_sample(part, _is_sound_file)):
        wanted = replace(wanted, mix_down=True)

    def read(item: Source) -> _Glimpse:
        signal = load_signal(item, wanted, 2 * DEFAULT_LIMITS.max_samples)
        values = finite_floats(signal.values)
        thinned = values[:, :: 1 + values.shape[1] // _VALUES_KEPT].copy()
        rate = options.sample_rate or signal.rate
        has_sound = rate is not None and sound_in(values, max(1, round(_SOUND_FRAME * rate))) is not None
        return _Glimpse(thinned, values.shape[1], rate, signal.names, has_sound, _treble_share(values, rate))

    glimpses = read_sample(part, read)
    count = Counter(len(each.values) for each in glimpses).most_common(1)[0][0]
    glimpses = [each for each in glimpses if len(each.values) == count]
    names = wanted.names or shared_names([each.names for each in glimpses], options.column)
    rate = options.sample_rate or _commonest_rate(glimpses)
    lengths = np.array([each.length_at(rate) for each in glimpses], np.float64).round()
    values = np.concatenate([each.in_order_of(names) for each in glimpses], axis=1)
    rates = [each.rate for each in glimpses if each.rate]
    sound, treble = np.mean([(each.has_sound, each.treble_share) for each in glimpses], axis=0)
    return SignalSurvey(count, rate, lengths, values, names, rates, wanted.mix_down and count == 1, sound, treble)


def _is_sound_file(item: Source) -> bool:
    if isinstance(item, Path):
        return item.suffix.lower() in _SOUND_SUFFIXES
    return isinstance(item, bytes) and format_of(item) in AUDIO_FORMATS


def _treble_share(values: Floats, rate: float | None) -> float:
    if not rate or rate <= SPEECH_RATE:
        return 0
    start = values[:, :_MOST_VALUES_IN_SPECTRUM].astype(np.float64)
    power = (np.abs(np.fft.rfft(start - start.mean(axis=1, keepdims=True))) ** 2).sum(axis=0)
    return float(power[int(len(power) * SPEECH_RATE / rate) :].sum() / (power.sum() or 1))


def _commonest_rate(glimpses: list[_Glimpse]) -> float | None:
    """A rate that comes from a time column is only right to a few digits."""
    rates = [float(f"{each.rate:.4g}") if each.rate % 1 else each.rate for each in glimpses if each.rate]
    return Counter(rates).most_common(1)[0][0] if rates else None
