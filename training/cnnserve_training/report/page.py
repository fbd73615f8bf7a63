"""One HTML file with everything in it, to mail or archive."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from cnnserve.explain.picture import data_url, draw_input, plot, stretched
from cnnserve.files import write_atomically
from cnnserve.inputs.kinds import kind_of
from cnnserve_training.data.dataset import Dataset, Part
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.foreign import ForeignFigures
from cnnserve_training.measurement import Measurement
from cnnserve_training.report.summary import class_rows, overall_rows, remarks

_MOST_CONFUSED, _MOST_MISTAKES, _MOST_FILTERS = 24, 24, 64
_MOST_MISTAKES_LISTED = 2000
_CHARACTERS_ACROSS = 90  # column heads that need more are turned on their side
_THUMBNAIL = 272, 192  # twice its size on the page
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def write_report(
    path: Path,
    name: str,
    dataset: Dataset,
    part: Part,
    split: str,
    measurements: list[Measurement],
    history: list[Epoch],
    filters: NDArray[Any] | None,
    foreign: ForeignFigures | None = None,
) -> None:
    served = measurements[-1]
    page = _TEMPLATES.get_template("page.html.j2").render(
        name=name,
        card=served.card,
        dataset=dataset,
        overall=overall_rows(split, measurements),
        remarks=remarks(served, foreign),
        changed=int((measurements[0].said != served.said).any(axis=1).sum()) if len(measurements) > 1 else None,
        classes=class_rows(served, 200),
        history=history,
        reliability=served.reliability(),
        confusion=None if served.card.multi_label else _confusion(served),
        mistakes=_mistakes(served, part),
        mistake_count=int((~served.right).sum()),
        filters=[] if filters is None else [data_url(_draw_filter(each)) for each in filters[:_MOST_FILTERS]],
    )
    write_atomically(path, page.encode(errors="replace"))


def first_filters(graph: onnx.ModelProto) -> NDArray[Any] | None:
    weights = {each.name: each for each in graph.graph.initializer}
    first = next((node.input[1] for node in graph.graph.node if node.op_type == "Conv"), None)
    return onnx.numpy_helper.to_array(weights[first]) if first in weights else None


def _draw_filter(weights: NDArray[Any]) -> Image.Image:
    if weights.ndim == 2:
        return plot(weights, (48, 48))
    return Image.fromarray(stretched(weights.transpose(1, 2, 0) if len(weights) == 3 else weights[0]))


def _thumbnail(picture: Image.Image) -> Image.Image:
    """A small picture's pixels become whole blocks, so that the browser has only to shrink it, smoothly."""
    times = max(1, min(_THUMBNAIL[0] // picture.width, _THUMBNAIL[1] // picture.height))
    picture = picture.resize((times * picture.width, times * picture.height), Image.Resampling.NEAREST)
    picture.thumbnail(_THUMBNAIL)
    return picture


def _confusion(found: Measurement) -> dict[str, Any]:
    """Of many classes, those in the most mistakes."""
    size, wrong = len(found.card.labels), ~found.right
    targets, answers = found.truth.argmax(axis=1), found.said.argmax(axis=1)
    involved = np.bincount(np.concatenate([targets[wrong], answers[wrong]]), minlength=size)
    shown = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CONFUSED])
    counts = [np.bincount(answers[targets == index], minlength=size)[shown].tolist() for index in shown]
    labels = [found.card.labels[index] for index in shown]
    has_long_heads = sum(max(len(label), 3) + 2 for label in labels) > _CHARACTERS_ACROSS and max(map(len, labels)) > 3
    return {"labels": labels, "counts": counts, "partial": size > len(shown), "has_long_heads": has_long_heads}


def _mistakes(found: Measurement, part: Part) -> list[dict[str, Any]]:
    """The most confident first. Only the first few have pictures."""
    wrong, kind = np.flatnonzero(~found.right), kind_of(found.card.input)
    mistakes: list[dict[str, Any]] = []
    for index in wrong[np.argsort(-found.confidence[wrong])][:_MOST_MISTAKES_LISTED]:
        mistake = {"input": part.name_of(found.origins[index]), "confidence": found.confidence[index], "picture": None}
        mistake |= {"answer": found.text_of(found.said[index]), "truth": found.text_of(found.truth[index])}
        if len(mistakes) < _MOST_MISTAKES:
            picture = draw_input(kind.viewable(found.examples.rows[found.first_rows[index]]), _THUMBNAIL)
            mistake["picture"] = data_url(_thumbnail(picture))
        mistakes.append(mistake)
    return mistakes
