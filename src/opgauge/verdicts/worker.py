"""What a process of the pool does to judge a package."""

from collections.abc import Callable
from functools import partial
from typing import Any

from opgauge.errors import OpgaugeError
from opgauge.package import Package
from opgauge.results import Result
from opgauge.verdicts import judge_package


def judge(task: tuple[Any, ...], send: Callable[[None], None]) -> list[Result] | Exception:
    """Sends None for each method. Returns an error that should end the whole run."""
    engine, path, outcomes, rule, arithmetic = task
    try:
        tick = partial(send, None)
        return judge_package(engine, Package(path), outcomes, rule, (), tick, arithmetic)
    except (OpgaugeError, OSError) as error:
        return error
