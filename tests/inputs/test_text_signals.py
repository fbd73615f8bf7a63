import numpy as np
import pytest

from cnnserve.errors import BadInputError, TooLargeError
from cnnserve.limits import Limits
from tests.support.models import prepared, signal_spec

VALUES = np.random.default_rng(0).normal(0, 3, 100).round(3)
TEXTS = [f"{value:.3f}" for value in VALUES]
COMMAS = [text.replace(".", ",") for text in TEXTS]


def lines(form, head="", texts=TEXTS):
    return head + "".join(form.format(v=text, n=n, s=n / 250, ms=4 * n) + "\n" for n, text in enumerate(texts))


def read(text, spec=None, **options):
    return prepared(spec or signal_spec(100), text if isinstance(text, bytes) else text.encode(), **options)


FORMS = {
    "column": lines("{v}"),
    "row": ",".join(TEXTS),
    "row with a trailing comma": ", ".join(TEXTS) + ",\n",
    "row of spaces": "  " + "   ".join(TEXTS),
    "row of tabs": "\t".join(TEXTS),
    "row of decimal commas": ";".join(COMMAS),
    "row of quoted decimal commas": ",".join(f'"{text}"' for text in COMMAS),
    "row under names": ",".join(f"t{n}" for n in range(100)) + "\n" + ",".join(TEXTS),
    "row from pandas": "," + ",".join(map(str, range(100))) + "\n0," + ",".join(TEXTS),
    "row with a name": "pump 4," + ",".join(TEXTS),
    "row under times": ",".join(str(n / 250) for n in range(100)) + "\n" + ",".join(TEXTS),
    "header": lines("{v}", "value\n"),
    "header with spaces": lines("{v}", "Lead II (mV)\n"),
    "time": lines("{s},{v}", "time,value\n"),
    "time last": lines("{v},{s}", "value,time\n"),
    "time without a header": lines("{s}\t{v}"),
    "index": lines("{n},{v}"),
    "index from pandas": lines("{n},{v}", ",0\n"),
    "index from R": lines('"{n}","{v}"', '"","x"\n'),
    "index and time": lines("{n},{s},{v}", "index,time,value\n"),
    "clock": lines("2024-05-01T10:00:{s:06.3f}Z,{v}", "timestamp,value\n"),
    "text beside": lines("ok,{v}", "status,value\n"),
    "semicolons": lines("{n};{v}", "Nr;Wert\n", COMMAS),
    "decimal commas alone": lines("{v}", "", COMMAS),
    "decimal commas under a name": lines("{v}", "Wert\n", COMMAS),
    "bom and crlf": ("\ufeff" + lines("{v}", "value\n")).replace("\n", "\r\n"),
    "old mac": lines("{v}").replace("\n", "\r"),
    "utf-16": lines("{s}\t{v}", "time\tµV\n").encode("utf-16"),
    "windows-1252": lines("{s},{v}", "time,µV\n").encode("cp1252"),
    "quotes": lines('"{s}","{v}"', '"time","value"\n'),
    "blank lines": lines("{v}\n", "\n\n"),
    "empty rows": lines("{s},{v}", "time,value\n") + ",\n,\n",
    "comments": lines("{v}", "# logger 7, 2024\n") + "# end\n",
    "numpy's header": lines("{s} {v}", "# time value\n"),
    "titles": lines("{s},{v}", "Pump test 12\nRecorded 2024-05-01, by day\n\ntime,value\n"),
    "title over one column": lines("{v}", 'Pump test\n""\nvalue\n'),
    "padded title": lines("{s},{v},", "Pump test,,\ntime,value,\n"),
    "more empty columns than rows": lines("{v}" + "," * 120),
    "units": lines("{ms},{v}", "time,value\nms,mV\n"),
    "physionet": lines("'0:{s:06.3f}',{v}", "'Elapsed time','MLII'\n'hh:mm:ss.mmm','mV'\n"),
    "scientific": lines("{v}", texts=[f"{value:.6E}" for value in VALUES]),
    "minus sign": lines("{v}").replace("-", "\u2212"),
    "excel's hint": lines("{n};{v}", "sep=;\nn;value\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(form):
    found = read(FORMS[form])
    assert found.spans is None
    np.testing.assert_allclose(found.rows[0, 0], VALUES, atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        *(
            FORMS[form]
            for form in ("time", "time last", "time without a header", "index and time", "clock", "units", "physionet")
        ),
        lines("{ms},{v}", "time_ms,value\n"),
        lines("{v}", "Sample Rate,250 hertz\n\n"),
    ],
    ids=range(9),
)
def test_a_time_column_gives_the_rate(text):
    assert read(text, signal_spec(20, sample_rate=100)).sample_rate == pytest.approx(250)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{ms},{v}", "time,value\n"), "no stated unit"),
        (lines("{s},{v}", "time,value\n") + "9.0,1\n", "gaps"),
    ],
    ids=["unit", "gap"],
)
def test_a_doubtful_time_column_asks_for_the_rate(text, cause):
    with pytest.raises(BadInputError, match=f"{cause}.*sample_rate"):
        read(text, signal_spec(20, sample_rate=100))
    assert read(text, signal_spec(20, sample_rate=100), sample_rate=250).sample_rate == 250


