"""The built-in engines, each made once for all tests."""

from functools import cache

from opgauge.engines import registry
from opgauge.errors import MissingDependencyError
from tests.support.prerequisites import missing


@cache
def engine(words):
    """From its name and options, such as "openvino precision=f32"."""
    name, *options = words.split()
    try:
        return registry.create(name, registry.locate(name), dict(o.split("=") for o in options))
    except MissingDependencyError:
        missing(f"the extra {name}")
