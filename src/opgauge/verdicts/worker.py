"""What a process of the pool does to judge a package."""

from collections.abc import Callable
from typing import Any

from opgauge.errors import OpgaugeError
from opgauge.package import Package
from opgauge.results import Result
from opgauge.verdicts import judge_package


def judge(task: tuple[Any, ...], send: Callable[[Result], None]) -> list[Result] | Exception:
    """Sends each method's first result. Returns an error that should end the whole run."""
    engine, path, outcomes, rule, arithmetic = task
    try:
        return judge_package(engine, Package(path), outcomes, rule, (), send, arithmetic)
    except (OpgaugeError, OSError) as error:
        return error
