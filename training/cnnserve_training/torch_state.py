"""torch's settings for the whole process, which belong to the program that calls us."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cnnserve.cpus import usable_cpus


@contextmanager
def borrowed_torch(with_gpus: bool = False) -> Iterator[None]:
    """Sets what our work needs. Afterwards that, and the random state, are as they were."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    gpus = range(torch.cuda.device_count() if with_gpus else 0)
    with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        torch.set_num_threads(min(threads, usable_cpus()))
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)
