"""An ECG as input: one row for each heartbeat."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats
from cnnserve.card import BeatInput
from cnnserve.effort import reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.beats.detection import detect_beats
from cnnserve.inputs.beats.energy import find_beats
from cnnserve.inputs.beats.gaps import find_gaps
from cnnserve.inputs.beats.rows import beat_rows
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Positions, Prepared, Spans
from cnnserve.inputs.signal.kind import SampledKind
from cnnserve.inputs.signal.resampling import in_callers_samples, require_length, resample, stretch_between
from cnnserve.inputs.sources import Source
from cnnserve.limits import Limits, require_within

_LEAST_BEATS = 3
_LEAST_RATE = 50
_BYTES_PER_BEAT = 400  # its places, and the rhythm around it


class BeatKind(SampledKind):
    spec: BeatInput
    idle_options = ("hop",)
    can_be_quick = False  # the shortest ECG takes about a millisecond, and the first may load SleepECG

    def prepare(self, source: Source, options: Options, limits: Limits) -> Prepared:
        values, rate = self.read(source, options, limits)
        if not rate:  # ECGs come at many rates, and hardly ever at the model's own
            raise BadInputError("the ECG's rate is unknown: give `sample_rate` in hertz, or add a time column")
        return cut_beats(self.spec, values, rate, limits)

    def normalize(self, rows: NDArray[Any]) -> Floats:
        return np.asarray(rows, np.float32)

    def viewable(self, row: NDArray[Any]) -> NDArray[Any]:
        return row[:1]  # the other channels are derived from the beat


def cut_beats(spec: BeatInput, values: Floats, rate: float, limits: Limits, peaks: Positions | None = None) -> Prepared:
    """`peaks`, in the caller's samples, stand in for the detector's."""
    samples, stretch = values.shape[1], stretch_between(rate, spec.sample_rate)
    if rate < _LEAST_RATE:
        raise BadInputError(f"a rate of {rate:g} Hz is too low to show heartbeats: at least {_LEAST_RATE} Hz is needed")
    require_length(samples, math.ceil(spec.min_seconds * rate), rate)
    if values.min() == values.max():
        raise BadInputError("the signal is flat, so it has no heartbeats: check the lead")
    reserve(8 * round(samples * stretch))  # the lead, and a padded copy
    lead = resample(values, stretch, limits)[0] / np.abs([values.min(), values.max()]).max()
    lead -= lead.mean(dtype=np.float64)
    find = find_beats if spec.finder == "energy" else detect_beats
    found = find(lead, spec.sample_rate) if peaks is None else np.rint(peaks * stretch).astype(np.int64)
    if len(found) < _LEAST_BEATS:
        raise BadInputError(f"only {len(found)} heartbeats were found: check the lead and `sample_rate`")
    require_within(len(found), limits.max_windows, "beats", "max_windows")
    reserve(_BYTES_PER_BEAT * len(found))
    places = in_callers_samples(found, stretch, samples - 1)
    spans = Spans(
        starts=in_callers_samples(found - spec.before, stretch, samples),
        ends=in_callers_samples(found + spec.after, stretch, samples),
        samples=samples,
        peaks=places,
        rate=rate,
        gaps=find_gaps(values[0], rate, places),
    )
    return Prepared(beat_rows(spec, lead, found.clip(0, len(lead) - 1)), spans, rate, whole=lead[np.newaxis])
