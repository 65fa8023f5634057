"""Reading the values of `--engine-option`, which are strings."""

from opgauge.errors import UsageError


def flag(name: str, value: str) -> bool:
    if value.lower() not in ("true", "false"):
        raise UsageError(f"{name} must be true or false, not {value!r}")
    return value.lower() == "true"


def one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
        raise UsageError(f"{name} must be {listed}, not {value!r}")
    return value
