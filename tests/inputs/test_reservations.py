"""What a decoder reserves must cover what it really takes, or the budget bounds nothing."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from cnnserve import effort, load
from cnnserve.errors import TooLargeError
from cnnserve.memory import bound_freed_memory, resident_memory, return_freed_memory
from tests.support.large_inputs import flac, json_list
from tests.support.models import image_spec, prepared, signal_spec
from tests.support.server import ECG, peak_megabytes
from tests.support.signal_files import without_length

SLACK = 8e6  # code that is paged in, and what the allocator rounds up


class Tally:
    reserved = 0

    def reserve(self, size):
        self.reserved += size


def picture(mode, format, size=(2600, 2600), turned=False, **options):
    image, file = Image.new(mode, size, 77), io.BytesIO()
    if turned:
        options["exif"] = Image.Exif()
        options["exif"][274] = 6
    if format == "HEIF":
        pillow_heif.from_pillow(image).save(file, enc_params={"preset": "ultrafast"})
    else:
        image.save(file, format, **options)
    return file.getvalue()


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def long_ecg():
    return npy(np.tile(prepared(load("ecg").card.input, ECG, sample_rate=360).whole[0], 600))


PICTURES = {
    "turned PNG with alpha": lambda: picture("RGBA", "PNG", turned=True),
    "PNG of a palette": lambda: picture("P", "PNG", transparency=0),
    "16-bit PNG": lambda: picture("I;16", "PNG"),
    "PNG of one column": lambda: picture("L", "PNG", (1, 3_000_000)),
    "TIFF of one strip": lambda: picture("CMYK", "TIFF", compression="tiff_deflate", strip_size=2**30),
    "TIFF of floats": lambda: picture("F", "TIFF", compression="tiff_deflate"),
    "progressive JPEG": lambda: picture("CMYK", "JPEG", progressive=True),
    "WebP": lambda: picture("RGB", "WEBP", lossless=True, method=0),
    "AVIF": lambda: picture("RGBA", "AVIF", speed=10, subsampling="4:4:4"),
    "HEIC": lambda: picture("RGB", "HEIF"),
    "GIF": lambda: picture("P", "GIF"),
}
SIGNALS = {
    "FLAC": lambda: flac(8_000_000),
    "FLAC of unstated length": lambda: without_length(flac(8_000_000)),
    "structured NPY": lambda: npy(np.rec.fromarrays([np.arange(2e6) / 20_000, np.zeros(2_000_000, "i1")])),
    "padded JSON": lambda: b"[" + b"1," * 500_000 + b"NaN," * 500_000 + b"NaN]",
    "NPY of bytes": lambda: npy(np.zeros(8_000_000, np.int8)),
    "a column": lambda: b"1\r\n" * 3_000_000,
    "a row": lambda: b"1.5," * 3_000_000,
    "times and values": lambda: "time (µs),x\n".encode() + b"".join(b"%d,1\n" % (50 * row) for row in range(800_000)),
    "JSON": lambda: json_list(1_000_000),
}
CASES = {name: (image_spec(), make, {}) for name, make in PICTURES.items()}
CASES |= {name: (signal_spec(2048, sample_rate=20_000), make, {}) for name, make in SIGNALS.items()}
CASES["ECG"] = "ecg", long_ecg, {"sample_rate": 200}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset a process's peak")
@pytest.mark.parametrize(("spec", "make", "options"), CASES.values(), ids=CASES)
def test_a_decoder_reserves_its_peak(spec, make, options):
    content, tally = make(), Tally()
    spec = load(spec).card.input if isinstance(spec, str) else spec
    bound_freed_memory()  # as in a server
    return_freed_memory()
    Path("/proc/self/clear_refs").write_text("5")
    before, token = resident_memory(), effort.account.set(tally)
    try:
        prepared(spec, content, **options)
    finally:
        effort.account.reset(token)
    taken = peak_megabytes(os.getpid()) * 1024_000 - before
    assert taken < tally.reserved + SLACK


@pytest.mark.parametrize(
    "text", [b"1\n" * 40_000 + b"# end\n", b"#\n" * 40_000 + b"1\n" * 64, b"1," * 40_000, b"1;2\n" * 9000 + b"x"]
)
def test_a_table_that_is_slow_to_read_is_not_read_on_an_event_loop(text):
    token = effort.hurried.set(True)
    try:
        assert len(prepared(signal_spec(), b"1\n" * 4096).rows) == 64
        with pytest.raises(TooLargeError, match="needs a thread"):
            prepared(signal_spec(), text, column="0")
    finally:
        effort.hurried.reset(token)


@pytest.mark.parametrize("options", [{"lossless": True}, {"quality": 50}])
@pytest.mark.parametrize("channels", [3, 4])
def test_a_large_webp_gives_pillows_pixels(channels, options):
    noise = np.random.default_rng(0).integers(0, 256, (40, 30, channels), np.uint8)
    Image.fromarray(noise).resize((1000, 1100)).save(file := io.BytesIO(), "WEBP", method=0, **options)
    assert (prepared(image_spec(), file.getvalue()).rows == prepared(image_spec(), Image.open(file)).rows).all()
