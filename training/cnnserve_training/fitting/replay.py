"""Work that a GPU records once and then replays.

A small network's step is hundreds of kernels, and Python takes longer to launch each than the GPU takes to run it.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]


class Replayed:
    """`work` may change tensors in place and draw random numbers. What Python decides in it is decided only once."""

    def __init__(self, work: Callable[..., None], device: torch.device) -> None:
        self._work, self._device = work, device
        self._stream, self._memory = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()  # type: ignore[no-untyped-call]
        self._recordings: dict[Hashable, _Recording] = {}

    def __call__(self, inputs: list[Tensor], setting: Hashable) -> None:
        """Does `work(inputs, setting)`, with the inputs moved to the GPU."""
        key = setting, *(each.shape for each in inputs)
        if key not in self._recordings:
            self._recordings[key] = self._run_and_record([each.to(self._device) for each in inputs], setting)
            return
        recording = self._recordings[key]
        for place, tensor in zip(recording.inputs, inputs, strict=True):
            place.copy_(tensor, non_blocking=True)
        recording.graph.replay()

    def _run_and_record(self, inputs: list[Tensor], setting: Hashable) -> _Recording:
        """Recording runs nothing, and needs a run on its stream before it, in which the libraries set themselves up."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            self._work(inputs, setting)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
            self._work(inputs, setting)
        return _Recording(graph, inputs)
