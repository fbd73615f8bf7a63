"""Running a graph to see its inner tensors."""

import copy

import numpy as np
import onnx

from cnnserve.card import Card, reference_inputs
from cnnserve.engine.session import Session


def showing(model: onnx.ModelProto, names: list[str], threads: int = 1) -> Session:
    """A session in which these tensors are outputs too."""
    shown = copy.deepcopy(model)
    for name in set(names) - {output.name for output in shown.graph.output}:
        shown.graph.output.add(name=name)
    return Session(shown.SerializeToString(), threads=threads)


def float_shapes(model: onnx.ModelProto, card: Card, names: list[str]) -> dict[str, tuple[int, ...]]:
    """Of those that have a row for each input. Found by a run, which works where shape inference gives up."""
    names = list(dict.fromkeys(names))
    if not names:
        return {}
    session = showing(model, names)
    # Two sizes of batch, since a first axis of something else, such as an ensemble's members, may match one.
    two, three = (session.run(reference_inputs(0, rows, card.input.shape), names) for rows in (2, 3))
    return {
        name: first.shape[1:]
        for name, first, second in zip(names, two, three, strict=True)
        if first.dtype == np.float32 and first.shape[:1] + second.shape[:1] == (2, 3)
    }
