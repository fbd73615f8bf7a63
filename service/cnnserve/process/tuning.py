"""Settings that reach the whole process. The commands make them; the Python API never does."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from cnnserve.memory import bound_freed_memory


@contextmanager
def importing() -> Iterator[None]:
    """Imports make objects by the million and drop next to none."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def own_the_process() -> None:
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = None  # max_pixels stands in for it, and may be raised past it
    warnings.filterwarnings("ignore", module=r"PIL\.")  # remarks on callers' metadata have no place in the log


def settle_for_serving() -> None:
    # Full collections walk every object that start-up made, and showed as 40 ms at p99.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    bound_freed_memory()
