"""The control groups that limit this process on Linux."""

from contextlib import suppress
from pathlib import Path

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def own_groups(controller: str, cgroups: Path, membership: Path) -> list[Path]:
    """The folder of its group, and of each above that. Version 2 has no controller's name."""
    groups: dict[str, str] = {}
    with suppress(OSError):
        groups = dict(line.split(":", 2)[1:] for line in membership.read_text().splitlines())
    own = Path(groups.get(controller, "").lstrip("/"))
    return [cgroups / controller / group for group in (own, *own.parents)]
