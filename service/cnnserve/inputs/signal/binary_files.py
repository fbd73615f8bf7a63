"""NPY, WAV and FLAC."""

import io
import math
import re
from typing import Any

import numpy as np
import soundfile
from numpy.lib import format as npy
from numpy.typing import NDArray

from cnnserve.effort import reserve
from cnnserve.errors import BadInputError, first_line
from cnnserve.inputs.signal.channels import Signal
from cnnserve.limits import require_within

_MISSING_AUDIO = re.compile(r"^data : (\d+) \(should be \d+\)", re.M)
_STREAMED_SIZE = 0x7FFF_0000  # programs that write to a pipe claim this much or more, not knowing the true size


def read_npy(data: bytes, most_values: int) -> NDArray[Any]:
    """A view of the bytes, with no copy and no pickle."""
    stream = io.BytesIO(data)
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, column_major, dtype = read_header(stream)
    except Exception as error:  # the header is a Python literal, whose parser raises many types
        raise BadInputError(f"this NPY file is truncated or corrupt: {first_line(error)}") from error
    if dtype.kind not in "biuf":
        raise BadInputError(f"this NPY file holds {str(dtype)[:60]} values: save real numbers (pickles are not loaded)")
    require_within(min(math.prod(shape), 10**30), most_values, "samples", "max_samples")
    try:
        values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
        return values.reshape(shape, order="F" if column_major else "C")
    except (ValueError, OverflowError) as error:
        raise BadInputError(f"this NPY file is truncated: it is too short for its shape {shape}") from error


def read_audio(data: bytes, kind: str, most_values: int) -> Signal:
    """Integer samples are scaled to -1..1."""
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as audio:
            require_within(audio.frames * audio.channels, most_values, "samples", "max_samples")
            reserve(4 * audio.frames * audio.channels)
            values = audio.read(dtype="float32", always_2d=True)
            claimed = _MISSING_AUDIO.search(audio.extra_info)
            if len(values) < audio.frames or (claimed and 0 < int(claimed[1]) < _STREAMED_SIZE):
                raise BadInputError(f"this {kind} file is truncated: it ends before its stated length")
            return Signal(values.T, audio.samplerate)
    except soundfile.LibsndfileError as error:
        raise BadInputError(f"this {kind} file is truncated or corrupt: {error.error_string}") from error
