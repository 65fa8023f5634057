"""Reading the values of `--engine-option`, which are strings."""

from opgauge.errors import UsageError


def flag(name: str, value: str) -> bool:
    if value.lower() not in ("true", "false"):
        raise UsageError(f"{name} must be true or false, not {value!r}")
    return value.lower() == "true"
