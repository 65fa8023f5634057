"""Reductions, scans, softmax and norms."""

import math
from typing import Any

import numpy as np

from opgauge.models import aten, indexing, windows
from opgauge.models.onnx.operator import BOTH_DOMAINS, CONTRIB, Op, first, translates
from opgauge.models.onnx.ops.quantized import real
from opgauge.models.tensor import BOOL, Tensor, call, call_for_several, constant
from opgauge.package.dtypes import F32, is_float

_PLAIN = {"Sum": "sum", "Mean": "mean", "Prod": "prod", "Max": "amax", "Min": "amin"}


@translates(
    *(f"Reduce{kind}" for kind in (*_PLAIN, "L1", "L2", "SumSquare", "LogSum", "LogSumExp"))
)
def reduction(op: Op, x: Tensor, given: Tensor | None = None) -> Tensor:
    kind, keep = op.kind.removeprefix("Reduce"), bool(op["keepdims"])
    axes = op.ints("axes", given) or ([] if op["noop_with_empty_axes"] else list(range(x.ndim)))
    if x.dtype == BOOL:
        return aten.reduce("any" if kind == "Max" else "all", x, axes, keep)
    if kind == "Mean" and not is_float(x.dtype):
        count = x.like(math.prod(x.shape[axis] for axis in axes))
        return aten.whole_quotient(aten.reduce("sum", x, axes, keep), count, "trunc")
    if kind in _PLAIN:
        return aten.reduce(_PLAIN[kind], x, axes, keep)
    if kind == "LogSumExp":
        return call("aten.logsumexp.default", self=x, dim=axes, keepdim=keep) if axes else x
    terms = x if kind == "LogSum" else aten.unary("abs", x) if kind == "L1" else x * x
    y = aten.reduce("sum", terms, axes, keep)
    return aten.unary("sqrt" if kind == "L2" else "log", y) if kind in ("L2", "LogSum") else y


@translates("ArgMax", "ArgMin")
def place(op: Op, x: Tensor) -> Tensor:
    end, axis, keep = op.kind[3:].lower(), op["axis"], bool(op["keepdims"])
    if op["select_last_index"]:
        last: int = x.shape[axis] - 1
        return last - aten.place_of(end, aten.flip(x, axis), axis, keep)
    return aten.place_of(end, x, axis, keep)


@translates("TopK")
def top(op: Op, x: Tensor, k: Tensor | None = None) -> list[Tensor]:
    if not op.get("sorted", 1):
        op.translation.only_roughly = "the order of an unsorted TopK is the engine's choice"
    return aten.top(x, k.item() if k else op["k"], op["axis"], bool(op.get("largest", 1)))


@translates("CumSum", "CumProd")
def scan(op: Op, x: Tensor, axis: Tensor) -> Tensor:
    return aten.scan(op.kind.lower(), x, axis.item(), op["exclusive"], op["reverse"])


@translates("Softmax", "LogSoftmax", "Hardmax")
def softmax(op: Op, x: Tensor) -> Tensor:
    rows, axis = x, op["axis"]
    if op.version < 13 and axis % x.ndim != x.ndim - 1:  # it took all the axes from there on
        rows, axis = aten.flattened(x, axis), 1
    if op.kind == "Hardmax":
        places = aten.place_of("max", rows, axis, False)
        y = indexing.one_hot(places, rows.shape[axis], x.like(1), x.like(0), axis)
    else:
        y = aten.softmax(rows, axis, op.kind == "LogSoftmax")
    return aten.reshape(y, x.shape)


