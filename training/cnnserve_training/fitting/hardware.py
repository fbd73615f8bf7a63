"""Where a run trains: its device, its number format, and its place among torchrun's processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from cnnserve.errors import UsageError
from cnnserve.settings import Device
from cnnserve_training.fitting.threads import yielding_when_crowded
from cnnserve_training.options import option


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    rank: int = 0
    processes: int = 1
    channels_last: bool = True

    @property
    def layout(self) -> torch.memory_format:
        return torch.channels_last if self.channels_last else torch.contiguous_format

    def __str__(self) -> str:
        several = f", {self.processes} processes" if self.processes > 1 else ""
        return f"{self.device.type}, {'bfloat16' if self.bfloat16 else 'float32'}{several}"


@contextmanager
def training_hardware(wanted: Device = "auto") -> Iterator[Hardware]:
    with _device(wanted) as (device, bfloat16), _process_group(device) as (rank, processes), yielding_when_crowded():
        yield Hardware(device, bfloat16, rank, processes)


@contextmanager
def _device(wanted: Device) -> Iterator[tuple[torch.device, bool]]:
    """With whether it has bfloat16 of its own. Emulated, that is several times slower than float32."""
    if wanted == "cuda" and not torch.cuda.is_available():
        raise UsageError(f"{option('device', 'cuda')} was asked for, but torch finds no GPU that it can use")
    if wanted == "cpu" or not torch.cuda.is_available():
        yield torch.device("cpu"), torch.cpu._is_avx512_bf16_supported()
        return
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    with torch.cuda.device(device):
        yield device, torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def _process_group(device: torch.device) -> Iterator[tuple[int, int]]:
    """This process's rank, and how many there are. A group that the calling program started stays up."""
    if not distributed.is_torchelastic_launched():
        yield 0, 1
        return
    is_ours = not distributed.is_initialized()
    if is_ours:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size()
    finally:
        if is_ours:
            distributed.destroy_process_group()
