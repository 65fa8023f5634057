"""Pointwise arithmetic and rounding."""

from opgauge.engines.helpers.onnx_model.operands import direct, operand, operands
from opgauge.engines.helpers.onnx_model.translator import Operand, Translation, Translator
from opgauge.package import Node
from opgauge.package.dtypes import is_float


def _truncate(t: Translator, x: Operand) -> str:
    return t.op("Mul", t.op("Sign", x), t.op("Floor", t.op("Abs", x)))


def _scaled_sum(kind: str) -> Translation:
    def translate(t: Translator, node: Node) -> list[str]:
        if node.args.get("alpha", 1) == 1:
            return direct(kind, "other")(t, node)
        x, y, alpha = operands(t, node, "self", "other", "alpha", wide=True)
        return [t.cast(t.op(kind, x, t.op("Mul", y, alpha)), t.result_dtype(node))]

    return translate


def _rounded_division(t: Translator, node: Node) -> list[str]:
    mode = node.args.get("rounding_mode", "floor")
    if mode is None:
        return direct("Div", "other")(t, node)
    if not is_float(t.result_dtype(node)):
        x, y = operands(t, node, "self", "other")
        return [t.op("Div", x if mode == "trunc" else t.op("Sub", x, t.op("Mod", x, y)), y)]
    if mode == "trunc":
        return [_truncate(t, direct("Div", "other")(t, node)[0])]
    quotient = t.op("Div", *operands(t, node, "self", "other", wide=True))
    return [t.cast(t.op("Floor", quotient), t.result_dtype(node))]


def _round_to_decimals(t: Translator, node: Node) -> list[str]:
    x, decimals = operand(t, node, node.args["self"], wide=True), node.args["decimals"]
    power = operand(t, node, 10.0 ** min(abs(decimals), 300), wide=True)
    there, back = ("Mul", "Div") if decimals >= 0 else ("Div", "Mul")
    return [t.cast(t.op(back, t.op("Round", t.op(there, x, power)), power), t.result_dtype(node))]


def _power(t: Translator, node: Node) -> list[str]:
    exponent = operand(t, node, node.args["exponent"], wide=True)
    return [t.op("Pow", operand(t, node, node.args["self"]), exponent)]


def _masked_fill(t: Translator, node: Node) -> list[str]:
    value = operand(t, node, node.args["value"])
    return [t.op("Where", node.args["mask"], value, node.args["self"])]


_OPS: dict[str, Translation] = {
    **{f"{op.lower()}.default": direct(op) for op in ("Abs", "Ceil", "Floor", "Neg", "Round")},
    "add.Tensor": _scaled_sum("Add"),
    "div.Tensor": direct("Div", "other"),
    "div.Tensor_mode": _rounded_division,
    "floor_divide.default": _rounded_division,
    "masked_fill.Scalar": _masked_fill,
    "mul.Tensor": direct("Mul", "other"),
    "pow.Tensor_Scalar": _power,
    "pow.Tensor_Tensor": _power,
    "round.decimals": _round_to_decimals,
    "sub.Tensor": _scaled_sum("Sub"),
    "trunc.default": lambda t, node: [_truncate(t, node.args["self"])],
}
TRANSLATIONS = [(f"aten.{op}", translation) for op, translation in _OPS.items()]
