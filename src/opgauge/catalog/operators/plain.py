"""Making the cases of an op that is a function of its inputs, and has no quantized form."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from opgauge.catalog.case_data import Rng, normal
from opgauge.catalog.types import Case, Example
from opgauge.package.dtypes import Array, DType, is_float

Inputs: TypeAlias = Callable[[Rng], Sequence[Array]]

# The sizes at which one method is called: the middle of its range, both ends, and the middle again.
TOKENS = (9, 1, 17, 9)


def drawn(*shapes: Sequence[int]) -> Inputs:
    return lambda rng: [normal(rng, *shape) for shape in shapes]


def plain_case(
    op: str, name: str, function: Callable[..., Any], *calls: Inputs, **fields: Any
) -> Case:
    """`function` takes torch, and then the inputs. Float inputs get the method's dtype."""

    def build(rng: Rng, dtype: DType) -> Example:
        import torch

        from opgauge.catalog.modules import FunctionModule

        samples = [
            [x.astype(dtype) if is_float(x.dtype) else x for x in call(rng)] for call in calls
        ]
        return Example(FunctionModule(lambda *inputs: function(torch, *inputs)), samples)

    return Case(name, build, layers=(op,), schemes=("float",), **fields)


def dynamic_case(
    op: str, function: Callable[..., Any], inputs: Callable[[int], Inputs], **fields: Any
) -> Case:
    """`inputs` gives those for a number of tokens."""
    return plain_case(op, "dynamic_tokens", function, *map(inputs, TOKENS), dynamic=True, **fields)
