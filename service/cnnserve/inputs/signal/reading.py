"""Any file or array as a signal."""

from pathlib import Path

from cnnserve.errors import UnsupportedFormatError
from cnnserve.inputs.formats import format_of
from cnnserve.inputs.signal.binary_files import read_audio, read_npy
from cnnserve.inputs.signal.channels import Signal, from_array, select_channels
from cnnserve.inputs.signal.recordings import is_recording, read_recording
from cnnserve.inputs.signal.text import read_text_signal
from cnnserve.inputs.sources import Picture, Source, read_file, wrong_format

_WANTED = "this model takes signals (CSV or text, NPY, WAV, FLAC or a JSON list of numbers)"


def load_signal(source: Source, column: str | None, channels: int | None, most_values: int) -> Signal:
    """Only the chosen channels. `channels` of None takes as many as there are."""
    if isinstance(source, Path):
        if is_recording(source):
            return read_recording(source, column, channels)
        source = read_file(source)
    if isinstance(source, Picture):
        raise UnsupportedFormatError(f"{_WANTED}, but it was sent an image")
    if not isinstance(source, bytes):
        return select_channels(from_array(source, channels), column, channels)
    match format_of(source):
        case "TEXT":
            return read_text_signal(source, column, channels, most_values)
        case "NPY":
            return load_signal(read_npy(source, most_values), column, channels, most_values)
        case "WAV" | "FLAC" as audio:
            return select_channels(read_audio(source, audio, most_values), column, channels)
        case other:
            raise wrong_format(source, other, _WANTED)
