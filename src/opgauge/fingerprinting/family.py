"""What the fingerprint must know of an op: its probes, and what a kernel may do otherwise."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from opgauge.drafts import Draft, draft, schemes
from opgauge.fingerprinting.data import ProbeData
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Aspect, Option, Way
from opgauge.package.dtypes import Array

_numbers = itertools.count()  # the methods of a package need names of their own


class Subject(NamedTuple):
    op: str
    scheme: str
    dtype: str

    def __str__(self) -> str:
        return f"{self.dtype} {self.scheme} {self.op}"

    @property
    def is_static(self) -> bool:
        """Whether activations are codes with recorded scales."""
        return schemes()[self.scheme].calibrated

    def quantizes(self, way: Way) -> bool:
        """Whether activations get their scales at run time."""
        is_dynamic = self.scheme.startswith("8da") or self.scheme == "onnx_dynamic"
        return is_dynamic or bool(way.under("activation_quantizer"))

    def draft(self, calls: Sequence[Sequence[Array]], *constants: Any, **attributes: Any) -> Draft:
        """`calls` has the leading operands of each call, which are the method's inputs."""
        first = draft(*self, *calls[0], *constants, name=f"probe{next(_numbers)}", **attributes)
        dtypes = [array.dtype for array in first.inputs]
        further = ([x.astype(t) for x, t in zip(call, dtypes, strict=True)] for call in calls[1:])
        return first._replace(further_inputs=tuple(further))


class Tiers(NamedTuple):
    """The aspects that predict values, in the order in which they are tried."""

    common: Sequence[Aspect]
    flushing: Sequence[Aspect] = ()
    slow: Sequence[Aspect] = ()
    rare: Sequence[Aspect] = ()


class Family(ABC):
    ops: ClassVar[tuple[str, ...]]
    # The sizes that an engine may pick its kernel by, as a rule's conditions name them.
    axes: ClassVar[tuple[str, ...]] = ()
    has_sums: ClassVar[bool] = False  # whether it has `sums_of`, and data in every style
    # Whether it may have the accumulator of a family with sums. No probe of its own shows one.
    has_products: ClassVar[bool] = False

    def survey(self, subject: Subject) -> list[Sizes]:
        """The shapes that are always probed, the most ordinary first."""
        return [{}]

    def resized(self, subject: Subject, sizes: Sizes, axis: str, size: int) -> Sizes:
        """The nearest shape that can be built."""
        return {**sizes, axis: size}

    @abstractmethod
    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft: ...

    @abstractmethod
    def tiers(self, subject: Subject) -> Tiers: ...

    def has_denormals(self, subject: Subject) -> bool:
        """Whether it is worth a probe with the tiniest numbers."""
        return not subject.is_static and bool(self.tiers(subject).flushing)

    def rooms(self, subject: Subject, sizes: Sizes) -> list[Option]:
        """What leaves room instead, where nothing predicts the values. The least room first."""
        return []

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        """Those whose accuracy may account for an error. Each group gets one figure."""
        return []

    def sums_of(self, subject: Subject, sizes: Sizes, rows: Array) -> Draft:
        """A method like that of `sizes` whose outputs are the sums of `rows`."""
        raise NotImplementedError

    def read_sums(self, outputs: Array, count: int) -> Array:
        """Those `count` sums, from the outputs of all the calls of that method."""
        return outputs.ravel()[:count]


def split(size: int, parts: int) -> list[int]:
    """So many factors of `size`, with the largest last."""
    if parts <= 1:
        return [size] * parts
    first = next((n for n in (2, 3, 5) if size % n == 0 and size > n), 1)
    return [first, *split(size // first, parts - 1)]
