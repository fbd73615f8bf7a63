"""A torch network as an ONNX graph that is known to compute the same."""

import copy
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import onnx
import torch
from torch import nn

from cnnserve.arrays import Floats
from cnnserve.card import reference_inputs
from cnnserve.engine.session import Session
from cnnserve.errors import BadModelError, first_line
from cnnserve_training.exporting.pooling import replace_adaptive_pools

_OPSET = 18
_TOLERANCE = 1e-3  # of the logits' range


def to_onnx(network: nn.Module, shape: tuple[int, ...], real_inputs: Floats | None = None) -> onnx.ModelProto:
    network.eval()
    noise = reference_inputs(1, 8, shape)
    file, free_batch = io.BytesIO(), {"input": {0: "batch"}, "logits": {0: "batch"}}
    example = torch.from_numpy(noise[:2])
    with warnings.catch_warnings(action="ignore"), _exporters_log_on_stderr():
        # The tracing exporter takes a tenth of a second where the dynamo one takes several, longer than a
        # small network trains. The check below catches anything that tracing gets wrong.
        try:
            torch.onnx.export(
                _traceable(network),
                (example,),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=_OPSET,
                input_names=["input"],
                output_names=["logits"],
                dynamic_axes=free_batch,
            )
        except (RuntimeError, TypeError, ValueError) as error:
            raise BadModelError(f"the network cannot be exported to ONNX: {first_line(error)}") from error
    require_agreement(network, file.getvalue(), [noise[:1], noise[:3], noise if real_inputs is None else real_inputs])
    return onnx.load_from_string(file.getvalue())


def _traceable(network: nn.Module) -> nn.Module:
    traceable = copy_of(network).eval()
    replace_adaptive_pools(traceable)
    return traceable


@contextmanager
def _exporters_log_on_stderr() -> Iterator[None]:
    """When it fails, the exporter prints the whole graph, and by default on stdout."""
    torch._C._jit_set_onnx_log_output_stream("stderr")
    try:
        yield
    finally:
        torch._C._jit_set_onnx_log_output_stream("stdout")


@torch.no_grad()
def copy_of(network: nn.Module) -> nn.Module:
    """Tensors that a layer computed and kept, as weight norm does, cannot be copied with their history."""
    kept = [value for module in network.modules() for value in vars(module).values() if isinstance(value, torch.Tensor)]
    without_history = {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf}
    try:
        return copy.deepcopy(network, without_history)
    except (RuntimeError, TypeError) as error:
        raise BadModelError(f"the network cannot be copied: {first_line(error)}") from error


@torch.no_grad()
def require_agreement(network: nn.Module, graph: bytes, batches: list[Floats]) -> None:
    session = Session(graph, threads=torch.get_num_threads())
    for batch in batches:
        expected, found = network(torch.from_numpy(batch)).numpy(), session.run(batch)[0]
        allowed = _TOLERANCE * max(1, np.ptp(expected))
        if found.shape != expected.shape or not np.abs(found - expected).max() <= allowed:  # NaN fails too
            raise BadModelError(f"torch and ONNX Runtime disagree at a batch size of {len(batch)}: nothing was written")
