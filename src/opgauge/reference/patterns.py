"""Nodes whose meaning depends on their neighbours, rewritten so that a formula needs only one."""

import math
from dataclasses import replace
from typing import Any

from opgauge.errors import Unsupported
from opgauge.numerics.formats import FORMATS
from opgauge.numerics.quantizer import Quantizer
from opgauge.numerics.sums import Merges
from opgauge.package import Node, Ref, dtypes
from opgauge.reference.formula import plain_name
from opgauge.reference.graph_view import GraphView
from opgauge.reference.stored import DEQUANTIZE_AFFINE, DEQUANTIZE_PER_TENSOR

_QUANTIZE_PER_TENSOR = "quantized_decomposed.quantize_per_tensor.default"
_QUANTIZE_AFFINE = "torchao.quantize_affine.default"
_CHOOSE_AFFINE = "torchao.choose_qparams_affine.default"
_CAST = "aten._to_copy.default"
_SUMS = ("aten.add", "aten.sub", "aten.rsub")
_SCALINGS, _FACTORS = ("aten.mul", "aten.div"), 2
_CLAMPS = ("aten.relu6", "aten.hardtanh", "aten.clamp")
# The argument, and the first of its axes, that give a product's number of terms.
_TERMS = {
    "aten.linear": ("weight", -1),
    "aten.convolution": ("weight", 1),
    "aten.addmm": ("mat1", -1),
    **dict.fromkeys(["aten.matmul", "aten.mm", "aten.bmm", "aten.mv"], ("self", -1)),
}
_UNKNOWN_TERMS = 4096  # along a dynamic axis
_SOFTMAXES = ("aten.softmax", "aten._softmax", "aten._safe_softmax")
_PRODUCTS = ("aten.matmul", "aten.bmm", "aten.mm", "aten.einsum")
_UNCHANGED = ("aten._to_copy", "aten.view", "aten.expand", "aten.clone", "aten.permute")
# The ops that only this file makes. In a package they mean nothing.
NAMESPACE = "static"


def rewritten(node: Node, view: GraphView) -> Node:
    if node.op.startswith(f"{NAMESPACE}."):
        raise Unsupported(f"the op {node.op}")
    if node.op == "aten.linear.default":
        return _with_dynamic_quantizer(node, view)
    if node.op in (_QUANTIZE_PER_TENSOR, DEQUANTIZE_PER_TENSOR) and _is_inner(node, view):
        return _static(node, view)
    if plain_name(node.op) in _SUMS:
        merges = Merges(_may_be_regrouped(node, view), _products(node, view))
        return replace(node, args={**node.args, "merges": merges})
    if plain_name(node.op) in _SOFTMAXES and _feeds_a_product(node, view):
        return replace(node, args={**node.args, "weighs_values": True})
    if node.op == _CAST and node.outputs:
        # A cast whose result is only cast again is there for the sake of its rounding.
        readers = view.readers(node.outputs[0].name)
        if readers and all(reader.op == _CAST for reader in readers):
            return replace(node, args={**node.args, "must_round": True})
    return node


def _only_reader(node: Node, view: GraphView) -> Node | None:
    """If nothing else needs a node's result, a kernel need never compute it."""
    name = node.outputs[0].name if len(node.outputs) == 1 else ""
    readers = view.readers(name)
    return readers[0] if len(readers) == 1 and name not in view.method.results else None


def _may_be_regrouped(node: Node, view: GraphView) -> bool:
    """As in a + (b + c) for (a + b) + c, q * s - zp * s for (q - zp) * s, clamp(x / 6 + 1 / 2)
    for clamp(x + 3) / 6, or x * s + (b - mean * s) for (x - mean) * s + b."""
    reader = _only_reader(node, view)
    if reader is not None and plain_name(reader.op) in _CLAMPS:
        is_merged = _is_float(_only_reader(reader, view), _SCALINGS, view)
    else:
        is_merged = _is_float(reader, (*_SUMS, *_SCALINGS), view)
    return is_merged or (_is_float(node, _SUMS, view) and _takes_in_a_sum(node, view, _FACTORS))


def _is_float(node: Node | None, ops: tuple[str, ...], view: GraphView) -> bool:
    if node is None or plain_name(node.op) not in ops or node.args.get("rounding_mode"):
        return False
    return view.spec(node.outputs[0].name).dtype in FORMATS


def _own_producers(node: Node, view: GraphView) -> dict[str, Node]:
    """By argument, the nodes whose results only it needs."""
    producers = {key: view.producer(argument) for key, argument in node.args.items()}
    return {key: p for key, p in producers.items() if p and _only_reader(p, view) is not None}


