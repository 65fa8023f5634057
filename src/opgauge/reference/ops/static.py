"""The Q and DQ nodes around the ops of a quantized graph. patterns.py tells them apart."""

from dataclasses import replace

import numpy as np

from opgauge.numerics import static
from opgauge.numerics.quantizer import Quantizer
from opgauge.numerics.value import Grid, Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.ops.quantize import quantize_per_tensor
from opgauge.reference.sites import Kind

Limits = tuple[int, int]


@formula("static.quantize", elementwise=True)
def quantize(m: Maths, x: Value, scale: float, zero_point: int, limits: Limits) -> Value:
    return quantize_per_tensor(m, x, scale, zero_point, *limits, free_ties=True)


@formula("static.requantize", elementwise=True)
def requantize(m: Maths, x: Value, scale: float, zero_point: int, limits: Limits) -> Value:
    grid, quantizer = Grid(scale, zero_point, limits), Quantizer(limits, storage=m.dtype)
    # After a view or a clamp the codes are already there, and an engine need not requantize.
    if x.is_codes and x.grid == grid:
        idle = m.setting("idle requantizer", quantizer)
        return static.requantize(x, grid, idle, static.in_one_step)
    x = m.setting("values to requantize", x, scale=scale)
    scale_down = m.setting("scale down", static.in_one_step, x=x, result=grid)
    codes = static.requantize(x, grid, m.setting("requantizer", quantizer), scale_down)
    return m.setting("requantized codes", codes)


@formula("static.dequantize", elementwise=True)
def dequantize(
    m: Maths, x: Value, scale: float, zero_point: int, limits: Limits, returned: bool, stored: bool
) -> Value:
    if stored:
        scale = m.site("bias scales", np.array([scale]), Kind.SCALES).item()
    return static.decode(x, Grid(scale, zero_point, limits), returned)


@formula("quantized_decomposed.dequantize_per_channel")
def dequantize_per_channel(
    m: Maths,
    x: Value,
    scales: Value,
    zero_points: Value | None,
    axis: int,
    quant_min: int,
    quant_max: int,
    out_dtype: object = None,
) -> Value:
    shape = (-1, *[1] * (-1 - x.axis(axis)))
    steps = x if zero_points is None else x - zero_points.reshape(shape)
    y = replace(scales.reshape(shape), dtype=m.dtype, pending=True) * steps
    return replace(y, grid=Grid(scales.center.reshape(shape)))


@formula("torchao.dequantize_affine")
def dequantize_affine(
    m: Maths,
    x: Value,
    block_size: list[int],
    scale: Value,
    zero_point: Value | None,
    input_dtype: object,
    quant_min: int | None = None,
    quant_max: int | None = None,
    output_dtype: object = None,
) -> Value:
    pairs = [(size // block, block) for size, block in zip(x.shape, block_size, strict=True)]
    blocks = x.reshape([size for pair in pairs for size in pair])
    each = [size for count, _ in pairs for size in (count, 1)]
    steps = blocks if zero_point is None else blocks - zero_point.reshape(each)
    return (scale.reshape(each) * steps).reshape(x.shape)
