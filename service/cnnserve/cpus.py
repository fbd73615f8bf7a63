"""How many CPUs this process may really use. Libraries count the host's, even in a container."""

import math
import os
from contextlib import suppress
from pathlib import Path

from cnnserve.cgroups import CGROUPS, MEMBERSHIP, own_groups


def usable_cpus(cgroups: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [[group / "cpu.max"] for group in own_groups("", cgroups, membership)]
    quotas.append([cgroups / "cpu/cpu.cfs_quota_us", cgroups / "cpu/cpu.cfs_period_us"])
    for files in quotas:
        with suppress(OSError, ValueError):  # absent, or "max"
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                cpus = min(cpus, math.ceil(quota / period))
    return cpus
