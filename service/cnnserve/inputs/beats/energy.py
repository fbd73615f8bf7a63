"""Finding heartbeats as bursts of energy, in a band that wide ventricular beats reach as well as narrow ones.

Each burst is judged against those before and after it, so nothing has to settle first. Shares are of amplitude, and
were chosen on DS1 of MIT-BIH.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cnnserve.arrays import Floats, Marks
from cnnserve.effort import reserve
from cnnserve.inputs.beats.moving import moving_quantile
from cnnserve.inputs.prepared import Positions

_PIECE_BLOCKS, _BYTES_PER_PIECE_SAMPLE, _BYTES_PER_BLOCK = 150, 32, 800
_BLOCK_SECONDS, _NEAR_BLOCKS = 2, 3  # nearly every block holds a beat
_MAINS_HERTZ = 50, 60
_SLOW_WAVE_SECONDS, _BURST_SECONDS = 0.02, 0.04  # standard deviations of bell curves
_REFRACTORY_SECONDS = 0.22
_T_WAVE_SECONDS, _P_WAVE_SECONDS, _WAVE_SHARE = 0.4, 0.3, 0.4
_SURE_SHARE, _FAINT_SHARE = 0.3, 0.15  # of the beats nearby
_LEAST_LEVEL, _LOUD_SHARE = 0.5, 0.25  # of the whole recording's beats
_FLICKER_SHARE = 0.02  # of the highest level. Below it lies a dead lead's last bit
_CONTRAST = 2.5  # noise and hum seldom rise this far above their own background
_LONG_INTERVAL, _PAUSE_SECONDS, _NEAR_BEATS, _SEARCHES = 1.2, 4, 8, 3


@dataclass(frozen=True)
class _Bursts:
    places: Positions
    heights: Floats
    block_heights: Floats
    block_backgrounds: Floats


def find_beats(lead: Floats, rate: float) -> Positions:
    """The middle of each beat's energy."""
    block = round(_BLOCK_SECONDS * rate)
    reserve(_BYTES_PER_PIECE_SAMPLE * min(len(lead), _PIECE_BLOCKS * block) + _BYTES_PER_BLOCK * len(lead) // block)
    bursts = _bursts(lead, rate, block)
    places, heights, blocks = bursts.places, bursts.heights, bursts.places // block

    levels = moving_quantile(bursts.block_heights, _NEAR_BLOCKS)
    usual = _usual_level(levels, moving_quantile(bursts.block_backgrounds, _NEAR_BLOCKS))
    nearby = np.maximum(levels, _LEAST_LEVEL * usual)[blocks]  # or a pause would lower it to that of its noise

    stands_out = heights > _CONTRAST * bursts.block_backgrounds[blocks]
    is_loud = heights > _LOUD_SHARE * usual  # a run of fast, wide beats leaves no background to stand out from
    possible = (stands_out | is_loud) & ~_p_and_t_waves(places, heights, rate) & (heights > _FAINT_SHARE * nearby)
    places, heights, is_beat = places[possible], heights[possible], (heights > _SURE_SHARE * nearby)[possible]
    for _ in range(_SEARCHES):
        is_beat[_strongest_in_long_intervals(places, heights, is_beat, rate)] = True
    return places[is_beat]


def _bursts(lead: Floats, rate: float, block: int) -> _Bursts:
    """A piece at a time, which bounds the memory and stays in the processor's cache."""
    size, reach = _PIECE_BLOCKS * block, round(_REFRACTORY_SECONDS * rate)
    band, smoothing = _band_pass(rate), _bell(_BURST_SECONDS * rate).astype(np.float32)
    margin = reach + len(band) // 2 + len(smoothing) // 2
    pieces = []
    for start in range(0, len(lead), size):
        end = min(start + size, len(lead))
        first, last = max(0, start - margin), min(len(lead), end + margin)
        padded = np.pad(lead[first:last], (first - start + margin, end + margin - last), mode="edge")
        wider = np.sqrt(np.convolve(np.convolve(padded, band, "valid") ** 2, smoothing, "valid"))
        energy, previous = wider[reach:-reach], wider[reach - 1 : -reach - 1]
        places = np.flatnonzero((energy == _greatest_within(wider, reach)) & (energy > previous))
        by_block = np.sort(np.pad(energy, (0, -len(energy) % block), mode="reflect").reshape(-1, block), axis=1)
        pieces.append((places + start, energy[places], by_block[:, -1].copy(), by_block[:, block // 3].copy()))
    return _Bursts(*(np.concatenate(each) for each in zip(*pieces, strict=True)))


def _band_pass(rate: float) -> Floats:
    """About 6 to 22 Hz: the mean over a period of either mains frequency, less the slow waves."""
    slow = _bell(_SLOW_WAVE_SECONDS * rate)
    offsets = np.arange(len(slow)) - len(slow) // 2
    first, second = (np.clip((rate / hertz + 1) / 2 - np.abs(offsets), 0, 1) for hertz in _MAINS_HERTZ)
    without_hum = np.convolve(first, second, "same")
    return np.asarray(without_hum / without_hum.sum() - slow, np.float32)


def _bell(deviation: float) -> NDArray[np.float64]:
    reach = math.ceil(3 * deviation)
    curve = np.exp(-((np.arange(-reach, reach + 1) / deviation) ** 2) / 2)
    return np.asarray(curve / curve.sum())


def _greatest_within(values: Floats, reach: int) -> Floats:
    """For all but the first and last `reach` values. Each step doubles the width that is covered."""
    covered, width = 1, 2 * reach + 1
    while covered < width:
        step = min(covered, width - covered)
        values, covered = np.maximum(values[:-step], values[step:]), covered + step
    return values


def _usual_level(levels: Floats, backgrounds: Floats) -> float:
    """Of the blocks that show beats, even if the lead was loose for most of the recording."""
    readable = levels[levels > _CONTRAST * backgrounds]
    if not len(readable):
        readable = levels
    return float(np.quantile(readable[readable >= _FLICKER_SHARE * readable.max()], 0.75))


def _p_and_t_waves(places: Positions, heights: Floats, rate: float) -> Marks:
    """Bursts just before or after a much stronger one."""
    seconds, waves = np.diff(places) / rate, np.zeros(len(places), bool)
    waves[:-1] |= (seconds < _P_WAVE_SECONDS) & (heights[:-1] < _WAVE_SHARE * heights[1:])
    waves[1:] |= (seconds < _T_WAVE_SECONDS) & (heights[1:] < _WAVE_SHARE * heights[:-1])
    return waves


def _strongest_in_long_intervals(places: Positions, heights: Floats, is_beat: Marks, rate: float) -> Positions:
    """One faint burst for each interval that has any, and is longer than those nearby but no pause."""
    beats = np.flatnonzero(is_beat)
    if len(beats) < 2:
        return beats
    intervals = np.diff(places[beats])
    is_long = intervals > _LONG_INTERVAL * moving_quantile(intervals, _NEAR_BEATS)
    is_searched = is_long & (intervals < _PAUSE_SECONDS * rate)
    faint = beats[0] + np.flatnonzero(~is_beat[beats[0] : beats[-1]])
    faint = faint[np.argsort(-heights[faint])]
    interval, strongest = np.unique(np.searchsorted(beats, faint) - 1, return_index=True)
    return np.asarray(faint[strongest[is_searched[interval]]])
