"""Audio, padded series and the files that are refused by name."""

import io
import json
import zipfile

import numpy as np
import pytest

from cnnserve.errors import BadInputError, TooLargeError, UnsupportedFormatError
from cnnserve.inputs.signal.channels import Signal, Wanted
from cnnserve.inputs.signal.reading import load_signal
from cnnserve.limits import Limits
from tests.support.models import prepared, signal_spec
from tests.support.signal_files import audio, npy, without_length

TONE = 0.5 * np.sin(np.arange(20_000) / 5)
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 80_000)
COMPRESSED = [("MP3", None), ("OGG", "VORBIS"), ("OGG", "OPUS"), ("WAV", "GSM610"), ("RF64", "PCM_16")]


def read(content) -> Signal:
    return load_signal(content, Wanted(), 10**6)


@pytest.mark.parametrize(("format", "subtype"), COMPRESSED)
def test_more_audio_formats_are_read_whole_and_refused_when_cut(format, subtype):
    signal = read(audio(TONE, 8000, format, subtype))
    assert (signal.rate, signal.values.shape) == (8000, (1, len(TONE)))
    assert np.corrcoef(signal.values[0], TONE)[0, 1] > 0.95
    with pytest.raises(BadInputError, match="truncated"):
        read(audio(NOISE, 8000, format, subtype)[:-3000])


def test_an_mp3_file_may_begin_with_a_tag():
    tagged = b"ID3\x03\0\0\0\0\x27\x08" + bytes(5000) + audio(NOISE, 8000, "MP3", None)
    assert read(tagged).values.shape == (1, len(NOISE))
    with pytest.raises(BadInputError, match="truncated"):
        read(tagged[:-3000])


def test_an_mp3_file_of_unstated_length_is_never_read_in_part():
    def without_first_frame(values, **options):
        content = audio(values, 8000, "MP3", None, **options)
        return content[content.index(content[:2], 30) :]

    steady = without_first_frame(NOISE, bitrate_mode="CONSTANT", compression_level=0.5)
    assert read(steady).values.shape[1] >= len(NOISE)
    with pytest.raises(BadInputError, match="does not state its length"):
        read(without_first_frame(np.tile(TONE, 8)))


def test_a_flac_file_of_unstated_length():
    content = without_length(audio(NOISE, format="FLAC"))
    np.testing.assert_allclose(read(content).values[0], NOISE, atol=1e-4)
    with pytest.raises(TooLargeError, match="max_samples"):
        prepared(signal_spec(), content, Limits(max_samples=1000))


def test_a_spreadsheet_is_told_to_be_saved_as_csv():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as sheet:
        sheet.writestr("[Content_Types].xml", "<Types/>")
        sheet.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(UnsupportedFormatError, match=r"spreadsheet.*save it as CSV"):
        prepared(signal_spec(), file.getvalue())


@pytest.mark.parametrize("encode", [np.asarray, npy, lambda values: json.dumps({"signal": values.tolist()}).encode()])
@pytest.mark.parametrize("arrange", [lambda a: a, lambda a: a.T])
def test_nan_padding_makes_a_shorter_series(encode, arrange):
    values = np.arange(200.0).reshape(2, 100)
    values[:, 64:] = np.nan
    assert (prepared(signal_spec(64, 2), encode(arrange(values))).rows[:] == values[:, :64]).all()
    with pytest.raises(BadInputError, match="has 64 samples, and the model needs 70"):
        prepared(signal_spec(70, 2), encode(arrange(values)))
    values[1, 9] = np.nan
    with pytest.raises(BadInputError, match=r"sample 9 of channel 1 is nan|\[9\].*NaN"):
        prepared(signal_spec(64, 2), encode(arrange(values)))


@pytest.mark.parametrize("values", [[np.nan] * 70, [1] * 69 + [np.inf], [[1] * 70, [1] * 69 + [np.nan]]])
def test_what_is_not_padding_is_refused(values):
    with pytest.raises(BadInputError, match="must be finite"):
        prepared(signal_spec(64, np.ndim(values)), npy(np.array(values)))


def test_a_short_signal_is_padded_where_the_card_allows():
    spec = signal_spec(8, min_length=3, mean=[5])
    assert prepared(spec, npy([1, 2, 3, 4])).rows[0, 0].tolist() == [5, 5, 1, 2, 3, 4, 5, 5]
    with pytest.raises(BadInputError, match="has 2 samples, and the model needs 3"):
        prepared(spec, npy([1, 2]))


@pytest.mark.parametrize(("stated", "taken", "refused"), [(None, 1500, 1000), (6000, 5990, 5000), (100, 100, 90)])
def test_too_low_a_rate_is_refused(stated, taken, refused):
    spec = signal_spec(sample_rate=12_000, min_sample_rate=stated)
    assert prepared(spec, audio(TONE[:500], taken)).sample_rate == taken
    with pytest.raises(BadInputError, match=f"{refused} Hz is too low.*record at {stated or 1500} Hz or more"):
        prepared(spec, audio(TONE[:500], refused))
