"""The scales and zero points of activations under a static scheme, beyond the calibrated ones."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from opgauge.drafts.drafter import DraftScheme, GridChoice
from opgauge.drafts.schemes.static import TFLITE_GRIDS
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
_WITHOUT_ZERO_POINT = ("calibrated", "scale 1", "power of two", "narrow", "wide")
_STANDARD = "TFLite's"


def parameters(op: str, scheme: DraftScheme) -> list[Choice]:
    if not scheme.calibrated:
        return []
    is_int8 = scheme.code_bits == 8
    kinds = list(_GRIDS if is_int8 else _WITHOUT_ZERO_POINT)
    # Some engines have an integer kernel only for that one, so it is the usual one.
    has_standard = is_int8 and op in ("sigmoid", "tanh")
    outputs = [_STANDARD, *kinds] if has_standard else kinds
    return [
        Choice("input_grid", kinds, usual=6, of_data=True),
        Choice("output_grid", outputs, usual=6, of_data=True),
        *([Choice("quant_min", (-128, -127), usual=8)] if is_int8 else []),
    ]


def choices(op: str, s: SimpleNamespace, rng: np.random.Generator) -> list[GridChoice]:
    """For each input and then for the output. Of the int8 ops, those with a `b` have two inputs."""

    def change(kind: str, u: float, calibrated: Grid) -> Grid:
        if kind == _STANDARD:
            return TFLITE_GRIDS[op, 8]
        scale, zero_point = _GRIDS[kind](calibrated, u)
        lowest = getattr(s, "quant_min", calibrated.limits[0])
        return Grid(scale, max(zero_point, lowest), (lowest, calibrated.limits[1]))

    kinds = [s.input_grid] * (1 + hasattr(s, "b_values")) + [s.output_grid]
    return [partial(change, kind, rng.random()) for kind in kinds]
