"""A decoder's pixels as a Pillow image, without the copy.

Pillow would spread them to four bytes each, and the resizer would pack them again, which together take nearly as long
as the resizing.
"""

from typing import Any

from PIL import Image

from cnnserve.inputs.image.colour import Pixels


class DecodedImage(Image.Image):
    """Like an image from a file, it is loaded when Pillow first needs its pixels."""

    def __init__(self, pixels: Pixels) -> None:
        """Grey, RGB or RGBA."""
        super().__init__()
        self._pixels: Pixels | None = pixels
        self._mode = "L" if pixels.ndim == 2 else "RGBA"[: pixels.shape[2]]
        self._size = pixels.shape[1], pixels.shape[0]
        self.readonly = True  # so that Pillow copies the pixels before it changes any

    def load(self) -> Any:
        if self._pixels is not None:
            self.im, self._pixels = Image.fromarray(self._pixels).im, None
        return super().load()

    def tobytes(self, encoder_name: str = "raw", *arguments: Any) -> bytes:
        if self._pixels is None or encoder_name != "raw" or arguments:
            return super().tobytes(encoder_name, *arguments)
        return self._pixels.tobytes()
