"""Where a run trains: its device, its number format, and its place among torchrun's processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    rank: int = 0
    processes: int = 1

    def __str__(self) -> str:
        several = f", {self.processes} processes" if self.processes > 1 else ""
        return f"{self.device.type}, {'bfloat16' if self.bfloat16 else 'float32'}{several}"


@contextmanager
def training_hardware() -> Iterator[Hardware]:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Emulated bfloat16 is several times slower than float32.
        device, bfloat16 = torch.device("cpu"), torch.cpu._is_avx512_bf16_supported()
    if not distributed.is_torchelastic_launched():
        yield Hardware(device, bfloat16)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Hardware(device, bfloat16, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
