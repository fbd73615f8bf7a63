import json

import edfio
import h5py
import numpy as np
import pytest
import scipy.io
import soundfile
import wfdb

from cnnserve.errors import BadInputError, BadRequestError, TooLargeError, UnsupportedFormatError
from cnnserve.inputs.unpacking import files_under
from cnnserve.limits import Limits
from tests.support.models import image_spec, normalize, prepared, signal_spec
from tests.support.server import DIGIT, SIGNAL
from tests.support.signal_files import audio, npy

STEPS = np.arange(128).reshape(2, 64) % 100
WAVE = 0.8 * np.sin(np.arange(64) / 5)


@pytest.mark.parametrize("dtype", ["u1", "i1", "<i2", ">i2", ">u4", "i8", "f2", ">f4", "f8", "g"])
@pytest.mark.parametrize("arrange", [lambda a: a, np.asfortranarray, lambda a: a.T.copy(), lambda a: a[None]])
def test_npy_of_any_type_and_order(dtype, arrange):
    assert (prepared(signal_spec(64, 2), npy(arrange(STEPS.astype(dtype)))).rows[0] == STEPS).all()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (npy(np.array([{}] * 64)), "pickles are not loaded"),
        (npy(WAVE.astype(complex)), "real numbers"),
        (npy(WAVE)[:-8], "truncated"),
        (npy(np.zeros((4, 5, 64))), "not a signal"),
        (npy(np.where(np.arange(64) == 9, np.nan, 1)), "sample 9 is nan"),
        (npy(np.where(np.arange(64) == 3, 1e300, 1)), r"sample 3 is 1e\+300"),
        (npy(WAVE[:63]), "63 samples, and the model needs 64"),
        (npy(np.zeros(0)), "0 samples"),
        (audio(WAVE)[:-20], "truncated"),
        (audio(np.random.default_rng(0).uniform(-1, 1, 20_000), format="FLAC")[:-3000], "truncated"),
        (b'{"signal": [1, 2, null]}', r"\[2\] is null"),
        (b'{"signal": [1, NaN, 3]}', r"\[1\] is null, NaN"),
        (b'{"signals": [[1], [1, -Infinity]]}', r"signals\[1\].*\[1\] is null"),
        (b'{"signal": [1, "2"]}', r"\[1\] is not a number"),
        (b'{"signal": [true]}', r"\[0\] is not a number"),
        (b'{"signal": [[1, 2], [3], [4, 5, 6]]}', "differ in length"),
        (b'{"signal": ' + b"[" * 50 + b"1" + b"]" * 50 + b"}", "nested"),
    ],
    ids=range(17),
)
def test_bad_signals_name_their_cause(content, cause):
    with pytest.raises(BadInputError, match=cause):
        prepared(signal_spec(), content)


def test_deep_json_is_refused():
    with pytest.raises(BadRequestError, match="not valid JSON"):
        prepared(signal_spec(), b"[" * 100_000 + b"]" * 100_000)


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        *(("WAV", each) for each in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("WAVEX", "PCM_24"),
        ("FLAC", "PCM_16"),
    ],
)
def test_audio_has_one_scale_and_its_own_rate(format, subtype):
    np.testing.assert_allclose(prepared(signal_spec(), audio(WAVE, 8000, format, subtype)).rows[0, 0], WAVE, atol=0.01)
    assert prepared(signal_spec(16, sample_rate=4000), audio(WAVE, 8000, format, subtype)).sample_rate == 8000


def test_a_wav_written_to_a_pipe_is_whole():
    content = audio(WAVE)
    streamed = content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:]
    np.testing.assert_allclose(prepared(signal_spec(), streamed).rows[0, 0], WAVE, atol=0.01)


def test_public_wav_files_all_open(data):
    files = list((data / "formats/wav").glob("*.wav"))
    assert len(files) == 8
    for file in files:
        first = soundfile.read(file, always_2d=True)[0][:64, 0]
        np.testing.assert_allclose(
            prepared(signal_spec(), file.read_bytes(), column="0").rows[:1][0, 0], first, atol=1e-6
        )


