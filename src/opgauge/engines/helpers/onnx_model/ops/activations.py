"""Activations, and the other functions of one value."""

import math
from collections.abc import Callable

import numpy as np

from opgauge.engines.helpers.onnx_model.operands import direct, operand, operands
from opgauge.engines.helpers.onnx_model.translator import Translation, Translator
from opgauge.errors import Unsupported
from opgauge.package import Node
from opgauge.package.dtypes import F32, is_float


def _composed(compose: Callable[[Translator, str], str]) -> Translation:
    """ONNX has no such op. In float32, so that our composition adds no rounding of its own."""
    return lambda t, node: [
        t.cast(compose(t, t.cast(node.args["self"], F32)), t.result_dtype(node))
    ]


def _logarithm(base: float) -> Translation:
    factor = np.array(1 / math.log(base), F32)
    return _composed(lambda t, x: t.op("Mul", t.op("Log", x), factor))


def _log1p(t: Translator, x: str) -> str:
    """log(1 + x), corrected to first order for what the addition rounded away."""
    one = np.array(1, F32)
    total = t.op("Add", x, one)
    lost = t.op("Div", t.op("Sub", x, t.op("Sub", total, one)), total)
    lost = t.op("Where", t.op("IsNaN", lost), np.array(0, F32), lost)
    return t.op("Add", t.op("Log", total), lost)


def _clamp(t: Translator, node: Node) -> list[str]:
    x, *ends = (node.args[key] for key in ("self", "min", "max"))
    if is_float(t.result_dtype(node)):  # left out, Clip's ends are the largest finite numbers
        ends = [
            far if end is None else end for end, far in zip(ends, (-np.inf, np.inf), strict=True)
        ]
    return [t.op("Clip", *("" if v is None else operand(t, node, v) for v in (x, *ends)))]


def _elu(t: Translator, node: Node) -> list[str]:
    if (node.args["scale"], node.args["input_scale"]) != (1, 1):
        raise Unsupported("a scaled ELU")
    return direct("Elu", alpha="alpha")(t, node)


def _glu(t: Translator, node: Node) -> list[str]:
    x = operand(t, node, node.args["self"], wide=True)
    values, gates = t.several(2, "Split", x, axis=node.args["dim"], num_outputs=2)
    return [t.cast(t.op("Mul", values, t.op("Sigmoid", gates)), t.result_dtype(node))]


def _log_sigmoid(t: Translator, node: Node) -> list[str]:
    return [t.op("Neg", t.op("Softplus", t.op("Neg", node.args["self"])))]


def _prelu(t: Translator, node: Node) -> list[str]:
    rank = len(t.method.graph.specs[node.outputs[0].name].shape)
    slopes = t.op("Reshape", node.args["weight"], np.array([-1] + [1] * (rank - 2)))
    return [t.op("PRelu", node.args["self"], slopes)]


def _threshold(t: Translator, node: Node) -> list[str]:
    x, limit, value = operands(t, node, "self", "threshold", "value")
    return [t.op("Where", t.op("LessOrEqual", x, limit), value, x)]


_OPS: dict[str, Translation] = {
    **{f"{op}.default": direct(op.title()) for op in ("relu", "tanh", "sigmoid", "log", "sqrt")},
    "gelu.default": direct("Gelu", approximate="approximate"),
    "silu.default": _composed(lambda t, x: t.op("Mul", x, t.op("Sigmoid", x))),
    "rsqrt.default": _composed(lambda t, x: t.op("Reciprocal", t.op("Sqrt", x))),
    "log2.default": _logarithm(2),
    "log10.default": _logarithm(10),
    "log1p.default": _composed(_log1p),
    "clamp.default": _clamp,
    **{f"{op.lower()}.default": direct(op) for op in ("Cos", "Erf", "Exp", "HardSwish", "Sin")},
    "elu.default": _elu,
    "glu.default": _glu,
    "hardsigmoid.default": lambda t, node: [t.op("HardSigmoid", node.args["self"], alpha=1 / 6)],
    "hardtanh.default": direct("Clip", "min_val", "max_val"),
    "leaky_relu.default": direct("LeakyRelu", alpha="negative_slope"),
    "log_sigmoid.default": _log_sigmoid,
    "prelu.default": _prelu,
    "threshold.default": _threshold,
}
TRANSLATIONS = [(f"aten.{op}", translation) for op, translation in _OPS.items()]
