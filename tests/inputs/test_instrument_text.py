"""Text as instruments, phones and archives write it: the right rate and samples, or the real cause."""

import numpy as np
import pytest

from cnnserve.errors import BadInputError
from cnnserve.inputs.signal.channels import Wanted
from cnnserve.inputs.signal.text import read_text_signal
from tests.support.models import prepared, signal_spec

COUNT = 200
VALUES = (np.random.default_rng(1).normal(0, 1, COUNT) + 0.0004).round(4)


def lines(line, head=""):
    return head + "".join(line(n, value) + "\n" for n, value in enumerate(VALUES))


def read(text, count=1, column=None):
    return read_text_signal(text.encode(), Wanted(count, column), 10**6)


def beside_settings(n, value):
    settings = ["Record Length,2.0e+02", "Sample Interval,1.0e-03", ",", "Source,CH1", "Vertical Scale,2.0e-01"]
    return f"{settings[n] if n < len(settings) else ','},,  {n / 1000 - 0.1:.9f},  {value}"


def clock(n):
    return f"2025-04-05T06:07:{8 + n / 130:06.3f}"


RATES = {
    "settings beside the data": (lines(beside_settings), 1000),
    "any name": (lines(lambda n, v: f"{v},{n / 5e4}", "Spannung,Achse\n"), 5e4),
    "the known unit among several": (
        lines(lambda n, v: f"{17 * 10**17 + n * 2 * 10**7},{n / 50},{v}", "time,seconds_elapsed,z\n"),
        50,
    ),
    "three time columns": (
        lines(
            lambda n, v: f"{clock(n)};{599 * 10**15 + n * 10**9 // 130};{n / 0.13:.6f};{v}",
            "Phone timestamp;sensor timestamp [ns];timestamp [ms];ecg [uV]\n",
        ),
        130,
    ),
    "a unit inside the name": (lines(lambda n, v: f"{4 * n},{v}", "uptimeMs,v\n"), 250),
    "times as the index of pandas": (lines(lambda n, v: f"{n / 250},{v}", ",0\n"), 250),
    "a unit after a slash": (lines(lambda n, v: f"{n / 5},{v}", "t/ms,U/V\n"), 5000),
    "rounded times with no name": (lines(lambda n, v: f"{n / 398:.2f},{v}"), 398),
    "milliseconds after a colon": (lines(lambda n, v: f"10:00:{n // 100:02}:{n % 100 * 10:03},{v}", "Time,a\n"), 100),
    "a sentence below the rate": (
        lines(lambda n, v: str(v), "Sample Rate: 44100 Hz.\nLength processed: 0.01 s\n"),
        44100,
    ),
    "drift": (lines(lambda n, v: f"{n / 100 + 0.03 * np.sin(np.pi * n / 199):.5f},{v}", "Time (s),a\n"), 100),
    "a rate with an exponent": (lines(lambda n, v: str(v), "Sample Rate,5.0e+04\nvalue\n"), 5e4),
    "a rate with a prefix": (lines(lambda n, v: str(v), "# Sampling rate: 2 MSa/s\n"), 2e6),
    "a prefix before the rate": (lines(lambda n, v: str(v), "Sample rate (kHz): 12\n"), 12e3),
    "a duration in a title": (lines(lambda n, v: f"{n / 250},{v}", "Run of 800 ms\ntime,v\n"), 250),
    "a channel in a unit of time": (lines(lambda n, v: f"{n / 250},{v}", "time,RR (ms)\n"), 250),
    "a unit in a title and the name": (lines(lambda n, v: f"{n / 250},{v}", "Delays in ms\ntime (s),v\n"), 250),
    "bare samples": (lines(lambda n, v: str(v), "Pump 4\nvalue\n"), None),
    "a count": (lines(lambda n, v: f"{n},{v}", "index,flow rate\n"), None),
}


@pytest.mark.parametrize("form", RATES)
def test_the_files_own_rate_is_used(form):
    text, rate = RATES[form]
    signal = read(text)
    assert (signal.rate, signal.rate_doubt) == (rate and pytest.approx(rate, rel=1e-4), None)
    np.testing.assert_allclose(signal.values, [VALUES])


