"""Keeping the reference within bounds on a graph that nobody has vouched for.

Ops take their sizes from real tensors and from attributes, whatever the graph declares. Rather
than trust every op to foresee every lie, the system refuses memory beyond what the declared
sizes could need.
"""

import contextlib
from collections.abc import Iterable, Iterator

from opgauge.errors import OpgaugeError, PackageError, Unsupported, one_line
from opgauge.package import Method, TensorSpec
from opgauge.package.dtypes import Array
from opgauge.package.limits import spell
from opgauge.resources import memory_cap

# NumPy broadcasts up to 32 axes, and the reference adds some for calls, groups and windows.
RANK = 24
# What a method may compute: this many elements, and this many for each that it reads or returns.
ELEMENTS, ELEMENTS_PER_ELEMENT = 1 << 24, 64
# What its evaluation may allocate: this much, and 32 float64 temporaries for each element.
BYTES, BYTES_PER_ELEMENT = 1 << 30, 256


def _stored_size(spec: TensorSpec) -> int:
    return 0 if 0 in spec.shape else spec.least_size


class Guard:
    """Raises Unsupported for a method that declares more than the reference should attempt."""

    def __init__(self, method: Method) -> None:
        self._name, specs = method.name, method.graph.specs
        constants = [constant.spec for constant in method.constants.values()]
        if any(len(spec.shape) > RANK for spec in (*specs.values(), *constants)):
            raise Unsupported(f"tensors of more than {RANK} dimensions")
        self._constants = sum(map(_stored_size, constants))
        self.declared_elements = sum(spec.least_size for spec in specs.values())
        ends = {*method.graph.inputs, *method.results} & specs.keys()
        stored = self._constants + sum(_stored_size(specs[name]) for name in ends)
        if self.declared_elements > ELEMENTS + ELEMENTS_PER_ELEMENT * stored:
            raise Unsupported(
                f"a graph that computes {self.declared_elements:,} elements from {stored:,}"
            )

    @contextlib.contextmanager
    def __call__(self, inputs: Iterable[Array] = ()) -> Iterator[None]:
        """For work on `inputs`, whose first axis runs over calls. Raises only our own errors."""
        arrays = list(inputs)
        calls = max(map(len, arrays), default=1)
        given = self._constants + sum(array.size for array in arrays)
        computed = min(calls * self.declared_elements, ELEMENTS + ELEMENTS_PER_ELEMENT * given)
        allowance = BYTES + BYTES_PER_ELEMENT * (given + computed)
        try:
            with memory_cap(allowance):
                yield
        except OpgaugeError:
            raise
        except MemoryError as error:
            raise PackageError(
                f"the reference ran out of memory on method {self._name!r}, where it may take "
                f"{spell(allowance)}; --rule ratio does not evaluate the graph"
            ) from error
        except Exception as error:
            problem = f"the graph of {self._name!r} can't be evaluated"
            raise PackageError(f"{problem}: {one_line(error)}") from error
