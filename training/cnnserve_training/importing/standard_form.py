"""Rewrites a foreign graph to the standard form: float32 [batch, channels, ...] in, logits out."""

from itertools import product

import numpy as np
import onnx
from onnx import TensorProto, helper

from cnnserve.answers.decisions import softmax
from cnnserve.arrays import Floats
from cnnserve.card import reference_inputs
from cnnserve.engine.session import Session
from cnnserve.errors import BadModelError, first_line
from cnnserve_training.graphs.edits import INPUT, Step, add_constant, chain, drop_unused_nodes
from cnnserve_training.importing.batch_size import free_the_reshapes, loop_over_examples
from cnnserve_training.importing.foreign_graph import ForeignGraph
from cnnserve_training.importing.outputs import OutputForm

_TOLERANCE = 2e-3  # of the logits' range
_LEAST_COMPARED = 1e-4  # a probability far below it has lost its digits in the original


def in_standard_form(
    foreign: ForeignGraph, multi_label: bool | None, bgr: bool = False
) -> tuple[onnx.ModelProto, bool]:
    """Checked against the original on the same inputs, or an error. With it comes whether it is multi-label."""
    trial = reference_inputs(2, 3, foreign.shape)
    if foreign.takes_integers:
        trial = np.rint(np.abs(trial) * 60).clip(max=127)
    position, expected = _original_scores(foreign, trial[:, ::-1] if bgr else trial)
    del foreign.model.graph.output[:position]
    form = OutputForm.of(foreign.model.graph, expected, multi_label)
    for free_the_batch, cuts_activation in product((free_the_reshapes, loop_over_examples), (True, False)):
        if cuts_activation and not form.is_probability:
            continue
        model = onnx.compose.add_prefix(foreign.model, "imported/")
        del model.graph.value_info[:], model.graph.output[1:]
        drop_unused_nodes(model.graph)
        ending = form.without_activation(model.graph) if cuts_activation else form
        if ending is None:
            continue
        free_the_batch(model.graph, foreign.fixed_batch)
        _begin_with_floats(model.graph, foreign, bgr)
        ending.end_in_logits(model.graph)
        as_probabilities = form.is_probability if form.multi_label else cuts_activation
        if _agrees(model, trial, form.as_logits(expected), as_probabilities, form.multi_label):
            return model, form.multi_label
    raise BadModelError("the model could not be given a free batch size without changing its outputs")


def _original_scores(foreign: ForeignGraph, trial: Floats) -> tuple[int, Floats]:
    """Which output holds the scores, since some exporters put the class number first, and a row of them an example."""
    session, copies = Session(foreign.model.SerializeToString()), foreign.fixed_batch or 1
    batches = [foreign.batch_of(example) for example in trial]
    try:
        runs = [session.run(batch) for batch in batches]
    except Exception as error:
        shape = batches[0].shape
        raise BadModelError(f"the model fails on an input of shape {shape}: {first_line(error)}") from error
    of_floats = (at for at, output in enumerate(runs[0]) if isinstance(output, np.ndarray) and output.dtype.kind == "f")
    position = next(of_floats, None)
    if position is None or sum(size > 1 for size in runs[0][position].shape[1:]) > 1:
        raise BadModelError("the model has no output with one score for each class, so it is not a classifier")
    if copies > 1 and runs[0][position].shape[:1] != (copies,):
        raise BadModelError("the first axis of its input is not a batch: export it again with one")
    return position, np.stack([outputs[position].reshape(copies, -1)[0] for outputs in runs]).astype(np.float32)


def _begin_with_floats(graph: onnx.GraphProto, foreign: ForeignGraph, bgr: bool) -> None:
    steps = []
    if bgr:
        steps.append(Step("Gather", [add_constant(graph, "blue_first", [2, 1, 0])], {"axis": 1}))
    if foreign.layout.channel_axis == "absent":
        steps.append(Step("Squeeze", [add_constant(graph, "channel_axis", [1])]))
    if foreign.layout.channel_axis == "last":
        steps.append(Step("Transpose", attributes={"perm": [0, *range(2, len(foreign.shape) + 1), 1]}))
    if foreign.takes_integers:
        span = np.iinfo(foreign.dtype)
        ends = [add_constant(graph, "least", span.min, np.float32), add_constant(graph, "most", span.max, np.float32)]
        steps += [Step("Round"), Step("Clip", ends)]
    steps.append(Step("Cast", attributes={"to": foreign.element_type}))
    nodes = [*chain(INPUT, steps, graph.input[0].name), *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    graph.input[0].CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", *foreign.shape]))


def _agrees(model: onnx.ModelProto, trial: Floats, expected: Floats, as_probabilities: bool, multi_label: bool) -> bool:
    """Logits from before a softmax differ from the logarithms of its outputs by a constant, which means nothing."""

    def comparable(logits: Floats) -> Floats:
        if multi_label and as_probabilities:
            return logits.clip(np.log(_LEAST_COMPARED), -np.log(_LEAST_COMPARED))
        return np.log(softmax(logits, 1) + np.float32(_LEAST_COMPARED)) if as_probabilities else logits

    expected = comparable(expected)
    allowed = _TOLERANCE * max(1, float(np.ptp(expected)))
    try:
        session = Session(model.SerializeToString())
        by_batch_size = {size: session.run(trial[:size])[0] for size in (1, len(trial))}
    except Exception:  # ONNX Runtime's exceptions share no narrower base
        return False
    return all(
        found.shape == expected[:size].shape and np.abs(comparable(found) - expected[:size]).max() <= allowed
        for size, found in by_batch_size.items()
    )
