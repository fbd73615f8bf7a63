"""A large progressive JPEG is decoded without the scans that its reduced picture does not show."""

import numpy as np
import pytest
import simplejpeg
from PIL import Image

from cnnserve.errors import BadInputError
from cnnserve.inputs.image.progressive import without_detail
from tests.support.handwriting import encoded
from tests.support.models import image_spec, prepared

GRAINY = Image.fromarray(np.random.default_rng(0).integers(0, 256, (100, 150, 3), np.uint8)).resize((613, 419))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("saving", [{"subsampling": 0}, {"subsampling": 1}, {}, {"restart_marker_rows": 1}], ids=str)
def test_the_pixels_are_the_same(mode, saving):
    whole = encoded(GRAINY.convert(mode), "JPEG", progressive=True, quality=92, **saving)
    shorter = without_detail(whole)
    assert len(shorter) < 0.7 * len(whole)
    one, other = (simplejpeg.decode_jpeg(each, min_width=77, min_height=53) for each in (whole, shorter))
    assert one.shape == (53, 77, 3)
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.9, 0.999])
def test_a_truncated_file_is_still_refused(kept):
    whole = encoded(GRAINY, "JPEG", progressive=True, quality=92)
    with pytest.raises(BadInputError, match="truncated or corrupt"):
        prepared(image_spec(), whole[: int(kept * len(whole))])
