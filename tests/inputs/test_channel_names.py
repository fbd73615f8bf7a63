import numpy as np
import pytest

from cnnserve.errors import BadInputError
from tests.support.models import prepared, signal_spec
from tests.support.signal_files import npy

XYZ = signal_spec(64, 3, channel_names=["x", "y", "z [g]"])
WOBBLE = np.arange(64) % 2 / 4


def csv(header):
    """Each column's values are about its number."""
    rows = np.arange(header.count(",") + 1) + WOBBLE[:, None]
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]).encode()


def columns_taken(spec, content, **options):
    return prepared(spec, content, **options).rows[0][:, 0].tolist()


@pytest.mark.parametrize(
    ("header", "column", "taken"),
    [
        ("x,y,z [g]", None, [0, 1, 2]),
        ("Z [G], X, Y", None, [1, 2, 0]),
        ("w,y,battery,z [g],x", None, [4, 1, 3]),
        ("X,x,y,z [g]", None, [1, 2, 3]),
        ("z [g],y,x", "*", [2, 1, 0]),
        ("z [g],y,x", "y,x,z [g]", [2, 1, 0]),
        ("z [g],y,x", "0,1,2", [0, 1, 2]),
        ("a,b,c", "c,a,b", [2, 0, 1]),
        ("w,a [g],b [g],c [g]", "* [g]", [1, 2, 3]),
    ],
)
def test_columns_are_matched_by_name(header, column, taken):
    assert columns_taken(XYZ, csv(header), column=column) == taken


@pytest.mark.parametrize(
    ("header", "cause"),
    [("a,b,c", "there is no 'x' among 0 .a.*`column`"), ("y,x,z", r"is no 'z \[g\]'"), ("x,x,y,z [g]", "several 'x'")],
)
def test_names_that_do_not_fit_are_refused(header, cause):
    with pytest.raises(BadInputError, match=rf"takes 3 channels \(x, y, z \[g\]\).*{cause}"):
        prepared(XYZ, csv(header))


def test_channels_without_names_are_taken_in_order():
    for content in (csv("a,b,c").split(b"\n", 1)[1], npy(np.arange(3)[:, None] + WOBBLE)):
        assert columns_taken(XYZ, content) == [0, 1, 2]
    with pytest.raises(BadInputError, match=r"3 channels \(x, y, z \[g\]\), not 4"):
        prepared(XYZ, npy(np.zeros((4, 64))))


def test_a_lone_channels_name_counts_only_if_training_chose_it():
    lenient = signal_spec(channel_names=["value"], any_lone_channel=True)
    assert columns_taken(lenient, csv("volts")) == [0]
    assert columns_taken(lenient, csv("volts,Value")) == [1]
    chosen = signal_spec(channel_names=["*_DE_time"])
    assert columns_taken(chosen, csv("X097_FE_time,X097_DE_time")) == [1]
    assert columns_taken(chosen, csv("X097_FE_time"), column="0") == [0]
    for spec, header in ((chosen, "X097_FE_time"), (chosen, "A_DE_time,B_DE_time"), (lenient, "volts,amps")):
        with pytest.raises(BadInputError, match="choose with `column`"):
            prepared(spec, csv(header))
