"""What an input can be before it is decoded."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from cnnserve.errors import BadInputError, BadRequestError, CnnserveError, UnsupportedFormatError
from cnnserve.inputs.formats import IMAGE_FORMATS, SIGNAL_FORMATS
from cnnserve.inputs.options import Options
from cnnserve.inputs.signal.channels import Signal

SEND_TO_V2 = "send tensors to /v2/models/NAME/infer, in the Open Inference Protocol"


@dataclass(frozen=True, slots=True)
class Picture:
    """Upright, in 8 bits."""

    image: Image.Image  # L, LA, RGB or RGBA
    profile: bytes | None = None  # applied after resizing, where it costs far less

    @property
    def nbytes(self) -> int:
        return 4 * self.image.width * self.image.height


Source = bytes | Path | NDArray[Any] | Picture | Signal


@dataclass(slots=True)
class Input:
    source: Source
    options: Options
    name: str = ""  # by which an error refers to it. A request's only input needs none

    @property
    def size(self) -> int:
        """The bytes that it holds in memory."""
        if isinstance(self.source, bytes):
            return len(self.source)
        return 0 if isinstance(self.source, Path) else self.source.nbytes


def read_file(path: str | Path) -> bytes:
    try:
        with io.FileIO(path) as file:
            return file.readall()
    except OSError as error:
        raise BadInputError(f"it cannot be read: {error.strerror}") from error


def wrong_format(data: bytes, found: str | None, wanted: str) -> CnnserveError:
    if not data:
        return BadRequestError(f"the input is empty: {wanted}")
    advice = ""
    if found in IMAGE_FORMATS:
        sent = f"an image ({found})"
    elif found == "BASE64":
        sent, advice = (
            "a file in base64",
            'send the file itself, or JSON such as {"image": "BASE64"} or {"signal": "BASE64"}',
        )
    elif found == "TEXT":
        sent, advice = "text or a signal", "with curl, put @ before a file's name" if b"\n" not in data[:4096] else ""
    elif found in SIGNAL_FORMATS:
        sent = f"a signal ({found})"
    else:
        sent = f"a {found} file" if found else "a file of another format"
    return UnsupportedFormatError(f"{wanted}, but it was sent {sent}", advice)
