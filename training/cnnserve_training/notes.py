"""What a command tells its user as it goes, on stderr."""

import os
import sys

from cnnserve.terminal import printable


def note(message: str) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one process speaks for all
        print(printable(message), file=sys.stderr)
