"""Leaves out the scans of a progressive JPEG that a picture of an eighth its size does not show.

At that size a block is one pixel: its mean, which has scans of its own. The detail, which is most of the file and most
of the time, would be decoded only to be thrown away.
"""

import re

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_FRAME, _SCAN, _END = 0xC2, 0xDA, 0xD9
_MOST_SEGMENTS = 500


def without_detail(data: bytes) -> bytes:
    """The file as it is if anything about it is unusual, so that the decoder has its say."""
    view, kept_from, place = memoryview(data), 0, 2
    pieces: list[memoryview] = []
    full_size: set[int] = set()
    for _ in range(_MOST_SEGMENTS):
        if not _MARKER.match(data, place):
            break
        kind, length = data[place + 1], int.from_bytes(data[place + 2 : place + 4])
        if kind == _END:
            return b"".join([*pieces, view[kept_from : place + 2]])
        header, end = data[place + 4 : place + 2 + length], place + 2 + length
        if kind == _FRAME:
            full_size = _channels_of_full_size(header)
        elif kind == _SCAN:
            end = following.start() if (following := _MARKER.search(data, end)) else len(data)
            if _is_further_detail(header, full_size):
                pieces.append(view[kept_from:place])
                kept_from = end
        place = end
    return data


def _channels_of_full_size(frame: bytes) -> set[int]:
    """A block of any other covers several pixels even at an eighth."""
    samplings = {name: divmod(both, 16) for name, both in zip(frame[6::3], frame[7::3], strict=False)}
    finest = tuple(map(max, zip(*samplings.values(), strict=True)))
    return {name for name, sampling in samplings.items() if sampling == finest}


def _is_further_detail(scan: bytes, channels: set[int]) -> bool:
    """A channel's first detail stays: with none at all, the decoder would blur the means."""
    if len(scan) != 6 or scan[1] not in channels:
        return False
    first_coefficient, is_refinement = scan[3], scan[5] >= 16
    return first_coefficient > 1 or (first_coefficient == 1 and is_refinement)
