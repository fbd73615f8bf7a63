"""A result, with the reasons for it."""

import numpy as np
import orjson
from PIL import Image

from cnnserve.answers.result import WINDOWS_IN_STEP, Fields, Prediction, Result, listed_json
from cnnserve.arrays import Floats
from cnnserve.explain.feature_maps import LayerMaps
from cnnserve.explain.picture import Viewable, data_url, draw_spectrogram, explanation_png, feature_strip


class Explanation(Result):
    __slots__ = ("feature_maps", "heat", "input", "spectrogram")

    def __init__(
        self, fields: Fields, seen: Viewable, heat: Floats, feature_maps: list[LayerMaps], spectrogram: Floats | None
    ) -> None:
        super().__init__(fields)
        self.input = seen  # what the model saw: a picture, or samples by channel
        self.heat = heat  # 0 to 1 at each of its pixels or samples
        self.feature_maps = feature_maps
        self.spectrogram = spectrogram  # channels by bands by frames, if the network makes one of its signal

    @property
    def explained(self) -> Prediction:
        """The class that `heat` is about."""
        return Prediction(**self.fields["explained"])

    @property
    def window(self) -> int:
        """Which of `windows` is explained; 0 for a picture."""
        return int(self.fields["window"])

    def to_dict(self) -> Fields:
        return super().to_dict() | self._reasons()

    def to_json(self) -> orjson.Fragment:
        """The same as text, written in steps so that the interpreter lock is never held for long."""
        fields = self.fields | self._reasons()
        for name in fields.keys() & {"segments", "windows"}:
            entries = fields[name]
            steps = (entries[start : start + WINDOWS_IN_STEP] for start in range(0, len(entries), WINDOWS_IN_STEP))
            fields[name] = [listed_json(step) for step in steps]
        return orjson.Fragment(orjson.dumps(fields))

    def _reasons(self) -> Fields:
        layers = [
            {
                "layer": layer.name,
                "shape": list(layer.shape),
                "channels": list(layer.channels),
                "png": data_url(feature_strip(layer)),
            }
            for layer in self.feature_maps
        ]
        heard = {} if self.spectrogram is None else {"spectrogram": data_url(draw_spectrogram(self.spectrogram))}
        return heard | {
            "heat": self.heat.astype(np.float64).round(3).tolist(),
            "input": data_url(self.input) if isinstance(self.input, Image.Image) else self.input.tolist(),
            "feature_maps": layers,
        }

    def to_png(self) -> bytes:
        """The input beside its heat map, above each layer's feature maps."""
        caption = f"{self.explained.label[:60]}: {self.explained.probability:.1%}"
        return explanation_png(caption, self.input, self.heat, self.feature_maps, self.spectrogram)

    _repr_png_ = to_png  # notebooks show this