@translates("LayerNormalization")
def layer_norm(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> list[Tensor]:
    y, *statistics = aten.layer_norm(x, op.get("axis", -1), weight, bias, op.get("epsilon", 1e-5))
    return [y, *(aten.cast(own, F32) for own in statistics)]


@translates("RMSNormalization", "SimplifiedLayerNormalization", domains=BOTH_DOMAINS)
def rms_norm(op: Op, x: Tensor, weight: Tensor) -> Tensor:
    return aten.rms_norm(x, op.get("axis", -1), weight, op.get("epsilon", 1e-5))


@translates("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domains=[CONTRIB])
def skip_norm(op: Op, x: Tensor, skip: Tensor, weight: Tensor, *more: Any) -> list[Any]:
    simplified, eps = "Simplified" in op.kind, op.get("epsilon", 1e-12)
    shift, bias = first(2, [None, *more] if simplified else more)
    total = x + skip if bias is None else x + skip + bias
    if simplified:
        return [aten.rms_norm(total, -1, weight, eps), None, None, total]
    # ONNX Runtime does not fill in the statistics.
    return [aten.layer_norm(total, -1, weight, shift, eps)[0], None, None, total]


@translates("EmbedLayerNormalization", domains=[CONTRIB])
def embedded(op: Op, ids: Tensor, segments: Any, words: Tensor, *more: Any) -> list[Any]:
    by_place, by_segment, weight, bias, mask, places = first(6, more)
    places = places or constant(np.arange(ids.shape[1]))
    total = aten.take(words, 0, ids) + aten.take(by_place, 0, places)
    total = total if segments is None else total + aten.take(by_segment, 0, segments)
    lengths = mask and aten.reduce("sum", mask, [1], False)
    return [aten.layer_norm(total, -1, weight, bias, op.get("epsilon", 1e-12))[0], lengths, total]


@translates("QEmbedLayerNormalization", domains=[CONTRIB])
def quantized_embedded(op: Op, ids: Tensor, segments: Any, *more: Any) -> list[Any]:
    parts = zip(more[:5], more[6:11], more[11:16], strict=True)
    words, *others = (own[0] and real(*own) for own in parts)
    return embedded(op, ids, segments, words, *others, more[5])


@translates("BatchNormalization")
def batch_norm(
    op: Op, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, var: Tensor
) -> Tensor:
    op.refuse(training=op["training_mode"] or any(op.outputs[1:]))
    args = {"weight": weight, "bias": bias, "running_mean": mean, "running_var": var}
    name = "aten._native_batch_norm_legit_no_training.default"
    y, *_ = call_for_several(name, [x.dtype], input=x, **args, momentum=0.1, eps=op["epsilon"])
    return y


def _group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    if weight.size != x.shape[1]:  # in opset 18, one for each group
        own = constant(np.arange(x.shape[1]) // (x.shape[1] // groups))
        weight, bias = aten.take(weight, 0, own), aten.take(bias, 0, own)
    args = {"num_groups": groups, "weight": weight, "bias": bias, "eps": eps}
    return call("aten.group_norm.default", input=x, **args, cudnn_enabled=False)


@translates("InstanceNormalization", "GroupNormalization")
def group_norm(op: Op, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _group_norm(x, op.get("num_groups", x.shape[1]), weight, bias, op["epsilon"])


@translates("GroupNorm", domains=[CONTRIB])
def group_norm_with_silu(op: Op, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    channels = -1 if op.get("channels_last", 1) else 1
    x = aten.moveaxis(x, channels, 1)
    y = _group_norm(x, op["groups"], weight, bias, op.get("epsilon", 1e-5))
    return aten.moveaxis(aten.unary("silu", y) if op["activation"] else y, 1, channels)


@translates("LpNormalization")
def lp_norm(op: Op, x: Tensor) -> Tensor:
    how = {"ord": op["p"], "dim": [op["axis"]], "keepdim": True, "dtype": None}
    norm = call("aten.linalg_vector_norm.default", self=x, **how)
    return x / aten.where(aten.compare("eq", norm, 0), x.like(1), norm)


@translates("LRN")
def local_response_norm(op: Op, x: Tensor) -> Tensor:
    size, wide = op["size"], aten.cast(x, F32) if x.array.itemsize < 4 else x
    sums = windows.neighbours_summed(wide * wide, 1, (size - 1) // 2, size // 2)
    return aten.cast(
        wide / aten.power(sums * (op["alpha"] / size) + op["bias"], op["beta"]), x.dtype
    )
