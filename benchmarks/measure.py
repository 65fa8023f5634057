"""Timing a command as a whole process, and the methods that the speed benchmarks use."""

import contextlib
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil

# Ten cases, the three largest among them, that fit all five schemes: 150 methods.
CASES = [
    *("decode", "prefill", "large_k", "leading_batch_no_bias", "outlier_channel"),
    *("zero_row", "small", "odd_groups", "unbatched", "n1"),
]
OPGAUGE = [sys.executable, "-m", "opgauge"]
_SAMPLE_SECONDS = 0.1


class Cost(NamedTuple):
    seconds: float
    total_mb: float  # the peak over all its processes together, shared pages counted once
    largest_mb: float  # the peak resident size of any one of them


def measure(command: Sequence[object], status: int = 0, env: dict | None = None) -> Cost:
    start, total, largest = time.perf_counter(), 0, 0
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env
    )
    while True:
        with contextlib.suppress(psutil.Error):
            family = [p.memory_full_info() for p in (process, *process.children(recursive=True))]
            total = max(total, sum(getattr(memory, "pss", memory.uss) for memory in family))
            largest = max(largest, *(memory.rss for memory in family))
        with contextlib.suppress(psutil.TimeoutExpired):
            if process.wait(_SAMPLE_SECONDS) != status:
                raise SystemExit(f"{' '.join(process.args)} exited with {process.returncode}")
            return Cost(time.perf_counter() - start, total / 1e6, largest / 1e6)


def median(run: Callable[[], Cost], repeats: int) -> Cost:
    return Cost(*map(statistics.median, zip(*(run() for _ in range(repeats)), strict=True)))
