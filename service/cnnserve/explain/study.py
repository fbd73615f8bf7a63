"""Explains one answer in two steps, with the network's runs between them, so that a server can queue those."""

from collections.abc import Iterator, Sequence

import numpy as np

from cnnserve.answers.answer import Answer
from cnnserve.answers.decisions import merits
from cnnserve.answers.scores import DIGITS, Scores
from cnnserve.arrays import Floats
from cnnserve.engine.network import Network
from cnnserve.errors import BadRequestError, about
from cnnserve.explain.explanation import Explanation
from cnnserve.explain.feature_maps import feature_maps
from cnnserve.explain.occlusion import Occlusion, heat_of_cells, is_slow_to_occlude
from cnnserve.inputs.kind import InputKind

_MOST_TRACES, _MOST_POINTS = 4, 30_000


class Study:
    """Of a long signal, one window is explained: by default the one most sure of the overall answer."""

    def __init__(
        self, network: Network, kind: InputKind, answer: Answer, window: int | None, label: str | None
    ) -> None:
        self._network, self._kind, self._prepared = network, kind, answer.prepared
        self._result = answer.result()
        count = len(self._prepared.rows)
        by_window = answer.scores.by_row().probabilities[answer.row : answer.row + count]
        labels = answer.scores.card.labels
        if label is not None and label not in labels:
            raise BadRequestError(f"there is no label {label[:100]!r}: choose from {', '.join(labels[:20])}")
        if window is None:
            self._target = self._result.index if label is None else labels.index(label)
            self._window = int(by_window[:, self._target].argmax())
        elif 0 <= window < count:
            self._target, self._window = int(merits(answer.scores.card, by_window[window]).argmax()), window
            self._target = self._target if label is None else labels.index(label)
        else:
            missing = BadRequestError(f"there is no window {window}: the input has {count}, counted from 0")
            raise about(self._prepared.name, missing)
        self._probability = round(float(by_window[self._window, self._target]), DIGITS)
        rows = np.asarray(self._prepared.rows[self._window : self._window + 1])
        self._seen, self._normalised = rows[0], kind.normalize(rows)[0]
        self._grid = network.inside.grid if is_slow_to_occlude(network.row_seconds) else None
        self._occlusion = Occlusion(self._normalised, network.row_seconds)

    def trials(self) -> Iterator[Floats]:
        """Batches to run on the network."""
        return iter(()) if self._grid else self._occlusion.trials(self._network.batch_rows)

    def conclude(self, trials: Sequence[Scores]) -> Explanation:
        card = self._network.require_card()
        explained = {"label": card.labels[self._target], "index": self._target, "probability": self._probability}
        fields = self._result.fields | {"explained": explained, "window": self._window}
        spans, whole = self._prepared.spans, self._prepared.whole
        if spans and whole is not None:
            fields["overview"] = {"samples": spans.samples, "traces": _thinned(whole[:_MOST_TRACES])}
        look = self._network.inside.look(self._normalised)
        if self._grid:
            heat = heat_of_cells(_log_odds(Scores(card, look.logits), self._target), self._grid, self._seen.shape[1:])
        else:
            heat = self._occlusion.heat(_log_odds(Scores.joined(trials), self._target))
        return Explanation(fields, self._kind.viewable(self._seen), heat, feature_maps(look.maps), look.spectrogram)


def _log_odds(scores: Scores, target: int) -> Floats:
    """A probability near 1 hardly moves when evidence is hidden. Its log-odds do."""
    own = scores.logits[:, target]
    if scores.card.multi_label:
        return own
    odds: Floats = own - np.logaddexp.reduce(np.delete(scores.logits, target, axis=1), axis=1)
    return odds


def _thinned(traces: Floats) -> list[list[float]]:
    """For plotting: the lowest and highest value of each short stretch, so that no spike is lost."""
    if traces.shape[1] > _MOST_POINTS:
        starts = np.linspace(0, traces.shape[1], _MOST_POINTS // 2, endpoint=False).astype(int)
        extremes = [extreme.reduceat(traces, starts, axis=1) for extreme in (np.minimum, np.maximum)]
        traces = np.stack(extremes, axis=2).reshape(len(traces), -1)
    thinned: list[list[float]] = traces.tolist()
    return thinned
