"""How a set of signals is cut or padded into the network's input."""

import numpy as np

from cnnserve.arrays import Doubles
from cnnserve.errors import UsageError
from cnnserve_training.auto.draft import Fields
from cnnserve_training.auto.signal_survey import SPEECH_RATE, SignalSurvey
from cnnserve_training.auto.steering import Steering
from cnnserve_training.data.dataset import DataOptions

LEAST_SOUND_RATE = 4000

_SHORTEST_WINDOW, _LONGEST_WINDOW = 8, 16_384
_MANY_RECORDINGS = 200
_LONGEST_SERIES, _LONGEST_OF_FEW_SERIES = 2048, 512
_ALIKE = 0.8  # the shortest over the longest, in recordings that were meant to be of one length
_LONGEST_CLIP = 10  # seconds
_WHOLE_CLIPS = 0.98  # the share that one window holds
_LITTLE_TREBLE = 0.05


def are_clips(survey: SignalSurvey) -> bool:
    """Short recordings of one sound each, such as a word, of which a part would not do."""
    if not survey.rate or survey.rate < LEAST_SOUND_RATE:
        return False
    return bool(survey.sound_share > 0.5 and np.median(survey.lengths) <= _LONGEST_CLIP * survey.rate)


def signal_input(survey: SignalSurvey, count: int, options: DataOptions, steering: Steering) -> tuple[Fields, int]:
    """With about how many windows the `count` signals have."""
    rate, lengths, clips = survey.rate, survey.lengths, are_clips(survey)
    if clips and rate and rate > SPEECH_RATE and survey.treble_share < _LITTLE_TREBLE:
        if not (options.sample_rate or steering.window or steering.hop):  # the user counts in the files' own samples
            rate, lengths = SPEECH_RATE, (lengths * SPEECH_RATE / rate).round()
    stated = steering.windows_at(rate)
    if "length" in stated:
        length, hop = stated["length"], max(1, stated["length"] // 2)
        min_length = 1 if clips or lengths.min() < length else None
    elif clips:
        length = int(min(np.quantile(lengths, _WHOLE_CLIPS, method="higher"), _LONGEST_CLIP * (rate or 0)))
        hop, min_length = length // 2, 1
    else:
        length, hop, min_length = _window(lengths, count)
    if length < _SHORTEST_WINDOW:
        raise UsageError(f"signals of {length} samples are too short for a convolutional network")

    spec: Fields = {"kind": "signal", "channels": survey.channels, "length": length, "hop": stated.get("hop", hop)}
    spec |= {"sample_rate": rate, "min_length": min_length, "find_sound": clips, **survey.scaling()}
    spec["mix_down"] = survey.is_mixed_down or (clips and survey.channels == 1)
    windows_each = (lengths - length).clip(min=0) / spec["hop"] + 1
    return spec, round(count * float(windows_each.mean()))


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
