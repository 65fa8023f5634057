"""Norms. They differ in their axes, and in whether they subtract the mean."""

import math
from collections.abc import Sequence

import numpy as np

from opgauge.numerics.sums import rounded_again
from opgauge.numerics.value import Value
from opgauge.package.dtypes import F64
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.rows import Rows
from opgauge.reference.sites import Kind

Three = tuple[Value, Value, Value]  # the result, the mean and 1 / sqrt(variance + eps)


def _factor(m: Maths, variance: Value, eps: float, count: int = 1) -> Value:
    eps = m.setting("epsilon", eps, count=count)
    radicand = m.site("variance + eps", variance + eps, Kind.STATISTIC)
    factor = m.apply("rsqrt", radicand)
    return m.site("1 / sqrt(variance)", factor, Kind.STATISTIC, variance=variance, eps=eps)


def _normalized(m: Maths, x: Value, axes: Sequence[int], eps: float, centered: bool) -> Three:
    rows = Rows(x, axes)
    mean, deviations, variance = m.moments(rows.value, m.setting("centered", centered))
    factor = _factor(m, variance, eps, rows.value.shape[-1])
    return rows.restored(deviations * factor), rows.reduced(mean, True), rows.reduced(factor, True)


def _affine(m: Maths, y: Value, weight: Value | None, bias: Value | None) -> Value:
    if weight is not None:
        y = m.may_round("normalized values", y) * m.setting("norm weight", weight)
    if bias is not None:
        y = m.may_round("weighted values", y) + rounded_again(m.setting("norm bias", bias))
    return y


def _over_last_axes(
    m: Maths, x: Value, count: int, parameters: list[Value | None], eps: float, centered: bool
) -> Three:
    axes = m.setting("axes", tuple(range(-count, 0)), rank=x.ndim)
    y, mean, factor = _normalized(m, m.crop(x, but=axes), axes, eps, centered)
    weight, bias = (p and m.crop(p) for p in parameters)
    return _affine(m, m.crop(y), weight, bias), mean, factor


@formula("aten.layer_norm", "aten.native_layer_norm")
def layer_norm(
    m: Maths,
    x: Value,
    normalized_shape: list[int],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Three:
    return _over_last_axes(m, x, len(normalized_shape), [weight, bias], eps, centered=True)


@formula("aten.rms_norm", "aten._fused_rms_norm")
def rms_norm(
    m: Maths,
    x: Value,
    normalized_shape: list[int],
    weight: Value | None = None,
    eps: float | None = None,
) -> tuple[Value, Value]:
    if eps is None:  # PyTorch takes that of the type that it computes in, not of the dtype
        eps = float(np.finfo(np.float64 if x.dtype == F64 else np.float32).eps)
    y, _, factor = _over_last_axes(m, x, len(normalized_shape), [weight, None], eps, centered=False)
    return y, factor


def _by_channel(x: Value, parameter: Value | None) -> Value | None:
    return parameter and parameter.reshape((-1, *[1] * (x.ndim - 2)))


@formula("aten.group_norm", channel_axis=1)
def group_norm(
    m: Maths,
    x: Value,
    num_groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Three:
    grouped = x.reshape((x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups))
    y, mean, factor = _normalized(m, grouped, [-1], eps, centered=True)
    y = _affine(m, y.reshape(x.shape), _by_channel(x, weight), _by_channel(x, bias))
    return y, mean[..., 0], factor[..., 0]


@formula("aten.native_group_norm", channel_axis=1)
def native_group_norm(
    m: Maths,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> Three:
    return group_norm(m, x, group, weight, bias, eps)


@formula(
    "aten.batch_norm",
    "aten.native_batch_norm",
    "aten._native_batch_norm_legit",
    "aten._native_batch_norm_legit_no_training",
    channel_axis=1,
)
def batch_norm(
    m: Maths,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    eps: float,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    training: bool = False,
) -> Value:
    mean, variance = _by_channel(x, running_mean), _by_channel(x, running_var)
    if training or mean is None or variance is None:
        rows = Rows(x, [-x.ndim, *range(2 - x.ndim, 0)])
        moments = m.moments(rows.value)
        # PyTorch saves both statistics in the dtype, and goes on from those.
        mean = m.may_round("saved statistics", rows.reduced(moments.mean, True))
        variance = m.loosely_rounded_steps(moments.variance, 2)
        factor = rows.reduced(_factor(m, variance, eps), True)
        factor = m.may_round("saved statistics", factor)
    else:
        factor = _factor(m, variance, eps)
    return _affine(m, m.deviations(x, mean) * factor, _by_channel(x, weight), _by_channel(x, bias))


@formula("aten.instance_norm", channel_axis=1)
def instance_norm(
    m: Maths,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    use_input_stats: bool,
    eps: float,
) -> Value:
    if not use_input_stats:
        return batch_norm(m, x, weight, bias, eps, running_mean, running_var)
    batch, channels = x.shape[:2]
    weight, bias = (p and p.map(lambda a: np.tile(a, batch)) for p in (weight, bias))
    one_batch = x.reshape((1, batch * channels, *x.shape[2:]))
    return batch_norm(m, one_batch, weight, bias, eps, training=True).reshape(x.shape)
