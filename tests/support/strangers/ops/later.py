"""The ops that ExecuTorch's later generator added, in plain float32, with no steps for faults."""

from functools import partial

import numpy as np

F32 = np.float32


def _compared(function, k, a, b):
    return function(a, b)


def _softplus(k, x, beta, threshold):
    scaled = x * F32(beta)
    return np.where(scaled > threshold, x, np.log1p(np.exp(scaled)) / F32(beta))


def _padded(mode, k, x, sides, value=None):
    pairs = [(0, 0)] * (x.ndim - len(sides) // 2) + [*zip(sides[::2], sides[1::2], strict=True)][
        ::-1
    ]
    options = {"constant_values": value} if mode == "constant" else {}
    y = np.pad(x, np.maximum(pairs, 0), mode, **options)
    return y[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in pairs)]


def _subscript(indices):
    return tuple(slice(None) if index is None else index for index in indices)


def _index_put(k, x, indices, values, accumulate):
    y = x.copy()
    if accumulate:
        np.add.at(y, _subscript(indices), values)
    else:
        y[_subscript(indices)] = values
    return y


def _topk(k, x, count, dim, largest, *_):
    """NaN counts as the largest."""
    order = np.argsort(x, dim, kind="stable")
    order = (np.flip(order, dim) if largest else order).take(range(count), dim)
    return np.take_along_axis(x, order, dim), order


def _gated_delta_rule(k, q, key, v, g, beta, state, l2norm, snapshots):
    if l2norm:
        q, key = (x / np.sqrt((x * x).sum(-1, keepdims=True) + F32(1e-6)) for x in (q, key))
    states = list(state.swapaxes(0, 1)) if snapshots > 1 else [state]
    y = np.empty_like(v)
    for t in range(q.shape[1]):
        memory = states[0] * np.exp(g[:, t, :, None, None])
        error = v[:, t, ..., None] - memory @ key[:, t, ..., None]
        states.insert(0, memory + error * (beta[:, t, :, None] * key[:, t])[..., None, :])
        y[:, t] = (states[0] @ q[:, t, ..., None])[..., 0] / np.sqrt(F32(q.shape[-1]))
    return y, np.stack(states[:snapshots], 1) if snapshots > 1 else states[0]


_COMPARISONS = {"ne": np.not_equal, "le": np.less_equal, "lt": np.less, "ge": np.greater_equal}
OPS = {
    **{
        f"aten.{name}.{overload}": partial(_compared, function)
        for name, function in _COMPARISONS.items()
        for overload in ("Tensor", "Scalar")
    },
    "aten._to_copy.default": lambda k, x, *_: x.astype(F32),
    "aten.constant_pad_nd.default": partial(_padded, "constant"),
    "aten.elu.default": lambda k, x, alpha, *_: np.where(x > 0, x, F32(alpha) * np.expm1(x)),
    "aten.index.Tensor": lambda k, x, indices: x[_subscript(indices)],
    "aten.index_put.default": _index_put,
    "aten.matmul.default": lambda k, a, b: a @ b,
    "aten.reflection_pad2d.default": partial(_padded, "reflect"),
    "aten.repeat_interleave.self_int": lambda k, x, repeats, dim, _: x.repeat(repeats, dim),
    "aten.replication_pad2d.default": partial(_padded, "edge"),
    "aten.softplus.default": _softplus,
    "aten.split_with_sizes_copy.default": lambda k, x, sizes, dim: tuple(
        np.split(x, np.cumsum(sizes)[:-1], dim)
    ),
    "aten.topk.default": _topk,
    "aten.view_copy.default": lambda k, x, shape: x.reshape(shape),
    "native.gated_delta_rule.default": _gated_delta_rule,
}