def _takes_in_a_sum(node: Node, view: GraphView, factors: int) -> bool:
    """Directly, or times up to so many factors."""
    producers = _own_producers(node, view).values()
    scalings = (other for other in producers if factors and _is_float(other, _SCALINGS, view))
    further = (_takes_in_a_sum(other, view, factors - 1) for other in scalings)
    return any(plain_name(other.op) in _SUMS for other in producers) or any(further)


def _products(node: Node, view: GraphView) -> tuple[int, int]:
    """For each operand of a sum that is a product, its number of terms. A kernel may start its
    accumulator from the other operand, as from a bias."""

    def terms(product: Node | None) -> int:
        key, first = _TERMS.get(plain_name(product.op) if product else "", ("", 0))
        if product is None or not isinstance(operand := product.args.get(key), Ref):
            return 0
        sizes = view.shape(operand.name)[first:]
        return math.prod([size if isinstance(size, int) else _UNKNOWN_TERMS for size in sizes])

    producers = _own_producers(node, view)
    return terms(producers.get("self") or producers.get("input")), terms(producers.get("other"))


def _feeds_a_product(node: Node, view: GraphView) -> bool:
    """Then it is attention, written out, and may be fused as flash attention is."""
    reader = _only_reader(node, view)
    while reader is not None and plain_name(reader.op) in _UNCHANGED:
        reader = _only_reader(reader, view)
    return reader is not None and plain_name(reader.op) in _PRODUCTS


def _is_inner(node: Node, view: GraphView) -> bool:
    """Whether a Q or DQ node belongs to an op in float32, and is not itself the op under test."""
    source, result = view.tensor(node, "input"), node.outputs[0].name
    edges = {*view.method.graph.inputs, *view.method.results}
    real, codes = (source, result) if node.op == _QUANTIZE_PER_TENSOR else (result, source)
    return (
        view.spec(real).dtype == dtypes.F32
        and (view.spec(codes).dtype.itemsize <= 2 or codes in view.method.constants)
        and not edges.issuperset([real, codes])
    )


def _static(node: Node, view: GraphView) -> Node:
    if not 0 < (scale := view.arg(node, "scale", float, int)) < float("inf"):
        raise Unsupported(f"{node.op} with the scale {scale}")
    args = {key: node.args.get(key) for key in ("input", "scale", "zero_point")}
    args["limits"] = view.limits(node)
    if node.op == DEQUANTIZE_PER_TENSOR:
        args["returned"] = node.outputs[0].name in view.method.results
        args["stored"] = view.tensor(node, "input") in view.method.constants
        op = "dequantize"
    else:
        op = "requantize" if view.producer(node.args["input"]) else "quantize"
    return replace(node, op=f"{NAMESPACE}.{op}", args=args)


def _with_dynamic_quantizer(node: Node, view: GraphView) -> Node:
    """torchao's choose, quantize and dequantize, taken into the linear that they feed.

    `numerics/dynamic.py` says why the three need one bound.
    """
    dequantize = view.producer(node.args.get("input"), DEQUANTIZE_AFFINE)
    if dequantize is None:
        return node
    quantize = view.producer(dequantize.args.get("input"), _QUANTIZE_AFFINE)
    choose = view.producer(dequantize.args.get("scale"), _CHOOSE_AFFINE)
    if quantize is None or choose is None or not _belong_together(choose, quantize, dequantize):
        raise Unsupported("activations quantized by other than torchao's three dynamic ops")
    source = view.tensor(choose, "input")
    spec = view.spec(source)
    block = view.arg(choose, "block_size", list)
    per_token = block == [1] * (len(spec.shape) - 1) + [*spec.shape[-1:]]
    if not per_token and block != list(spec.shape):
        raise Unsupported("dynamic quantization that is neither per token nor per tensor")
    used = {view.dtype(choose, "scale_dtype", spec.dtype), view.dtype(dequantize, "output_dtype")}
    if choose.args.get("mapping_type") != "ASYMMETRIC" or used != {spec.dtype} & FORMATS.keys():
        raise Unsupported("dynamic quantization that is symmetric or changes the dtype")
    floor: Any = view.arg(choose, "eps", float, type(None))
    quantizer = Quantizer(
        view.limits(choose),
        storage=view.dtype(quantize, "output_dtype"),
        floor=FORMATS[spec.dtype].smallest_normal if floor is None else floor,
    )
    quantizer = quantizer if per_token else replace(quantizer, block=0)
    return replace(node, args={**node.args, "input": Ref(source), "quantizer": quantizer})


def _belong_together(choose: Node, quantize: Node, dequantize: Node) -> bool:
    chosen = [Ref(output.name) for output in choose.outputs]
    return quantize.args.get("input") == choose.args.get("input") and all(
        [node.args.get("scale"), node.args.get("zero_point")] == chosen
        and all(
            node.args.get(k) == choose.args.get(k) for k in ("block_size", "quant_min", "quant_max")
        )
        for node in (quantize, dequantize)
    )
