"""Any file or array as a signal."""

from pathlib import Path

from cnnserve.errors import UnsupportedFormatError
from cnnserve.inputs.formats import AUDIO_FORMATS, format_of
from cnnserve.inputs.signal.audio import read_audio
from cnnserve.inputs.signal.channels import Signal, Wanted, from_array, select_channels
from cnnserve.inputs.signal.npy import read_npy
from cnnserve.inputs.signal.recordings import is_recording, read_recording
from cnnserve.inputs.signal.text import read_text_signal
from cnnserve.inputs.signal.variables import from_variables
from cnnserve.inputs.sources import Picture, Source, read_file, wrong_format

_WANTED = "this model takes signals (CSV or text, NPY, WAV, FLAC, MP3, Ogg or a JSON list of numbers)"


def load_signal(source: Source, wanted: Wanted, most_values: int) -> Signal:
    """Only the chosen channels."""
    if isinstance(source, Path):
        if is_recording(source):
            return read_recording(source, wanted)
        source = read_file(source)
    if isinstance(source, Picture):
        raise UnsupportedFormatError(f"{_WANTED}, but it was sent an image")
    if isinstance(source, Signal):
        return select_channels(source, wanted)
    if not isinstance(source, bytes):
        if fields := source.dtype.names:
            return from_variables({name: source[name] for name in fields}, wanted)
        return select_channels(from_array(source, wanted.count), wanted)
    match format_of(source):
        case "TEXT":
            return read_text_signal(source, wanted, most_values)
        case "NPY":
            return load_signal(read_npy(source, most_values), wanted, most_values)
        case str(audio) if audio in AUDIO_FORMATS:
            return select_channels(read_audio(source, audio, most_values), wanted)
        case "XLSX" | "XLS" | "ODS" as sheet:
            raise UnsupportedFormatError(f"{_WANTED}, but it was sent a spreadsheet ({sheet}): save it as CSV")
        case "EDF" | "MATLAB" as recording:
            raise UnsupportedFormatError(
                f"{_WANTED}. {recording} files are read only from disk, by `cnnserve predict` or in Python, "
                "under a name that ends in .edf, .bdf or .mat"
            )
        case other:
            raise wrong_format(source, other, _WANTED)
