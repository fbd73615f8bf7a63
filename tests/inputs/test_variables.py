"""MATLAB and EDF files, structured arrays and data frames: their names, and the rates that they show."""

import edfio
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import wfdb

from cnnserve.errors import BadInputError, UnsupportedFormatError
from tests.support.models import prepared, signal_spec
from tests.support.signal_files import npy

X, Y = np.sin(np.arange(128) / 3), np.cos(np.arange(128) / 2)
SECONDS = np.arange(128) / 200
AT_100_HZ = signal_spec(32, sample_rate=100)


def matlab(folder, **variables):
    scipy.io.savemat(folder / "a.mat", variables)
    return folder / "a.mat"


def test_every_format_with_names_is_matched_by_them(tmp_path):
    named = {"Y": Y, "spare": X * Y, "X": X}
    table = np.stack([*named.values()], axis=1)
    wfdb.write_signals(
        tmp_path / "w", table, fs=64, kind="physical", formats="16", channel_names=[*named], units=["mV"] * 3
    )
    edfio.Edf([edfio.EdfSignal(row, 64, label=name) for name, row in named.items()]).write(tmp_path / "e.edf")
    frame = pd.DataFrame(named)
    records = frame.to_records(index=False)
    for given in (tmp_path / "w.hea", tmp_path / "e.edf", matlab(tmp_path, **named), frame, records, npy(records)):
        found = prepared(signal_spec(128, 2, channel_names=["x", "y"]), given)
        np.testing.assert_allclose(found.rows[0], [X, Y], atol=1e-3)
        with pytest.raises(BadInputError, match="there is no 'z'"):
            prepared(signal_spec(128, 2, channel_names=["x", "z"]), given)


def test_a_matrix_has_no_names(tmp_path):
    found = prepared(signal_spec(128, 2, channel_names=["x", "y"]), matlab(tmp_path, data=np.stack([X, Y], axis=1)))
    np.testing.assert_allclose(found.rows[0], [X, Y], atol=1e-6)


@pytest.mark.parametrize(
    ("variables", "rate"),
    [
        ({"x": X}, 100),
        ({"x": X, "n": np.arange(128)}, 100),
        ({"x": X, "SamplingFrequency": 200}, 200),
        ({"x": X, "t": SECONDS}, 200),
        ({"x": X, "axis": SECONDS}, 200),
        ({"x": X, "time_ms": 1000 * SECONDS}, 200),
        ({"data": np.stack([SECONDS, X], axis=1)}, 200),
        ({"x": X, "info": {"fs": 200, "gains": [1, 2]}}, 200),
        ({"run": {"x": X, "fs": 200, "note": "text"}}, 200),
    ],
)
def test_a_matlab_files_rate_is_used(tmp_path, variables, rate):
    assert prepared(AT_100_HZ, matlab(tmp_path, **variables)).sample_rate == pytest.approx(rate)


@pytest.mark.parametrize(
    "shown",
    [{"dt": 0.005}, {"Tinterval": 0.005}, {"fs": 0}, {"time": 1000 * SECONDS}, {"fs": 50, "t": SECONDS}],
)
def test_a_matlab_files_unclear_rate_is_asked_for(tmp_path, shown):
    with pytest.raises(BadInputError, match="give `sample_rate`"):
        prepared(AT_100_HZ, matlab(tmp_path, x=X, **shown))
    assert prepared(AT_100_HZ, matlab(tmp_path, x=X, **shown), sample_rate=200).sample_rate == 200


def test_a_data_frames_times_give_its_rate():
    indexed = pd.DataFrame({"x": X, "note": "a"}, index=pd.date_range("2020-01-01", periods=128, freq="5ms"))
    for frame in (indexed, pd.DataFrame({"time": SECONDS, "x": X})):
        assert prepared(AT_100_HZ, frame).sample_rate == pytest.approx(200)


def test_times_in_months_are_times():
    records = np.rec.fromarrays([np.arange(128).astype("datetime64[M]"), X], names="month,x")
    np.testing.assert_allclose(prepared(signal_spec(128), npy(records)).rows[0, 0], X, atol=1e-6)


def test_text_in_a_matlab_7_3_file_is_no_channel(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("x", data=X[None]).attrs["MATLAB_class"] = np.bytes_("double")
        file.create_dataset("note", data=np.uint16([[*b"left arm"]])).attrs["MATLAB_class"] = np.bytes_("char")
    np.testing.assert_allclose(prepared(signal_spec(128), tmp_path / "a.mat").rows[0, 0], X, atol=1e-6)


def test_an_edf_file_with_gaps_is_refused(tmp_path):
    whole = edfio.Edf([edfio.EdfSignal(X, 64)], annotations=[]).to_bytes().replace(b"EDF+C", b"EDF+D")
    (path := tmp_path / "a.edf").write_bytes(whole)
    assert len(prepared(signal_spec(), path).rows) == 2
    path.write_bytes(whole.replace(b"+1\x14\x14", b"+9\x14\x14"))
    with pytest.raises(BadInputError, match="discontinuous"):
        prepared(signal_spec(), path)
    with pytest.raises(UnsupportedFormatError, match="EDF files are read only from disk"):
        prepared(signal_spec(), whole)
