"""WAV, FLAC, MP3 and Ogg. libsndfile reads what there is of a cut file, so each format's own length is checked here."""

import io
import re

import numpy as np
import soundfile

from cnnserve.arrays import Floats
from cnnserve.effort import reserve
from cnnserve.errors import BadInputError
from cnnserve.inputs.signal.channels import Signal
from cnnserve.limits import require_within

_MISSING_AUDIO = re.compile(r"^data : (\d+) \(should be \d+\)", re.M)
_FRAMES_IN_FACT_CHUNK = re.compile(r"^fact : 4\n +frames +: (\d+)", re.M)
_MP3_LENGTH_FRAME = re.compile(rb"\xff[\xe2-\xfb].{2,4}\0{7,32}(?:Xing|Info)", re.S)
_STREAMED_SIZE = 0x7FFF_0000  # programs that write to a pipe claim this much or more, not knowing the true size
_UNSTATED = 2**62
_BLOCK_VALUES = 2**16
_MOST_MP3_TAIL = 4096  # bytes of tags, and the last frames


class _ReadOnce(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile seeks after each read, which fails at the end of a file of unstated length."""
        return False


def read_audio(data: bytes, kind: str, most_values: int) -> Signal:
    """Integer samples are scaled to -1..1."""
    stream = io.BytesIO(data)
    try:
        with _ReadOnce(stream) as audio:
            values = _read_to_end(audio, most_values) if audio.frames >= _UNSTATED else _read_stated(audio, most_values)
            if _is_cut(audio, data, len(values)):
                raise BadInputError(f"this {kind} file is truncated: it ends before its stated length")
            if _has_guessed_length(audio, data) and len(data) - stream.tell() > _MOST_MP3_TAIL:
                raise BadInputError("this MP3 file does not state its length, and cannot be read whole: save it as WAV")
            if audio.subtype == "GSM610" and (stated := _FRAMES_IN_FACT_CHUNK.search(audio.extra_info)):
                values = values[: int(stated[1]) or None]  # the rest only fills the last blocks
            return Signal(values.T, audio.samplerate)
    except soundfile.LibsndfileError as error:
        raise BadInputError(f"this {kind} file is truncated or corrupt: {error.error_string}") from error


def _read_stated(audio: _ReadOnce, most_values: int) -> Floats:
    require_within(audio.frames * audio.channels, most_values, "samples", "max_samples")
    reserve(4 * audio.frames * audio.channels)
    values: Floats = audio.read(audio.frames, dtype="float32", always_2d=True)
    return values


def _read_to_end(audio: _ReadOnce, most_values: int) -> Floats:
    blocks: list[Floats] = []
    count = 0
    while not blocks or len(blocks[-1]):
        reserve(2 * 4 * _BLOCK_VALUES)  # the block, and its place in the whole
        blocks.append(audio.read(_BLOCK_VALUES // audio.channels, dtype="float32", always_2d=True))
        count += blocks[-1].size
        require_within(count, most_values, "or more samples", "max_samples")
    return np.concatenate(blocks)


def _is_cut(audio: _ReadOnce, data: bytes, frames_read: int) -> bool:
    if frames_read < audio.frames < _UNSTATED and not _has_guessed_length(audio, data):
        return True
    log = audio.extra_info
    if audio.format == "RF64":
        return len(data) + 1 < 8 + int.from_bytes(data[20:28], "little") < _UNSTATED
    if audio.format == "OGG":  # live recorders may leave out the last page's mark, but they finish the page
        return "lacks an end-of-stream bit" in log and "Junk after the last page" in log
    claimed = _MISSING_AUDIO.search(log)
    return claimed is not None and 0 < int(claimed[1]) < _STREAMED_SIZE


def _has_guessed_length(audio: _ReadOnce, data: bytes) -> bool:
    """An MP3 file states its length in an optional first frame. Otherwise the decoder goes by the first bit rate."""
    if audio.format != "MP3":
        return False
    tag_size = sum(byte << 7 * place for place, byte in enumerate(data[9:5:-1])) if data.startswith(b"ID3") else 0
    return not _MP3_LENGTH_FRAME.search(data, tag_size, tag_size + 4096)