LONG_HEADER = (
    "Measurement\t\nWriter_Version\t2\nSeparator\tTab\nChannels\t1\t\nDelta_X\t0.001\t\nX_Value\tVoltage\tNote\n"
)
DOUBTS = {
    "a step beside the names": (
        lines(lambda n, v: f"{v},", "CH1,Start,Increment,\nVolt,-1.0e-01,1.0e-03\n"),
        "line 1 tells of a rate or a step",
    ),
    "a step and a count": (
        lines(lambda n, v: f"{n},{v},", "X,CH1,Start,Increment,\nSequence,Volt,-1.0e-01,1.0e-03\n"),
        "no stated unit|a rate or a step",
    ),
    "a long header": (lines(lambda n, v: f"\t{v}", LONG_HEADER), "line 5 tells of a rate or a step"),
    "a grouped rate": (lines(lambda n, v: str(v), "Sample rate: 12,000 Hz\n"), "line 1 tells of a rate"),
    "a gap in any column": (lines(lambda n, v: f"{(n + 50 * (n > 90)) / 100},{v}", "a,b\n"), "'a' has gaps"),
    "a change of rate": (lines(lambda n, v: f"{(n + max(0, n - 100)) / 100},{v}", "time,b\n"), "uneven steps"),
    "an unknown unit": (lines(lambda n, v: f"{n / 100},{v}", "time (h),b\n"), "no stated unit"),
    "a unit in a title": (lines(lambda n, v: f"{n / 5},{v}", "Run 3, times in ms\ntime,b\n"), "a unit that a title"),
    "a unit in a comment": (lines(lambda n, v: f"{n / 5},{v}", "# x unit: µs\n"), "a unit that a title"),
    "a spreadsheet's days": (lines(lambda n, v: f"{45413 + n / 86400},{v}", "time,b\n"), "no stated unit"),
    "a step beside bare samples": (lines(lambda n, v: f"{',' if n else 'Interval,1e-3'},,{v}"), "line 1 tells of"),
    "dates": (lines(lambda n, v: f"{np.datetime64(20_000 + n, 'D')},{v}", "date,b\n"), "column 'date'"),
    "two rates": (lines(lambda n, v: f"{n / 100},{v}", "fs = 500\ntime,b\n"), "500 Hz, but its time column gives 100"),
}


@pytest.mark.parametrize("form", DOUBTS)
def test_the_cards_rate_stands_in_only_for_bare_samples(form):
    text, cause = DOUBTS[form]
    spec = signal_spec(COUNT, sample_rate=100)
    with pytest.raises(BadInputError, match=f"(?:{cause}).*sample_rate"):
        prepared(spec, text.encode())
    np.testing.assert_allclose(prepared(spec, text.encode(), sample_rate=100).rows[0, 0], VALUES, atol=1e-6)


def test_time_never_fills_in_for_a_missing_channel():
    with pytest.raises(BadInputError, match=r"has 1 \(column 0 holds time"):
        read(lines(lambda n, v: f"{n / 100},{v}"), 2)


def test_a_slow_signal_that_rises_at_first_is_a_channel():
    assert len(read(lines(lambda n, v: f"{np.sin(n / 100):.5f},{v}"), 2).values) == 2


def test_channels_are_named_by_the_names_and_not_the_units():
    text = lines(lambda n, v: f"{-v},{v},", "CH1,CH2,Start,Increment,\nVolt,Volt,-1.0e-01,1.0e-03\n")
    assert read(text, 2).names == ("CH1", "CH2")
    np.testing.assert_allclose(read(text, column="CH2").values, [VALUES])
    assert read(lines(lambda n, v: f"{n / 100},{v}", "Model,DS1054\ntime,value\n")).names == ("value",)


@pytest.mark.parametrize(
    ("head", "count"), [("1700000000.00\n64.000000\n", 1), ("250\n", 1), ("1700000000.5,1700000000.5\n32,32\n", 2)]
)
def test_a_header_of_numbers_never_becomes_samples(head, count):
    with pytest.raises(BadInputError, match=r"line 1 is .* header"):
        read(lines(lambda n, v: ",".join([str(v)] * count), head), count)


