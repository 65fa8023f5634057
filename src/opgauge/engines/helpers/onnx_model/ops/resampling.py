"""Pooling and upsampling."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translation, Translator
from opgauge.engines.helpers.windows import for_each_axis
from opgauge.errors import Unsupported
from opgauge.package import Node
from opgauge.package.dtypes import F32


def window_of(t: Translator, node: Node, axes: int) -> dict[str, Any]:
    """The attributes that say where each window lies."""
    if "output_size" in node.args:
        before, after = (t.shape(v.name)[-axes:] for v in (node.args["self"], node.outputs[0]))
        if any(not size or whole % size for whole, size in zip(before, after, strict=True)):
            raise Unsupported("ONNX has no pooling with windows of different sizes")
        sizes = [whole // size for whole, size in zip(before, after, strict=True)]
        return {"kernel_shape": sizes, "strides": sizes}

    each_axis = partial(for_each_axis, axes=axes)

    return {
        "kernel_shape": each_axis(node.args["kernel_size"]),
        "strides": each_axis(node.args["stride"] or node.args["kernel_size"]),
        "pads": each_axis(node.args["padding"]) * 2,
        "dilations": each_axis(node.args.get("dilation", [1])),
        "ceil_mode": int(node.args["ceil_mode"]),
    }


def _pool_with_divisor(t: Translator, node: Node, axes: int) -> str:
    """AveragePool takes no divisor. Padded until every window is whole, its means are rescaled."""
    x, window = node.args["self"], window_of(t, node, axes)
    sizes, strides, before = window["kernel_shape"], window["strides"], window["pads"][:axes]
    shape, result = t.shape(x.name), t.shape(node.outputs[0].name)
    reach = (np.array(result[-axes:]) - 1) * strides + sizes  # to the end of the last window
    after = np.maximum(reach - before - shape[-axes:], 0)
    images = t.op("Reshape", t.cast(x, F32), np.array([-1, *shape[-axes - 1 :]]))
    padded = t.op("Pad", images, np.array([0, 0, *before, 0, 0, *after]))
    means = t.op("AveragePool", padded, kernel_shape=sizes, strides=strides)
    scaled = t.op("Mul", means, np.array(math.prod(sizes) / node.args["divisor_override"], F32))
    return t.cast(t.op("Reshape", scaled, np.array(result)), t.result_dtype(node))


def _pool(kind: str, axes: int) -> Translation:
    def translate(t: Translator, node: Node) -> list[str]:
        if node.args.get("divisor_override") is not None:
            return [_pool_with_divisor(t, node, axes)]
        x, attributes = node.args["self"], window_of(t, node, axes)
        if "count_include_pad" in node.args:
            attributes["count_include_pad"] = int(node.args["count_include_pad"])
        shape, batch = t.shape(x.name), np.array([0])
        lone = len(shape) == axes + 1
        wanted = len(node.outputs) > 1 and node.outputs[1].name in t.method.results
        results = t.several(
            1 + wanted, kind, t.op("Unsqueeze", x, batch) if lone else x, **attributes
        )
        if wanted:  # ONNX counts through the whole tensor, and torch through one channel
            results[1] = t.op("Mod", results[1], np.array(math.prod(shape[-axes:])))
        return [t.op("Squeeze", result, batch) if lone else result for result in results]

    return translate


def _resize(mode: str) -> Translation:
    def translate(t: Translator, node: Node) -> list[str]:
        corners, factors = node.args.get("align_corners"), node.args["scale_factors"]
        sizes = np.array(t.shape(node.outputs[0].name))
        # torch maps positions by the factor it is given, and not by the ratio of the sizes.
        target: list[Any] = (
            [np.array([1, 1, *factors], F32)] if factors and not corners else ["", sizes]
        )
        places = "asymmetric" if mode == "nearest" else "align_corners" if corners else "half_pixel"
        attributes = {"coordinate_transformation_mode": places, "nearest_mode": "floor"}
        return [t.op("Resize", node.args["input"], "", *target, mode=mode, **attributes)]

    return translate


_POOLS = {
    "AveragePool": ("avg_pool{}d", "adaptive_avg_pool{}d", "_adaptive_avg_pool{}d"),
    "MaxPool": ("max_pool{}d", "max_pool{}d_with_indices", "adaptive_max_pool{}d"),
}
TRANSLATIONS = [
    *(
        (f"aten.{name.format(axes)}.default", _pool(kind, axes))
        for kind, names in _POOLS.items()
        for name in names
        for axes in (1, 2, 3)
    ),
    ("aten.upsample_bilinear2d.vec", _resize("linear")),
    ("aten.upsample_nearest2d.vec", _resize("nearest")),
]
