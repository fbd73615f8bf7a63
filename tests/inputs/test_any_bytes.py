"""For any bytes: finite rows of the right shape, or an error that maps to a 4xx."""

from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from cnnserve.card import BeatInput
from cnnserve.errors import BadInputError, BadRequestError, TooLargeError, UnsupportedFormatError
from cnnserve.limits import Limits
from tests.inputs.test_images import FORMATS, QUARTERS, save
from tests.inputs.test_signals import WAVE
from tests.inputs.test_text_signals import FORMS
from tests.support.models import image_spec, normalize, prepared, signal_spec
from tests.support.signal_files import audio, npy

IMAGE_SPECS = st.sampled_from([image_spec(), image_spec(framing="crop"), image_spec(28, 1, framing="ink")])
BEATS = BeatInput(kind="beats", sample_rate=180, before=56, after=72, min_seconds=5)
BEATS_BY_ENERGY = BeatInput(**BEATS.model_dump() | {"finder": "energy", "context": "full"})
SIGNAL_SPECS = st.sampled_from(
    [signal_spec(2), signal_spec(4, 2), signal_spec(8, sample_rate=100), BEATS, BEATS_BY_ENERGY]
)
IMAGES = [save(QUARTERS[::4, ::4], format) for format in FORMATS]
SIGNALS = [
    npy(WAVE),
    audio(WAVE),
    audio(WAVE, format="FLAC"),
    b'{"signals": [[1, 2.5], [[1], [2]]], "sample_rate": 50}',
]
SIGNALS += [text[:300] if isinstance(text, bytes) else text[:300].encode() for text in FORMS.values()]
CELLS = [
    "1",
    "-2.5",
    "3,5",
    "0",
    "1e9",
    "nan",
    "time",
    "x",
    "10:00:01",
    '"',
    "#",
    " ",
    ",",
    ",",
    ";",
    "\t",
    "\n",
    "\n",
    "\n",
]


@st.composite
def damaged(draw, files):
    content = bytearray(draw(st.sampled_from(files)))
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, min(len(content), draw(st.sampled_from([60, 400, 10**6])))))
        content[at : at + draw(st.integers(0, 4))] = draw(st.binary(max_size=4))
    return bytes(content)


def check(spec, content, **options):
    with suppress(BadInputError, BadRequestError, TooLargeError, UnsupportedFormatError):
        rows = normalize(spec, prepared(spec, content, Limits(max_pixels=10**6, max_samples=10**6), **options).rows[:8])
        assert rows.shape[1:] == spec.shape
        assert np.isfinite(rows).all()


@settings(max_examples=600)
@given(IMAGE_SPECS, damaged(IMAGES) | st.binary(max_size=200))
def test_damaged_images(spec, content):
    check(spec, content)


@settings(max_examples=1500)
@given(
    SIGNAL_SPECS,
    damaged(SIGNALS) | st.lists(st.sampled_from(CELLS), max_size=40).map(lambda cells: "".join(cells).encode()),
)
def test_damaged_signals(spec, content):
    check(spec, content)


@settings(max_examples=150)
@given(SIGNAL_SPECS, st.lists(st.floats(width=32), min_size=1, max_size=12), st.integers(1, 400), st.floats(1e-3, 1e6))
def test_any_samples_at_any_rate(spec, values, repeats, rate):
    check(spec, npy(np.repeat(values, repeats)), sample_rate=rate)


@settings(max_examples=150)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 2**31), st.sampled_from([0.01, 0.5, 0.99]))
def test_any_marks_on_any_page(height, width, seed, share):
    check(image_spec(28, 1, framing="ink"), save(np.random.default_rng(seed).random((height, width)) > share, "PNG"))