def test_a_step_above_whole_numbers_is_a_header():
    with pytest.raises(BadInputError, match=r"line 1 is '0\.001'"):
        read(lines(lambda n, v: str(round(300 * v)), "0.001\n"))


def test_a_spike_in_the_first_sample_is_a_sample():
    assert read(lines(lambda n, v: str(v), "250.37\n")).values[0, 0] == 250.37
    assert read(lines(lambda n, v: str(v), "value\n250\n")).values[0, 0] == 250


def test_a_title_does_not_make_two_whole_numbers_a_decimal():
    text = lines(lambda n, v: f"{531 + n % 7},{518 - n % 5}", "Device export\n")
    assert read(text, 2).values[:, 0].tolist() == [531, 518]
    with pytest.raises(BadInputError, match="`column`"):
        read(text)


ROW = ",".join(map(str, VALUES))


@pytest.mark.parametrize(
    "text", [f"1,{ROW}", f"{ROW},0.0", f"{ROW},walk", f"90,{ROW},{ROW}", f"0\n{ROW}"], ids=range(5)
)
def test_a_row_that_still_has_its_label_is_told_so(text):
    with pytest.raises(BadInputError, match="label"):
        prepared(signal_spec(COUNT), (text.replace(",", "\n") if "\n" in text else text).encode())


@pytest.mark.parametrize(("rows", "columns"), [(5, 200), (100, 96), (300, 24)])
def test_several_series_in_rows_are_told_so(rows, columns):
    table = np.random.default_rng(0).normal(size=(rows, columns)).round(3)
    with pytest.raises(BadInputError, match="one row at a time"):
        read("\n".join(",".join(map(str, row)) for row in table))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{ROW},walk\n{ROW},walk", "ends in 'walk'"),
        (f"{ROW}\n{ROW},0.5,0.5", "from 200 to 202 values"),
        (f"x,{ROW}\ny,0.5,,{ROW}", "line 2, column 2 .* is empty"),
    ],
    ids=["label", "lengths", "gap"],
)
def test_several_rows_are_held_to_the_rules_of_one(text, cause):
    with pytest.raises(BadInputError, match=cause):
        read(text, 2)


@pytest.mark.parametrize(("cell", "mark", "delimiter"), [("{}", ".", ","), ("{}", ",", ";"), ('"{}"', ",", ",")])
def test_named_rows_are_read_across_blocks(cell, mark, delimiter):
    row = delimiter.join([cell.format(value).replace(".", mark) for value in VALUES] * 200)
    signal = read(f"left{delimiter}{row}\nright{delimiter}{row}\n", 2)
    assert signal.names == ("left", "right")
    np.testing.assert_allclose(signal.values, np.tile(VALUES, (2, 200)))


@pytest.mark.parametrize("padding", [",NaN" * 50, "," * 50])
def test_padding_after_a_row_is_not_part_of_it(padding):
    np.testing.assert_allclose(read(ROW + padding).values, [VALUES])
    np.testing.assert_allclose(read(f"{ROW}{padding}\n{ROW}{padding}", 2).values, [VALUES, VALUES])
    timed = read(f"{','.join(str(n / 50) for n in range(COUNT))}{padding}\n{ROW}{padding}")
    assert (timed.values.shape, timed.rate) == ((1, COUNT), pytest.approx(50))


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (f"about {ROW}", "column 0 "),
        (f"pump 4,x,{ROW}", "column 1 "),
        (lines(lambda n, v: f"{clock(n)},{v if n else ''}", "time,v\n"), "line 2, column 1"),
    ],
    ids=["row", "named row", "column"],
)
def test_a_slip_in_the_first_sample_does_not_make_it_a_name(text, place):
    with pytest.raises(BadInputError, match=place):
        read(text)


def test_a_column_of_labels_is_no_channel():
    assert read(lines(lambda n, v: f"{v},{n // 100}", "x,label\n")).names == ("x",)