def test_the_wrong_kind_of_input_says_so():
    with pytest.raises(UnsupportedFormatError, match=r"takes signals.*sent an image"):
        prepared(signal_spec(), DIGIT)
    for content in (SIGNAL, npy(WAVE), audio(WAVE), b'{"signal": [1, 2]}'):
        with pytest.raises(UnsupportedFormatError, match=r"takes images.*a signal"):
            prepared(image_spec(), content)


def test_a_flat_signal_does_not_divide_by_zero():
    spec = signal_spec(standardise_each_window=True)
    assert not normalize(spec, prepared(spec, npy(np.full(64, 0.1))).rows).any()


def test_windows_cover_the_whole_signal():
    found = prepared(signal_spec(), npy(np.arange(150)), hop=40)
    assert found.spans.starts.tolist() == [0, 40, 80, 86] == found.rows[:][:, 0, 0].tolist()
    assert found.spans.ends.tolist() == [64, 104, 144, 150]


@pytest.mark.parametrize("rate", [70, 250, 1000])
def test_resampling_keeps_the_wave_and_counts_in_the_callers_samples(rate):
    def wave(hertz):
        return 100 + np.sin(2 * np.pi * 3 * np.arange(4 * hertz) / hertz)

    found = prepared(
        signal_spec(200, sample_rate=100), json.dumps({"signal": wave(rate).tolist(), "sample_rate": rate}).encode()
    )
    np.testing.assert_allclose(found.rows[:].ravel(), wave(100), atol=0.06)
    assert (found.spans.starts.tolist(), found.spans.ends.tolist()) == ([0, 2 * rate], [2 * rate, 4 * rate])


def test_resampling_removes_what_would_alias():
    tone = np.sin(2 * np.pi * 90 * np.arange(2000) / 1000)
    assert (
        np.abs(prepared(signal_spec(200, sample_rate=100), npy(tone), sample_rate=1000).rows[0, 0, 40:-40]).max() < 0.01
    )


def test_the_length_needed_is_at_the_callers_rate():
    with pytest.raises(BadInputError, match=r"needs 199[0-9] \(2 s at 1000 Hz\)"):
        prepared(signal_spec(200, sample_rate=100), npy(np.zeros(500)), sample_rate=1000)


def test_limits_on_samples_and_windows():
    with pytest.raises(TooLargeError, match="at the model's rate"):
        prepared(signal_spec(10**6, sample_rate=1000, min_sample_rate=1), npy(np.zeros(100_000, "i1")), sample_rate=1)
    with pytest.raises(TooLargeError, match="max_windows"):
        prepared(signal_spec(), npy(np.zeros(300_000, "i1")), hop=1)
    with pytest.raises(TooLargeError, match="max_samples"):
        prepared(signal_spec(), audio(np.zeros(5000), format="FLAC"), Limits(max_samples=1000))


def test_recordings_on_disk(tmp_path):
    both = np.stack([np.zeros(64), WAVE])
    wfdb.write_signals(
        tmp_path / "a", both.T, fs=32, kind="physical", formats="16", channel_names=["I", "II"], units=["mV"] * 2
    )
    edfio.Edf([edfio.EdfSignal(row, 32, label=name) for name, row in zip(["I", "II"], both, strict=True)]).write(
        tmp_path / "b.EDF"
    )
    scipy.io.savemat(tmp_path / "c.mat", {"I": both[0], "II": both[1], "Fs": 32})
    with h5py.File(tmp_path / "d.mat", "w", userblock_size=512) as file:
        file.update({"I": both[:1].T, "II": both[1:].T, "fs": [[32.0]]})
    files = list(files_under([tmp_path]))
    assert files == [str(tmp_path / name) for name in ("a.hea", "b.EDF", "c.mat", "d.mat")]
    for file in files:
        found = prepared(signal_spec(sample_rate=32), file, column="II")
        np.testing.assert_allclose(found.rows[0, 0], WAVE, atol=1e-3)
        assert prepared(signal_spec(8, sample_rate=16), file, column="II").sample_rate == 32
        with pytest.raises(BadInputError, match=r"0 \(I\), 1 \(II\)"):
            prepared(signal_spec(), file)
