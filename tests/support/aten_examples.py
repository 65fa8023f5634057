"""Small torch functions that between them use every deterministic, forward core ATen op.

Each returns a tensor or a tuple of them, at least one of which is a float that bfloat16 can't
hold. None changes its inputs. Indices that are returned have no ties in any of the dtypes.
"""

from tests.support import (
    aten_elementwise,
    aten_layers,
    aten_movement,
    aten_reductions,
    aten_spatial,
)
from tests.support.aten_inputs import Example

__all__ = ["EXAMPLES", "Example"]

EXAMPLES = [
    *aten_elementwise.EXAMPLES,
    *aten_reductions.EXAMPLES,
    *aten_movement.EXAMPLES,
    *aten_spatial.EXAMPLES,
    *aten_layers.EXAMPLES,
]
