"""Explanations as JSON and as a picture."""

import base64
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from cnnserve.card import BeatInput, ImageInput, InputSpec
from cnnserve.explain.explanation import Explanation
from cnnserve.explain.feature_maps import LayerMaps

_WIDTH, _TILE, _GAP = 800, 96, 4
_PAPER, _INK, _HOT = (255, 255, 255), (30, 41, 59), (255, 72, 0)


def as_json(spec: InputSpec, found: Explanation) -> dict[str, Any]:
    layers = [
        {"layer": each.name, "shape": each.shape, "channels": each.channels, "png": data_url(_strip(each))}
        for each in found.layers
    ]
    seen = (
        data_url(draw_input(spec, found.seen)) if isinstance(spec, ImageInput) else _traces(spec, found.seen).tolist()
    )
    heat = found.heat.astype(np.float64).round(3).tolist()
    return found.result | {"heat": heat, "input": seen, "feature_maps": layers}


def as_png(spec: InputSpec, found: Explanation) -> bytes:
    """The input beside its heat map, above each layer's feature maps."""
    half = (_WIDTH - _GAP) // 2
    if isinstance(spec, ImageInput):
        seen = ImageOps.contain(draw_input(spec, found.seen).convert("RGB"), (half, half), Image.Resampling.NEAREST)
    else:
        seen = draw_input(spec, found.seen, (half, half // 2))
    heat = Image.fromarray((np.atleast_2d(found.heat) * 170).astype(np.uint8)).resize(
        seen.size, Image.Resampling.BILINEAR
    )
    heated = Image.composite(Image.new("RGB", seen.size, _HOT), seen, heat)
    explained = found.result["explained"]
    rows = [(f"{explained['label'][:60]}: {explained['probability']:.1%}", side_by_side([seen, heated]))]
    rows += [(f"{each.name}: {'x'.join(map(str, each.shape))}", _strip(each, enlarge=True)) for each in found.layers]
    page = Image.new("RGB", (_WIDTH, sum(picture.height + 24 for _, picture in rows)), _PAPER)
    top = 0
    for caption, picture in rows:
        ImageDraw.Draw(page).text((2, top + 5), " ".join(caption.split()), _INK, font_size=14)
        page.paste(picture, (0, top + 24))
        top += picture.height + 24
    return _png(page)


def draw_input(spec: InputSpec, row: NDArray[Any], size: tuple[int, int] = (192, 96)) -> Image.Image:
    """An image as it is, or a signal plotted at `size`."""
    if isinstance(spec, ImageInput):
        return Image.fromarray(row[0] if len(row) == 1 else row.transpose(1, 2, 0))
    return plot(_traces(spec, row), size)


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
    step = pictures[0].width + max(1, pictures[0].width // 24 if pictures[0].width <= _TILE else _GAP)
    strip = Image.new("RGB", (step * (len(pictures) - 1) + pictures[0].width, pictures[0].height), _PAPER)
    for place, picture in enumerate(pictures):
        strip.paste(picture, (place * step, 0))
    return strip


def data_url(picture: Image.Image) -> str:
    return "data:image/png;base64," + base64.b64encode(_png(picture)).decode()


def _traces(spec: InputSpec, row: NDArray[Any]) -> NDArray[Any]:
    return row[:1] if isinstance(spec, BeatInput) else row


def _strip(layer: LayerMaps, enlarge: bool = False) -> Image.Image:
    if layer.maps.ndim == 2:
        return side_by_side([plot(trace[np.newaxis], (_TILE, _TILE // 2)) for trace in layer.maps])
    tiles = [Image.fromarray(stretched(each)) for each in layer.maps]
    side = _TILE if enlarge or max(tiles[0].size) > _TILE else max(tiles[0].size) * max(1, 24 // max(tiles[0].size))
    return side_by_side([ImageOps.contain(tile, (side, side), Image.Resampling.NEAREST) for tile in tiles])


def _png(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
