"""One input's answer, heat map and feature maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnnserve.card import Floats
from cnnserve.errors import BadRequestError
from cnnserve.explain.feature_maps import LayerMaps, feature_maps
from cnnserve.explain.occlusion import Run, occlusion_heat
from cnnserve.inputs.normalize import normalize
from cnnserve.inputs.prepared import Prepared
from cnnserve.runtime.model import Model
from cnnserve.runtime.scores import Result, Scores, logits_of

_MOST_TRACES, _MOST_POINTS = 4, 30_000


@dataclass(frozen=True)
class Explanation:
    result: Result
    seen: NDArray[Any]  # the explained row, before normalising
    heat: Floats
    layers: list[LayerMaps]


def explain(model: Model, run: Run, prepared: Prepared, top_k: int, window: int | None) -> Explanation:
    """Of a long signal, one window is explained: by default the one most sure of the overall answer."""
    card = model.require_card()
    scores = Scores([logits_of(model, prepared.rows, run)], card)
    result = scores.result(prepared, 0, top_k)
    if window is None:
        window, target = int(scores.probabilities[:, result["index"]].argmax()), result["index"]
    elif window < len(prepared.rows):
        target = int(scores.probabilities[window].argmax())
    else:
        raise BadRequestError(f"there is no window {window}: the input has {len(prepared.rows)}, counted from 0")
    share = scores.probabilities[window, target] if prepared.spans else result["probability"]
    explained = {"label": card.labels[target], "index": target, "probability": round(float(share), 6)}
    seen = np.asarray(prepared.rows[window : window + 1])
    row = normalize(card.input, seen)[0]
    heat = occlusion_heat(row, target, run, model.row_seconds, model.batch_rows)
    if prepared.spans and prepared.whole is not None:
        result["overview"] = {"samples": prepared.spans.samples, "traces": _thinned(prepared.whole[:_MOST_TRACES])}
    return Explanation(result | {"explained": explained, "window": window}, seen[0], heat, feature_maps(model, row))


def _thinned(traces: Floats) -> list[list[float]]:
    """For plotting: the lowest and highest value of each short stretch, so that no spike is lost."""
    if traces.shape[1] > _MOST_POINTS:
        starts = np.linspace(0, traces.shape[1], _MOST_POINTS // 2, endpoint=False).astype(int)
        extremes = [extreme.reduceat(traces, starts, axis=1) for extreme in (np.minimum, np.maximum)]
        traces = np.stack(extremes, axis=2).reshape(len(traces), -1)
    thinned: list[list[float]] = traces.tolist()
    return thinned
