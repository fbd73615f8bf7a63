"""The state of a run after an epoch, as one safetensors file: no pickle is written or read."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from cnnserve.errors import UsageError, first_line
from cnnserve.files import write_atomically
from cnnserve_training.fitting.history import Epoch
from cnnserve_training.notes import note
from cnnserve_training.options import option

_FORMAT_VERSION = "2"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: str  # a digest of the recipe, data and seed: only the same run may resume
    format_1_run: str  # the digest by which format 1 knew this run

    def save(self, network: nn.Module, optimizers: list[torch.optim.Optimizer], history: list[Epoch]) -> None:
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for number, optimizer in enumerate(optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in state.items() if value is not None}
        metadata = {"format_version": _FORMAT_VERSION, "run": self.run, "history": json.dumps([*map(asdict, history)])}
        # Copies, since safetensors refuses weights that layers share.
        tensors = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        write_atomically(self.path, safetensors.torch.save(tensors, metadata))

    def restore(self, network: nn.Module, optimizers: list[torch.optim.Optimizer]) -> list[Epoch]:
        """Returns the epochs already done."""
        if not self.path.exists():
            return []
        tensors, metadata = self._read()
        network.load_state_dict(_under("network/", tensors))
        for number, optimizer in enumerate(optimizers):
            learned = [each for group in optimizer.param_groups for each in group["params"]]
            for index, parameter in enumerate(learned):
                for name, value in _under(f"{number}/{index}/", tensors).items():
                    # Fused optimisers need their state laid out in memory as its parameter is.
                    like = torch.empty_like(parameter if value.shape == parameter.shape else value.to(parameter.device))
                    optimizer.state[parameter][name] = like.copy_(value)
        return [Epoch(**epoch) for epoch in json.loads(metadata["history"])]

    def _read(self) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
        advice = f"delete it to start afresh, or choose another {option('out')}"
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                metadata = file.metadata() or {}
        except safetensors.SafetensorError as error:
            raise UsageError(f"{self.path} is not a checkpoint ({first_line(error)}): {advice}") from error
        version = metadata.get("format_version", "")
        run_in_format = {"1": self.format_1_run, _FORMAT_VERSION: self.run}
        if version not in run_in_format:
            raise UsageError(f"{self.path} is not a checkpoint that this release of cnnserve can read: {advice}")
        if metadata.get("run") != run_in_format[version]:
            raise UsageError(f"{self.path} is from a run with another recipe, data or seed: {advice}")
        if version == "1":
            note(
                f"{self.path} is from an earlier release, so its data could be checked only in part: "
                "if the data has changed since, delete it to start afresh"
            )
        return tensors, metadata


def is_format_1(path: Path) -> bool:
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
        return bool((file.metadata() or {}).get("format_version") == "1")
    return False


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
