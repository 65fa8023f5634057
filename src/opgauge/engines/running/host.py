"""The processor that an engine ran on. Many faults live in one instruction set's kernels only."""

import platform
import re
from pathlib import Path

_SIMD = re.compile(
    r"avx\w*|amx\w*|sse4_[12]|f16c|fma|asimd\w*|neon|sve\w*|sme(?!p)\w*|i8mm|bf16|fphp"
)


def describe_cpu() -> dict[str, str]:
    try:
        lines = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    except OSError:
        lines = []
    info = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = (info.get("flags") or info.get("Features") or "").split()
    return {
        "cpu": info.get("model name") or platform.processor() or platform.machine(),
        "cpu_features": " ".join(filter(_SIMD.fullmatch, flags)),
    }
