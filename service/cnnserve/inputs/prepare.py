"""The one way from what a caller sent to rows for the network."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.card import ImageInput, InputSpec, SignalInput
from cnnserve.errors import BadInputError, BadRequestError, UnsupportedFormatError
from cnnserve.inputs.beats import cut_beats
from cnnserve.inputs.formats import IMAGE_FORMATS, SIGNAL_FORMATS, format_of
from cnnserve.inputs.framing import frame, least_side
from cnnserve.inputs.images import Pixels, decode_image
from cnnserve.inputs.json_items import Item
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.recordings import is_recording, read_recording
from cnnserve.inputs.signal import Signal, finite_floats, from_array, select_channels
from cnnserve.inputs.signal_files import read_audio, read_npy
from cnnserve.inputs.text_signals import read_text_signal
from cnnserve.inputs.windows import cut_windows
from cnnserve.limits import Limits

_IMAGES = "PNG, JPEG, WebP, AVIF, HEIC, TIFF, BMP, GIF or PNM"
_SIGNALS = "CSV or text, NPY, WAV, FLAC or a JSON list of numbers"

Source = Item | Path


def prepare(spec: InputSpec, source: Source, options: Options, limits: Limits) -> Prepared:
    if isinstance(spec, ImageInput):
        pixels = frame(spec, load_image(source, least_side(spec), limits))
        return Prepared(pixels[np.newaxis], blank=spec.framing == "ink" and not pixels.any())
    channels = spec.channels if isinstance(spec, SignalInput) else 1
    signal = load_signal(source, options.column, channels, most_values(spec, limits))
    values, rate = finite_floats(signal.values), None
    if spec.sample_rate:
        if signal.rate_doubt and not options.sample_rate:
            raise BadInputError(f"{signal.rate_doubt}: mend it, or give `sample_rate`")
        rate = options.sample_rate or signal.rate
    if isinstance(spec, SignalInput):
        return cut_windows(spec, values, rate or spec.sample_rate, options.hop, limits)
    if not rate:  # ECGs come at many rates, and hardly ever at the model's own
        raise BadInputError("the ECG's rate is unknown: give `sample_rate` in hertz, or add a time column")
    return cut_beats(spec, values, rate, limits)


def load_image(source: Source, side: int, limits: Limits) -> Any:
    if not isinstance(source, bytes):
        return load_image(read_file(source), side, limits) if isinstance(source, Path) else _pixels(source)
    kind = format_of(source)
    if kind not in IMAGE_FORMATS:
        raise _wrong_format(source, kind, f"this model takes images ({_IMAGES})")
    return decode_image(source, kind, side, limits.max_pixels)


def load_signal(source: Source, column: str | None, channels: int | None, most: int) -> Signal:
    """Only the chosen channels. `channels` of None takes as many as there are."""
    if isinstance(source, Path):
        if is_recording(source):
            return read_recording(source, column, channels)
        source = read_file(source)
    if not isinstance(source, bytes):
        return select_channels(from_array(source, channels), column, channels)
    match format_of(source):
        case "TEXT":
            return read_text_signal(source, column, channels, most)
        case "NPY":
            return load_signal(read_npy(source, most), column, channels, most)
        case "WAV" | "FLAC" as audio:
            return select_channels(read_audio(source, audio, most), column, channels)
        case other:
            raise _wrong_format(source, other, f"this model takes signals ({_SIGNALS})")


def most_values(spec: InputSpec, limits: Limits) -> int:
    """Before resampling, which may yet bring a signal under the limit."""
    return limits.max_samples * (1 if isinstance(spec, ImageInput) or spec.sample_rate is None else 2)


def read_file(path: str | Path) -> bytes:
    try:
        with io.FileIO(path) as file:
            return file.readall()
    except OSError as error:
        raise BadInputError(f"it cannot be read: {error.strerror}") from error


def _pixels(array: NDArray[Any]) -> Pixels:
    """Data sets hold decoded pixels. Callers' JSON lists are floats, so they never pass for an image."""
    if array.dtype != np.uint8:
        raise UnsupportedFormatError(f"this model takes images ({_IMAGES}), but it was sent a signal")
    return array


def _wrong_format(data: bytes, kind: str | None, wanted: str) -> Exception:
    if not data:
        return BadRequestError(f"the input is empty: {wanted}")
    if kind in IMAGE_FORMATS:
        return UnsupportedFormatError(f"{wanted}, but it was sent an image ({kind})")
    if kind == "TEXT":
        return UnsupportedFormatError(
            f"{wanted}, but it was sent text or a signal (with curl, put @ before a file name)"
        )
    sent = f"a signal ({kind})" if kind in SIGNAL_FORMATS else f"a {kind} file" if kind else "a file of another format"
    return UnsupportedFormatError(f"{wanted}, but it was sent {sent}")
