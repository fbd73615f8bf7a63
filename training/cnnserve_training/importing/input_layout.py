"""What the axes of a foreign graph's input mean."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cnnserve.errors import UsageError
from cnnserve_training.importing.preprocessing import Preprocessing
from cnnserve_training.notes import note
from cnnserve_training.options import option

Dims = list[int | None]  # of one example, with None where a size is free
ChannelAxis = Literal["first", "last", "absent"]

_LEAST_PICTURE_SIDE = 8
_MOST_TRIED_CHANNELS = 64


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]  # of one example, channels first
    channel_axis: ChannelAxis = "first"

    def arrange(self, batch: NDArray[Any]) -> NDArray[Any]:
        """From channels first to what the graph takes."""
        if self.channel_axis == "absent":
            return batch[:, 0]
        return np.moveaxis(batch, 1, -1) if self.channel_axis == "last" else batch


def layout_of(dims: Dims, stated: Preprocessing, runs: Callable[[Layout], bool]) -> Layout:
    """Where the graph's declaration and the options leave several, the only one that the graph runs on."""
    if len(dims) == 2 and _is_grey_picture(dims, stated):
        note(f"its input of shape {dims} is taken as a grey picture")
        return Layout((1, *_sizes(dims, stated)), "absent")
    layouts = [each for axis in _channel_axes(dims, stated) for each in _layouts_with(axis, dims, stated)]
    if len(layouts) > 1:
        layouts = [each for each in layouts if runs(each)]
    if not layouts:
        raise UsageError(
            f"the model fails on each input that was tried: check {option('size')} and {option('channels')}"
        )
    if len({each.channel_axis for each in layouts}) > 1:
        raise _unknown_channel_axis(dims)
    if len(layouts) > 1:
        raise UsageError(f"the graph leaves its number of channels free: give it with {option('channels')}")
    if _could_be_grey_picture(dims) and stated.sample_rate is None and stated.channels_last is None:
        channels, length = layouts[0].shape
        note(f"its input is taken as {channels} channels of {length} samples: for a picture, give {option('framing')}")
    return layouts[0]


def _could_be_grey_picture(dims: Dims) -> bool:
    return len(dims) == 2 and all(size is None or size >= _LEAST_PICTURE_SIDE for size in dims)


def _is_grey_picture(dims: Dims, stated: Preprocessing) -> bool:
    said_picture = stated.framing is not None or len(stated.size or ()) == 2
    return _could_be_grey_picture(dims) and said_picture and stated.channels_last is None


def _channel_axes(dims: Dims, stated: Preprocessing) -> list[ChannelAxis]:
    if stated.channels_last is not None:
        return ["last" if stated.channels_last else "first"]
    ends: dict[ChannelAxis, int | None] = {"first": dims[0], "last": dims[-1]}
    if len(dims) == 3:  # a picture has one channel or three
        axes = [axis for axis, size in ends.items() if size in (1, 3)]
        axes = axes or [axis for axis, size in ends.items() if size is None]
    else:  # a signal has far more samples than channels
        first, last = dims[0] or math.inf, dims[-1] or math.inf
        shorter, longer = sorted((first, last))
        axes = [axis for axis, size in ends.items() if size == shorter and longer >= 4 * shorter]
    if not axes:
        raise _unknown_channel_axis(dims)
    return axes


def _layouts_with(axis: ChannelAxis, dims: Dims, stated: Preprocessing) -> list[Layout]:
    channels, sizes = (dims[-1], dims[:-1]) if axis == "last" else (dims[0], dims[1:])
    usual = (1, 3) if len(sizes) == 2 else range(1, _MOST_TRIED_CHANNELS + 1)
    known = channels or stated.channels
    return [Layout((count, *_sizes(sizes, stated)), axis) for count in ([known] if known else usual)]


def _sizes(declared: Dims, stated: Preprocessing) -> tuple[int, ...]:
    sizes = stated.sizes(len(declared)) or tuple(size for size in declared if size)
    if len(sizes) < len(declared):
        raise UsageError(
            f"the graph leaves its input's size free: give the one that it was trained at with {option('size')}"
        )
    return sizes


def _unknown_channel_axis(dims: Dims) -> UsageError:
    say_where = f"with {option('channels_last')} or its opposite"
    if _could_be_grey_picture(dims):
        return UsageError(
            f"its input's shape {dims} could be a grey picture's or a signal's. For a picture, give "
            f"{option('framing')}. For a signal, say where the channels are {say_where}"
        )
    return UsageError(f"its input's shape {dims} does not tell where the channels are: say {say_where}")
