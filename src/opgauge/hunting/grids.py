"""The scales and zero points of activations under static int8, beyond the calibrated ones."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from opgauge.drafts.drafter import GridChoice
from opgauge.hunting.parameters import Choice
from opgauge.numerics.value import Grid

# From the calibrated grid and a number from 0 to 1, the scale and the zero point.
_GRIDS: dict[str, Callable[[Grid, float], tuple[float, float]]] = {
    "calibrated": lambda grid, u: (grid.scale, grid.zero_point),
    "scale 1": lambda grid, u: (1.0, 0),
    "symmetric": lambda grid, u: (grid.scale * (128 + abs(grid.zero_point)) / 127, 0),
    "power of two": lambda grid, u: (2.0 ** np.ceil(np.log2(grid.scale)), grid.zero_point),
    "narrow": lambda grid, u: (grid.scale / (1.5 + 6 * u), grid.zero_point),
    "wide": lambda grid, u: (grid.scale * 2.0 ** (1 + 6 * u), grid.zero_point),
    "any zero point": lambda grid, u: (grid.scale, int(256 * u) - 128),
    "zero point -128": lambda grid, u: (grid.scale, -128),
    "zero point 127": lambda grid, u: (grid.scale, 127),
}
PARAMETERS = (
    Choice("input_grid", list(_GRIDS), usual=6, of_data=True),
    Choice("output_grid", list(_GRIDS), usual=6, of_data=True),
    Choice("quant_min", (-128, -127), usual=8),
)


def choices(s: SimpleNamespace, rng: np.random.Generator) -> list[GridChoice]:
    """For each input and then for the output. Of the int8 ops, those with a `b` have two inputs."""

    def change(kind: str, u: float, calibrated: Grid) -> Grid:
        scale, zero_point = _GRIDS[kind](calibrated, u)
        return Grid(scale, max(zero_point, s.quant_min), (s.quant_min, 127))

    kinds = [s.input_grid] * (1 + hasattr(s, "b_values")) + [s.output_grid]
    return [partial(change, kind, rng.random()) for kind in kinds]