def test_columns_are_channels_when_their_count_fits():
    found = read(lines("{s},{v},7", "time,x,y\n"), signal_spec(100, 2)).rows[0]
    np.testing.assert_allclose(found, [VALUES, [7] * 100], atol=1e-6)
    np.testing.assert_allclose(read(",".join(TEXTS) + "\n" + ",".join("7" * 100), signal_spec(100, 2)).rows[0], found)


def test_otherwise_the_caller_chooses_from_a_list():
    text = lines("{s},7,{v}", "time,x,y\n")
    with pytest.raises(BadInputError, match=r"`column` from 1 \(x\), 2 \(y\)"):
        read(text)
    for column in ("y", "Y", "2"):
        np.testing.assert_allclose(read(text, column=column).rows[0, 0], VALUES, atol=1e-6)
    assert read(text, signal_spec(100, 2), column="y,x").rows[0, 1, 0] == 7
    with pytest.raises(BadInputError, match="no column of values 'z'"):
        read(text, column="z")


def test_a_temperature_named_t_is_not_time():
    np.testing.assert_allclose(read(lines("{v},7", "T,RH\n"), signal_spec(100, 2)).rows[0, 0], VALUES, atol=1e-6)


@pytest.mark.parametrize("cell", ["NaN", "inf", "-Infinity", "null", "", "#N/A", "1.2.3", "1e999"])
@pytest.mark.parametrize("row", [0, 40, 99])
def test_a_bad_cell_is_refused_with_its_place(cell, row):
    texts = [*TEXTS[:row], cell, *TEXTS[row + 1 :], "1"]
    with pytest.raises(BadInputError, match=rf"line {row + 2}, column 1 \(value\)"):
        read(lines("{s},{v}", "time,value\n", texts))
    if row:
        with pytest.raises(BadInputError, match=f"column {row} "):
            read(",".join(texts))


@pytest.mark.parametrize("above", [[], ["value"], ["1", "2"]], ids=len)
def test_pandas_empty_cell_in_one_column_is_refused(above):
    with pytest.raises(BadInputError, match=f"line {len(above) + 1} is empty"):
        read(lines("{v}", texts=[*above, '""', '""', *TEXTS]))


@pytest.mark.parametrize("head", ["", "value\n", "0.5 V range\n", "Rig 7, 2024-05-01 10:00:00\nvalue\n"])
def test_a_long_plain_column(head):
    text, spec = lines("{v}", head, TEXTS * 3), signal_spec(300)
    np.testing.assert_allclose(read(text, spec).rows[0, 0], np.tile(VALUES, 3), atol=1e-6)
    with pytest.raises(BadInputError, match="'1,5', not a finite number"):
        read(text + "1,5\n", spec)


def test_a_bad_cell_in_an_unused_column_does_no_harm():
    text = lines("{v},1", "x,y\n").replace(",1\n", ",\n", 1)
    np.testing.assert_allclose(read(text, column="x").rows[0, 0], VALUES, atol=1e-6)


@pytest.mark.parametrize("form", ["{s},({v})", "{s},{v} mV", "{s},"])
def test_time_is_never_read_in_place_of_unreadable_values(form):
    with pytest.raises(BadInputError, match=r"plain numbers|no column of numbers"):
        read(lines(form, "time,value\n", [text.lstrip("-") for text in TEXTS]))


@pytest.mark.parametrize("text", ["x,-2.5\n1\t,", ",x\n1,#"])
def test_a_row_with_only_its_index_is_refused(text):
    with pytest.raises(BadInputError):
        read(text)


def test_a_ragged_row_is_refused():
    with pytest.raises(BadInputError, match="line 102 has 3 cells"):
        read(FORMS["time"] + "0.4,1,5\n")
    with pytest.raises(BadInputError, match="line 102 has 3 cells"):  # the count of cells comes out right
        read(FORMS["time"] + "0.4,1,0.404\n5\n")


def test_thousands_separators_are_not_taken_for_decimals():
    with pytest.raises(BadInputError, match="decimal or thousands"):
        read(lines('{n},"{v}"', "n,value\n", ["987", "1,234"] * 50))


def test_long_text_is_read_across_blocks():
    values = np.arange(200_000) % 977
    for separator in "\n,":
        assert (read(separator.join(map(str, values)), signal_spec(200_000)).rows[0, 0] == values).all()


def test_too_many_samples_are_refused():
    for separator in "\n, ":
        with pytest.raises(TooLargeError, match="max_samples"):
            read(separator.join(TEXTS * 20), limits=Limits(max_samples=1000))
