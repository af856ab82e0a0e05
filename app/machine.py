"""What this process may use: its container's share, where that is less than the machine's."""

import os
from contextlib import suppress
from math import ceil
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def cores(cgroup: Path = _CGROUP) -> int:
    own = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # With no limit, the quota is "max".
        quota, period = map(int, (cgroup / "cpu.max").read_text().split())
        return min(own, ceil(quota / period))
    return own


def memory(cgroup: Path = _CGROUP) -> int:
    own: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(own, int((cgroup / "memory.max").read_text()))
    return own
