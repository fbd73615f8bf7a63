"""A signal as input: one row for each window."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.card import BeatInput, SignalInput
from cnnserve.errors import BadInputError
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.scaling import Scaling
from cnnserve.inputs.signal.channels import Wanted, finite_floats
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.inputs.signal.windows import cut_windows
from cnnserve.inputs.sources import Source
from cnnserve.limits import Limits


class SampledKind(InputKind):
    """What the kinds that begin with samples have in common."""

    spec: SignalInput | BeatInput
    medium = "signal"
    row_type = np.float32

    @cached_property
    def wanted(self) -> Wanted:
        return Wanted(count=1)

    def read(self, source: Source, options: Options, limits: Limits) -> tuple[Floats, float | None]:
        """The samples by channel, and their rate if the caller or the file gives it."""
        wanted = self.wanted if options.column is None else replace(self.wanted, column=options.column)
        signal = load_signal(source, wanted, self.most_values(limits))
        values = finite_floats(signal.values)
        if signal.rate_doubt and not options.sample_rate:
            if not self.spec.sample_rate:  # only the answer's seconds depend on it
                return values, None
            raise BadInputError(f"{signal.rate_doubt}: mend it, or give `sample_rate`")
        return values, options.sample_rate or signal.rate

    def most_values(self, limits: Limits) -> int:
        """Resampling may yet bring a signal under the limit."""
        return limits.max_samples * (2 if self.spec.sample_rate else 1)

    def from_array(self, array: NDArray[Any]) -> Source:
        return np.array(array)  # a copy: a generator may fill the same buffer again before the batch is run


class SignalKind(SampledKind):
    spec: SignalInput

    @cached_property
    def wanted(self) -> Wanted:
        spec = self.spec
        return Wanted(spec.channels, None, spec.channel_names or (), spec.any_lone_channel, spec.length, spec.mix_down)

    def prepare(self, source: Source, options: Options, limits: Limits) -> Prepared:
        values, rate = self.read(source, options, limits)
        return cut_windows(self.spec, values, rate or self.spec.sample_rate, options.hop, limits)

    @np.errstate(over="ignore")  # a huge sample's overflow shows in the logits, and is reported to its own caller
    def normalize(self, rows: NDArray[Any]) -> Floats:
        return self._scaling.apply(_standardised(rows) if self.spec.standardise_each_window else rows)

    def viewable(self, row: NDArray[Any]) -> NDArray[Any]:
        return row

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling(self.spec)


def _standardised(windows: NDArray[Any]) -> NDArray[Any]:
    centred = windows - windows.mean(axis=-1, keepdims=True, dtype=np.float64)
    spread = centred.std(axis=-1, keepdims=True)
    standardised: NDArray[Any] = centred / np.where(spread > 0, spread, 1)
    return standardised
