"""The schemes whose activations are codes with a recorded scale: int8 and int16x8."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgauge.drafts.drafter import Drafter, DraftScheme, Weight, shape_of, spec
from opgauge.drafts.ops.plain import FUNCTIONS
from opgauge.drafts.schemes.pt2e import OPS, WEIGHT_RANGE, arguments, dequantize, frozen
from opgauge.drafts.schemes.symmetric import quantized
from opgauge.numerics.value import Grid
from opgauge.package import Ref
from opgauge.package.dtypes import F32, Array
from opgauge.reference.interpreter import Reference

_INT8, _INT16, _BIAS_RANGE = (-128, 127), (-(2**15), 2**15 - 1), (-(2**31), 2**31 - 128)
_FLOOR = 2.0**-60  # under the scales, as their quantizer has it
_LARGEST_BIAS = 2**30  # in codes, which leaves the sum room in 32 bits

_KEEP_THEIR_GRID = ("relu", "relu6", "max_pool2d", "avg_pool2d")
# By op and bits, the results whose grid TFLite fixes. An int8 sigmoid or tanh is calibrated
# unless its draft asks for that one.
TFLITE_GRIDS = {
    ("softmax", 8): Grid(1 / 256, -128, _INT8),
    ("sigmoid", 8): Grid(1 / 256, -128, _INT8),
    ("tanh", 8): Grid(1 / 128, 0, _INT8),
    **{(op, 16): Grid(2.0**-15, 0, _INT16) for op in ("softmax", "sigmoid", "tanh")},
}


@dataclass(frozen=True)
class Static(DraftScheme):
    def activation(self, d: Drafter, x: Ref) -> Ref:
        return _through(d, x, _input_grid(d, x))

    def layer(self, d: Drafter, x: Ref, weight: Weight, bias: Array | None) -> dict[str, Any]:
        grid, floor = _input_grid(d, x), np.array(_FLOOR)
        if bias is not None:
            floor = np.maximum(
                floor, np.abs(bias)[:, None] / np.float64(grid.scale * _LARGEST_BIAS)
            )
        terms = math.prod(shape_of(weight)[1:])
        codes, scales = quantized(weight, terms, WEIGHT_RANGE, F32, floor)
        w, b = _by_channel(d, codes, scales[:, 0], WEIGHT_RANGE), None
        if bias is not None:
            steps = np.float32(grid.scale) * scales[:, 0]
            codes = np.rint(bias / steps.astype(np.float64)).clip(*_BIAS_RANGE)
            b = _by_channel(d, codes.astype(np.int32), steps, _BIAS_RANGE)
        return {"input": _through(d, x, grid), "weight": w, "bias": b}

    def result(self, d: Drafter, y: Ref) -> Ref:
        if d.op in _KEEP_THEIR_GRID:
            return _through(d, y, _input_grid(d, Ref("input_0")))
        fixed = TFLITE_GRIDS.get((d.op, self.code_bits))
        if fixed and (d.op == "softmax" or self.code_bits == 16):
            return _through(d, y, fixed)
        reference = Reference(d.so_far([y]))
        (values,) = reference.run(reference.bind([[*d.inputs.values()]]), rough=True).results
        return _through(d, y, _grid(d, len(d.inputs), values.cast()[0]))


def _by_channel(d: Drafter, codes: Array, scales: Array, limits: tuple[int, int]) -> Ref:
    parameters = {
        "scales": frozen(d, "_scale_", scales),
        "zero_points": frozen(d, "_zero_point_", np.zeros(len(scales), np.int64)),
    }
    return d.call(
        OPS.format("dequantize_per_channel"),
        codes.shape,
        input=frozen(d, "_frozen_param", codes),
        **parameters,
        axis=0,
        quant_min=limits[0],
        quant_max=limits[1],
        dtype=codes.dtype,
        out_dtype=None,
    )


def _through(d: Drafter, x: Ref, grid: Grid) -> Ref:
    """To codes and back."""
    op, shape = OPS.format("quantize_per_tensor"), d.shape(x)
    stated = arguments(grid)
    (codes,) = d.node(op, [spec(stated["dtype"], shape)], input=x, **stated)
    return dequantize(d, shape, codes, grid)


def _input_grid(d: Drafter, x: Ref) -> Grid:
    return _grid(d, list(d.inputs).index(x.name), d.inputs[x.name])


def _grid(d: Drafter, number: int, values: Array) -> Grid:
    """Calibrating maps the range of the finite values, with zero, onto all the codes.

    For int16, it maps the largest magnitude onto the highest code.
    """
    finite = values[np.isfinite(values)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    limits = _INT8 if d.scheme.code_bits == 8 else _INT16
    step = (high - low) / 255 if limits == _INT8 else max(-low, high) / limits[1]
    scale = max(step, _FLOOR) if high > low else 1.0
    grid = Grid(scale, -128 - round(low / scale) if limits == _INT8 else 0, limits)
    choice = d.grids[number] if number < len(d.grids) else None
    grid = choice(grid) if callable(choice) else choice or grid
    return grid._replace(limits=limits) if grid.is_accumulator else grid


_IN_BOTH = (
    *("linear", "conv1d", "conv2d", "add", "mul", "sigmoid", "tanh", "softmax", "mean"),
    *_KEEP_THEIR_GRID,
)
_INT8_OPS = (*_IN_BOTH, "div", *(name for name in FUNCTIONS if name != "exp"))

SCHEMES = [
    Static("int8", _INT8_OPS, ("f32",), least_width=1, calibrated=True),
    Static("int16x8", _IN_BOTH, ("f32",), least_width=1, calibrated=True, code_bits=16),
]
