"""NaN, Infinity and -Infinity among a tensor's numbers. Triton's clients write them, though JSON has none."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_WORDS = {b"-Infinity": -np.inf, b"Infinity": np.inf, b"NaN": np.nan}


def has_non_finite(text: bytes) -> bool:
    return b"N" in text or b"I" in text  # no number has either, and one letter is the quickest to look for


def with_digits(text: bytes, digits: bytes = b"000") -> bytes:
    """Valid JSON of the same length, with a digit for each of the words."""
    for word, digit in zip(_WORDS, digits, strict=True):
        text = text.replace(word, bytes([digit]).center(len(word)))
    return text


def read_with_non_finite(text: bytes, read: Callable[[bytes], NDArray[Any]]) -> NDArray[Any]:
    """Reads it twice, with other digits for the words. Where the two differ, the digit tells which word stood there."""
    values = read(with_digits(text))
    marks = read(with_digits(text, b"123")) - values
    for digit, value in enumerate(_WORDS.values(), 1):
        values[marks == digit] = value
    return values
