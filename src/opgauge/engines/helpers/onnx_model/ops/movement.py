"""Ops that only fill, move or select data."""

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translation, Translator
from opgauge.errors import Unsupported
from opgauge.package import Node
from opgauge.package.dtypes import F16

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def _to_result_shape(kind: str, **attributes: int) -> Translation:
    def translate(t: Translator, node: Node) -> list[str]:
        shape = _ints(*t.shape(node.outputs[0].name))
        return [t.op(kind, node.args["self"], shape, **attributes)]

    return translate


def _integers(node: Node, *keys: str) -> list[int]:
    items: list[int] = next(node.args[key] for key in keys if key in node.args)
    if not all(isinstance(item, int) for item in items):
        raise Unsupported(f"{node.op} with computed sizes")
    return items


def _view(t: Translator, node: Node) -> list[str]:
    shape = np.array(_integers(node, "size", "shape"), np.int64)
    return [t.op("Reshape", node.args["self"], shape, allowzero=int(0 in shape))]


def _permute(t: Translator, node: Node) -> list[str]:
    order = _integers(node, "dims")
    return [t.op("Transpose", node.args["self"], perm=[axis % len(order) for axis in order])]


def _filled(t: Translator, node: Node) -> list[str]:
    """Such as the first state of an LSTM that is given none."""
    value = np.array(node.args.get("fill_value", 0)).astype(t.result_dtype(node))
    return [t.op("Expand", value, _ints(*t.shape(node.outputs[0].name)))]


def _cat(t: Translator, node: Node) -> list[str]:
    parts = [t.cast(part, t.result_dtype(node)) for part in node.args["tensors"]]
    return [t.op("Concat", *parts, axis=node.args["dim"])]


def _stack(t: Translator, node: Node) -> list[str]:
    parts = [t.op("Unsqueeze", part, _ints(node.args["dim"])) for part in node.args["tensors"]]
    return [t.op("Concat", *parts, axis=node.args["dim"])]


def _split(t: Translator, node: Node) -> list[str]:
    axis = node.args["dim"]
    sizes = [t.shape(name)[axis] for name in node.outputs[0].elements]
    return t.several(len(sizes), "Split", node.args["self"], _ints(*sizes), axis=axis)


def _slice(t: Translator, node: Node) -> list[str]:
    x, axis = node.args["self"], node.args["dim"]
    span = slice(*(node.args[key] for key in ("start", "end", "step")))
    start, end, step = span.indices(t.shape(x.name)[axis])
    return [t.op("Slice", x, *map(_ints, (start, end, axis, step)))]


def _gather(t: Translator, node: Node) -> list[str]:
    index = node.args["index"]
    indices = np.array(index, np.int64) if isinstance(index, int) else index
    return [t.op("Gather", node.args["self"], indices, axis=node.args["dim"])]


def _index_put(t: Translator, node: Node) -> list[str]:
    x, indices = node.args["self"], node.args["indices"]
    if any(index is None or t.dtype(index.name).kind != "i" for index in indices):
        raise Unsupported("ScatterND takes only integer indices of the leading axes")
    if node.args["accumulate"] and t.result_dtype(node) == F16:
        raise Unsupported("ONNX Runtime's ScatterND does not add in f16")
    shape = np.broadcast_shapes(*(t.shape(index.name) for index in indices))
    spread = [t.op("Expand", t.cast(index, np.dtype(np.int64)), _ints(*shape)) for index in indices]
    places = t.op("Concat", *(t.op("Unsqueeze", index, _ints(-1)) for index in spread), axis=-1)
    values = t.op("Expand", node.args["values"], _ints(*shape, *t.shape(x.name)[len(indices) :]))
    reduction = "add" if node.args["accumulate"] else "none"
    return [t.op("ScatterND", x, places, values, reduction=reduction)]


def _pad(mode: str | None) -> Translation:
    """With None, the node says which mode."""

    def translate(t: Translator, node: Node) -> list[str]:
        x, pads = node.args["self"], node.args.get("pad") or node.args["padding"]
        axes = _ints(*range(-1, -1 - len(pads) // 2, -1))
        value = np.array(node.args.get("value") or 0).astype(t.result_dtype(node))
        amounts = _ints(*pads[0::2], *pads[1::2])
        return [t.op("Pad", x, amounts, value, axes, mode=_PAD_MODES[mode or node.args["mode"]])]

    return translate


_RESHAPES = ("squeeze.default", "squeeze.dim", "squeeze.dims", "unsqueeze.default")
TRANSLATIONS: list[tuple[str, Translation]] = [
    *((f"aten.{op}", _to_result_shape("Reshape", allowzero=1)) for op in _RESHAPES),
    *((f"aten.reflection_pad{n}d.default", _pad("reflect")) for n in (1, 2, 3)),
    *((f"aten.replication_pad{n}d.default", _pad("replicate")) for n in (1, 2, 3)),
    *((f"aten.{op}.default", _view) for op in ("view", "reshape", "_unsafe_view")),
    *((f"aten.{op}.default", _filled) for op in ("full", "zeros")),
    ("aten._to_copy.default", lambda t, node: [t.cast(node.args["self"], t.result_dtype(node))]),
    ("aten.alias.default", lambda t, node: [t.op("Identity", node.args["self"])]),
    ("aten.cat.default", _cat),
    ("aten.clone.default", lambda t, node: [t.op("Identity", node.args["self"])]),
    ("aten.constant_pad_nd.default", _pad("constant")),
    ("aten.expand.default", _to_result_shape("Expand")),
    ("aten.index_put.default", _index_put),
    ("aten.index_select.default", _gather),
    ("aten.pad.default", _pad(None)),
    ("aten.permute.default", _permute),
    ("aten.select.int", _gather),
    ("aten.slice.Tensor", _slice),
    ("aten.split.Tensor", _split),
    ("aten.split_with_sizes.default", _split),
    ("aten.stack.default", _stack),
]
