"""Where a run trains: its device, its number format, and its place among torchrun's processes."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from cnnserve.errors import UsageError, first_line
from cnnserve.settings import Device
from cnnserve_training.fitting.threads import yielding_when_crowded
from cnnserve_training.notes import note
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
    gpu = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    obstacle = None if wanted == "cpu" else _obstacle_to(gpu)
    if obstacle and wanted == "cuda":
        raise UsageError(f"{option('device', 'cuda')} was asked for, but {obstacle}")
    if obstacle and torch.cuda.is_available():
        note(f"using the CPU: {obstacle}")
    if obstacle or wanted == "cpu":
        yield torch.device("cpu"), torch.cpu._is_avx512_bf16_supported()
        return
    with torch.cuda.device(gpu), torch.backends.cudnn.flags(enabled=True, deterministic=True):  # one seed, one model
        yield gpu, torch.cuda.is_bf16_supported(including_emulation=False)


def _obstacle_to(gpu: torch.device) -> str | None:
    if not torch.cuda.is_available():
        return "torch finds no GPU that it can use"
    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device=gpu) + 1).item()
    except RuntimeError as error:  # torch lists a GPU even if it was built without kernels for it
        return f"torch cannot run on this GPU: {first_line(error)}"
    return None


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
