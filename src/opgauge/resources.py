"""How many workers this machine, or its container, has room for, and how much each may take."""

import contextlib
import functools
import math
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_BLAS_BUFFER = 32 << 20


def pool_size(
    shared_bytes: int,
    bytes_per_job: int,
    memory_budget_gb: float | None = None,
    root: Path = _CGROUP_ROOT,
    membership: Path = _MEMBERSHIP,
) -> int:
    """The number of jobs that both the CPUs and the memory allow, and at least one."""
    folders = list(_cgroups(root, membership))
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = min([psutil.virtual_memory().available, *map(_free_memory, folders)])
    if memory_budget_gb is not None:
        memory = min(memory, memory_budget_gb * 2**30)
    limits = [cpus or 1, (memory - shared_bytes) / bytes_per_job, *map(_cpu_quota, folders)]
    return max(int(min(limits)), 1)


_process = functools.cache(psutil.Process)  # making one reads a file


@contextlib.contextmanager
def memory_cap(more: int) -> Iterator[None]:
    """Within the block, allocating beyond `more` bytes raises MemoryError. Linux only.

    Mapped files don't count. The cap holds for the whole process, so only its main thread sets it.
    """
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    # A BLAS thread reserves its buffer when it first works, and aborts if it can't.
    cap = _process(os.getpid()).memory_info().data + more + (os.cpu_count() or 1) * _BLAS_BUFFER
    if soft != resource.RLIM_INFINITY:
        cap = min(cap, soft)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _cgroups(root: Path, membership: Path) -> Iterator[Path]:
    """The folders of this process's control groups and their ancestors, v1 or v2."""
    for line in _words(membership):
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        own = Path(path.lstrip("/"))
        yield from (root / controllers / part for part in (own, *own.parents))


def _cpu_quota(folder: Path) -> float:
    v1 = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
    match _words(folder / "cpu.max") or v1:
        case [quota, period] if quota.isdigit():
            return math.ceil(int(quota) / int(period))
    return math.inf


def _free_memory(folder: Path) -> float:
    limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
    used = _words(folder / "memory.current") or _words(folder / "memory.usage_in_bytes")
    if not (limit and limit[0].isdigit()):
        return math.inf
    words = _words(folder / "memory.stat")
    stat = dict(zip(words[::2], words[1::2], strict=False))
    reclaimable = int(stat.get("total_inactive_file") or stat.get("inactive_file") or 0)
    return int(limit[0]) - int(used[0] if used else 0) + reclaimable
