"""Drawing inputs, heat maps and feature maps."""

import base64
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from cnnserve.arrays import Floats
from cnnserve.explain.feature_maps import LayerMaps

Viewable = Image.Image | NDArray[Any]  # a picture, or traces by channel

_WIDTH, _TILE, _LEAST_TILE, _GAP, _CAPTION = 800, 96, 24, 4, 24
_PAPER, _INK, _HOT = (255, 255, 255), (30, 41, 59), (255, 72, 0)
_HOTTEST_OPACITY = 170


def explanation_png(
    caption: str, seen: Viewable, heat: Floats, layers: list[LayerMaps], spectrogram: Floats | None
) -> bytes:
    half = (_WIDTH - _GAP) // 2
    plain = draw_input(seen, (half, half // 2)).convert("RGB")
    plain = ImageOps.contain(plain, (half, half), Image.Resampling.NEAREST)
    opacity = Image.fromarray((np.atleast_2d(heat) * _HOTTEST_OPACITY).astype(np.uint8))
    opacity = opacity.resize(plain.size, Image.Resampling.BILINEAR)
    heated = Image.composite(Image.new("RGB", plain.size, _HOT), plain, opacity)

    rows = [(caption, side_by_side([plain, heated]))]
    if spectrogram is not None:
        rows.append(("spectrogram", draw_spectrogram(spectrogram).resize((half, half // 2), Image.Resampling.NEAREST)))
    for layer in layers:
        rows.append((f"{layer.name}: {'x'.join(map(str, layer.shape))}", feature_strip(layer, enlarge=True)))
    page = Image.new("RGB", (_WIDTH, sum(picture.height + _CAPTION for _, picture in rows)), _PAPER)
    top = 0
    for text, picture in rows:
        ImageDraw.Draw(page).text((2, top + 5), " ".join(text.split()), _INK, font_size=14)
        page.paste(picture, (0, top + _CAPTION))
        top += picture.height + _CAPTION
    return _png(page)


def draw_input(seen: Viewable, size: tuple[int, int] = (192, 96)) -> Image.Image:
    """A picture as it is, or a signal plotted at `size`."""
    return seen if isinstance(seen, Image.Image) else plot(seen, size)


def draw_spectrogram(levels: Floats) -> Image.Image:
    """Channels one below another, each with its lowest band at the bottom."""
    grey = Image.fromarray(stretched(np.nan_to_num(levels[:, ::-1]).reshape(-1, levels.shape[2])))
    return ImageOps.colorize(grey, (12, 10, 48), (255, 244, 180), mid=(190, 55, 110))


def plot(traces: NDArray[Any], size: tuple[int, int]) -> Image.Image:
    picture = Image.new("RGB", size, (241, 245, 249))
    across = np.linspace(0, size[0] - 1, traces.shape[1])
    for down in (1 - stretched(traces[:12]) / 255) * (size[1] - 5) + 2:
        ImageDraw.Draw(picture).line(np.column_stack([across, down]).ravel().tolist(), _INK, 2)
    return picture


def stretched(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Lowest to 0 and highest to 255."""
    wide = values.astype(np.float64)
    return np.asarray((wide - wide.min()) * 255 / (np.ptp(wide) or 1), np.uint8)


def side_by_side(pictures: list[Image.Image]) -> Image.Image:
    width, height = pictures[0].size
    step = width + min(_GAP, max(1, width // _LEAST_TILE))
    strip = Image.new("RGB", (step * (len(pictures) - 1) + width, height), _PAPER)
    for place, picture in enumerate(pictures):
        strip.paste(picture, (place * step, 0))
    return strip


def data_url(picture: Image.Image) -> str:
    return "data:image/png;base64," + base64.b64encode(_png(picture)).decode()


def feature_strip(layer: LayerMaps, enlarge: bool = False) -> Image.Image:
    if layer.maps.ndim == 2:
        return side_by_side([plot(trace[np.newaxis], (_TILE, _TILE // 2)) for trace in layer.maps])
    tiles = [Image.fromarray(stretched(each)) for each in layer.maps]
    side = max(tiles[0].size)
    side = _TILE if enlarge or side > _TILE else side * max(1, _LEAST_TILE // side)
    return side_by_side([ImageOps.contain(tile, (side, side), Image.Resampling.NEAREST) for tile in tiles])


def _png(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
