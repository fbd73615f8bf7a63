"""A picture as input: one row."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cnnserve.arrays import Floats
from cnnserve.card import ImageInput
from cnnserve.inputs.image.arrays import as_pixels
from cnnserve.inputs.image.decoding import load_image
from cnnserve.inputs.image.framing import frame, least_side
from cnnserve.inputs.kind import InputKind
from cnnserve.inputs.options import Options
from cnnserve.inputs.prepared import Prepared
from cnnserve.inputs.scaling import Scaling
from cnnserve.inputs.sources import Source
from cnnserve.limits import Limits


class ImageKind(InputKind):
    spec: ImageInput
    medium = "image"
    row_type = np.uint8
    idle_options = "sample_rate", "hop", "column"

    def prepare(self, source: Source, options: Options, limits: Limits) -> Prepared:
        picture = load_image(source, self._least_side, limits)
        return Prepared(frame(self.spec, picture)[np.newaxis])

    def normalize(self, rows: NDArray[Any]) -> Floats:
        return self._scaling.apply(rows)

    def blank_rows(self, rows: NDArray[Any]) -> NDArray[np.bool_] | None:
        """Ink framing gives all zeros for a page with no ink on it."""
        if self.spec.framing != "ink":
            return None
        inked = np.asarray(rows.any(axis=(1, 2, 3)))
        return None if inked.all() else ~inked

    def from_array(self, array: NDArray[Any]) -> Source:
        return as_pixels(array)

    def viewable(self, row: NDArray[Any]) -> Image.Image:
        return Image.fromarray(row[0] if len(row) == 1 else row.transpose(1, 2, 0))

    @cached_property
    def _least_side(self) -> int:
        return least_side(self.spec)

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling(self.spec, full_scale=255)
