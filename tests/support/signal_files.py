"""Arrays as the files that callers send."""

import io

import numpy as np
import soundfile


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def audio(values, rate=8000, format="WAV", subtype="PCM_16", **options):
    soundfile.write(file := io.BytesIO(), values, rate, subtype, format=format, **options)
    return file.getvalue()


def without_length(flac):
    """As an encoder that writes to a pipe leaves it."""
    return flac[:21] + bytes([flac[21] & 0xF0]) + bytes(4) + flac[26:]
