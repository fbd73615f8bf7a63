"""Training tables and .ts files: lengths, channel names and rates."""

import numpy as np
import pytest

from cnnserve.errors import CnnserveError
from cnnserve.inputs.options import Options
from cnnserve_training.data.dataset import DataOptions
from cnnserve_training.data.examples import make_examples
from cnnserve_training.data.tables import read_table
from tests.support.models import signal_spec

SERIES = np.random.default_rng(0).normal(size=(12, 3, 30)).round(3)
LENGTHS = [12, 30, 17, 20, 14, 15, 13, 16, 29, 18, 21, 19]
LABELS = ["1", "2"] * 6


@pytest.fixture
def read(tmp_path):
    def read(lines, **options):
        (tmp_path / "table").write_text("\n".join(lines) + "\n")
        return read_table(tmp_path / "table", DataOptions(**options))

    return read


def joined(values):
    return ",".join(map(str, values))


@pytest.mark.parametrize("padding", [",NaN", ",", ",?", ""])
def test_padded_rows_are_series_of_different_lengths(read, padding):
    rows = zip(LABELS, SERIES, LENGTHS, strict=True)
    part = read(f"{label},{joined(each[0, :length])}{padding * (30 - length)}" for label, each, length in rows)
    assert part.labels == LABELS
    for found, each, length in zip(part.items, SERIES, LENGTHS, strict=True):
        np.testing.assert_allclose(found.values, each[:1, :length])


def steps(head):
    yield head
    for label, each in zip(LABELS, SERIES, strict=True):
        yield from (f"{at / 500},{joined(values)},{label}" for at, values in enumerate(each.T))


@pytest.mark.parametrize("time", ["time", "t", "Achse"])
def test_a_long_table_keeps_lead_i_its_names_and_its_rate(read, time):
    part = read(steps(f"{time},I,II,III,label"))
    assert {(each.names, round(each.rate)) for each in part.items} == {(("I", "II", "III"), 500)}
    np.testing.assert_allclose([each.values for each in part.items], SERIES)


def test_column_chooses_a_tables_channels(read):
    part = read(steps("time,I,II,III,label"), column="III,I")
    examples = make_examples(signal_spec(30, 2), part, ["1", "2"], Options(column="III,I"))
    np.testing.assert_allclose(examples.rows[:], SERIES[:, [2, 0]], atol=1e-6)
    for column, cause in (("aVR", "'aVR'"), ("1", "names, not numbers")):
        with pytest.raises(CnnserveError, match=cause):
            read(steps("time,I,II,III,label"), column=column)


def ts_file(lengths, settings="@timeStamps false\n@classLabel true 1 2"):
    yield f"# made up\n@problemName Moves\n{settings}\n@data"
    for label, each, length in zip(LABELS, SERIES, lengths, strict=True):
        yield ":".join([*map(joined, each[:, :length]), label])


@pytest.mark.parametrize("lengths", [[30] * 12, LENGTHS], ids=["equal", "unequal"])
def test_ts_files(read, lengths):
    part = read(ts_file(lengths))
    assert part.labels == LABELS
    for found, each, length in zip(part.items, SERIES, lengths, strict=True):
        np.testing.assert_allclose(found.values, each[:, :length])


ROWS = [f"{label},{joined(each[0])}" for label, each in zip(LABELS, SERIES, strict=True)]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (ts_file(LENGTHS, "@timeStamps true\n@classLabel true 1 2"), "timestamps"),
        (ts_file(LENGTHS, "@targetLabel true"), "no classes"),
        ([*ts_file(LENGTHS), "1,2:1,2:1,2"], "line 18: it ends in '1,2'"),
        ([*ts_file(LENGTHS), "1,2:1"], "line 18: it has 1 channels"),
        ([*ts_file(LENGTHS), "?,2:1,2:1,2:1"], "line 18: it has missing values"),
        ([*ts_file(LENGTHS), "x,2:1,2:1,2:1"], "line 18: .*'x'"),
        (["@relation Moves", "@attribute t0 numeric", "@data", "0.5,slow"], "ARFF"),
        ([f"1,about {joined(SERIES[0, 0])}", *ROWS], "line 1, column 1 is 'about"),
        ([*(f"{row},{'rest' if row < '2' else 'walk'}" for row in ROWS), f"{ROWS[0]},REST"], "row 13 .* 'rest'"),
    ],
    ids=range(9),
)
def test_what_is_not_read_is_refused_by_its_cause(read, lines, cause):
    with pytest.raises(CnnserveError, match=cause):
        read(lines)
