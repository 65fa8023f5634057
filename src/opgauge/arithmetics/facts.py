"""What a rule's conditions can ask about a node: its op, scheme, dtype and sizes."""

import contextlib
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from opgauge.package import EncodedWeight, Method, PackedWeight, Ref
from opgauge.reference.formula import formulas
from opgauge.reference.planning import ComputedWeight, Number, Step
from opgauge.reference.stored import DEQUANTIZE_AFFINE, DEQUANTIZE_PER_TENSOR
from opgauge.reference.weights import Weight

SIZES = ("M", "N", "K", "rank", "axis", "kernel", "stride", "groups", "channels", "filters")

_MATMULS = ("mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addbmm", "addmv", "einsum")
# A second name that a rule may give an op.
_ALSO = {
    "scaled_dot_product_attention": "sdpa",
    "gated_delta_rule": "gdn",
    "split_with_sizes": "split",
    **dict.fromkeys(["constant_pad_nd", "reflection_pad2d", "replication_pad2d"], "pad"),
    "safe_softmax": "softmax",
    "fused_rms_norm": "rms_norm",
    "batch_norm_legit": "batch_norm",
    "batch_norm_legit_no_training": "batch_norm",
    "max_pool2d_with_indices": "max_pool2d",
    **dict.fromkeys(_MATMULS, "matmul"),
}
_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_CLAMPS = frozenset(["relu", "relu6", "clamp", "hardtanh"])  # which integer kernels fuse
_ENDS, _ZERO_TO_SIX = ("min_val", "max_val"), [Number(0), Number(6)]
STATIC = ("int8", "int16x8")  # the schemes whose activations are codes


class Facts(NamedTuple):
    ops: frozenset[str]  # an op may have several names: conv2d is a convolution too
    scheme: str
    dtype: str
    sizes: Mapping[str, int] = {}
    has_bias: bool = False


def _names(op: str) -> set[str]:
    name = op.partition(".")[2].removeprefix("_").removeprefix("native_")
    return {name, _ALSO.get(name, name)}


@cache
def op_names() -> list[str]:
    own = (op for op in formulas() if not op.startswith("static."))
    return sorted({*(name for op in own for name in _names(op)), *_CONVOLUTIONS})


class FactFinder:
    """For the nodes of one method."""

    def __init__(self, method: Method) -> None:
        # What a recorded scale has decoded: the constants of w8a32 or int8, and activations.
        self._stored: set[str] = set()
        self._coded: set[str] = set()
        self._int16: set[str] = set()  # the nodes that make such codes, or decode them
        self._reads = {node.name: set(node.refs()) for node in method.graph.nodes}
        self._per_tensor: set[str] = set()  # the weights that torchao decodes with one scale
        for node in method.graph.nodes:
            if node.op == DEQUANTIZE_AFFINE and isinstance(scale := node.args.get("scale"), Ref):
                constant = method.constants.get(scale.name)
                self._per_tensor.update(
                    node.defines() if constant and not constant.spec.shape else ()
                )
            if node.op.startswith("quantized_decomposed.") and node.args.get("dtype") == "int16":
                self._int16.update([node.name, *node.defines()])
            if node.op == DEQUANTIZE_PER_TENSOR:
                is_stored = not self._reads[node.name].isdisjoint(method.constants)
                (self._stored if is_stored else self._coded).update(node.defines())

    def of_node(self, step: Step, dtype: str, shape_of: Callable[[str], Any]) -> Facts:
        """`shape_of` gives the whole shape of one of the step's inputs."""
        shapes = {
            key: tuple(a.shape if isinstance(a, Weight) else shape_of(a.name))
            for key, a in step.arguments.items()
            if isinstance(a, Weight | Ref | ComputedWeight)
        }
        ops, sizes = _names(step.op), {}
        # Arguments that make no sense are for the formula to refuse.
        with contextlib.suppress(ArithmeticError, LookupError, TypeError, ValueError):
            if "convolution" in ops:
                kind = "_transpose" if step.arguments["transposed"] else ""
                ops.add(f"conv{kind}{len(shapes['weight']) - 2}d")
            if "hardtanh" in ops and [step.arguments[end] for end in _ENDS] == _ZERO_TO_SIX:
                ops.add("relu6")
            if step.op == "aten.matmul" and all(len(shape) > 2 for shape in shapes.values()):
                ops.add("bmm")
            sizes = _sizes(step, ops, shapes)
        return Facts(frozenset(ops), self._scheme(step), dtype, sizes, "bias" in shapes)

    def _scheme(self, step: Step) -> str:
        reads = self._reads[step.name]
        if step.op.startswith("static.") or reads & self._coded:
            return "int8" if self._int16.isdisjoint([step.name, *reads]) else "int16x8"
        if reads & self._stored:
            return "w8a32"
        weight = next((a.data for a in step.arguments.values() if isinstance(a, Weight)), None)
        if isinstance(weight, EncodedWeight):
            return weight.format.scheme
        if not isinstance(weight, PackedWeight):
            return "float"
        if reads & self._per_tensor:
            return "onnx_dynamic"
        by_channel = weight.bits == 8 and weight.group_size == weight.shape[1]
        groups = "" if by_channel else f"_g{weight.group_size}"
        if weight.zero_points is not None and weight.zero_points.any() and not by_channel:
            groups = f"_asym{groups}"
        is_dynamic = step.arguments.get("quantizer") is not None
        return f"8da{weight.bits}w{groups}" if is_dynamic else f"int{weight.bits}wo{groups}"


def fused_into(step: Step, producers: Mapping[str, Step]) -> Step | None:
    """The op that an integer kernel would do this step as a part of: a clamp, a requantization."""
    if step.op != "static.requantize" and _names(step.op).isdisjoint(_CLAMPS):
        return None
    source = producers.get(step.inputs[0]) if step.inputs else None
    return None if source is None or source.is_quantization else source


def _sizes(step: Step, ops: set[str], shapes: dict[str, tuple[int, ...]]) -> dict[str, int]:
    x, given = shapes.get("x", next(iter(shapes.values()), ())), step.arguments
    sizes = {"rank": len(x)}
    if "convolution" in ops:
        return sizes | _of_convolution(step, x, shapes["weight"])
    if "sdpa" in ops:
        return sizes | {"M": x[-2], "N": shapes["key"][-2], "K": x[-1]}
    if "linear" in ops:
        return sizes | {"M": math.prod(x[:-1]), "N": math.prod(shapes["weight"][:-1]), "K": x[-1]}
    if "matmul" in ops and len(shapes) > 1:
        left, right = list(shapes.values())[-2:]
        m, n = math.prod(left[-2:-1]), right[-1] if len(right) > 1 else 1
        return sizes | {"M": m, "N": n, "K": math.prod(left[-1:])}
    # Any other op has M rows of K elements, along the axes that it reduces or else the last.
    axes = given.get("dim", list(range(-len(given.get("normalized_shape", [0])), 0)))
    axes = [axes] if isinstance(axes, int) else axes or range(len(x))
    if not x or not all(isinstance(a, int) and -len(x) <= a < len(x) for a in axes):
        return sizes
    axes = {axis % len(x) - len(x) for axis in axes}
    k = math.prod(x[axis] for axis in axes)
    return sizes | {"M": math.prod(x) // max(k, 1), "K": k, "axis": min(axes)}


def _of_convolution(step: Step, x: tuple[int, ...], weight: tuple[int, ...]) -> dict[str, int]:
    groups, kernel = step.arguments["groups"], weight[2:]
    n, channels = weight[:2]
    if step.arguments["transposed"]:
        n, channels = channels * groups, n // groups
    sizes = {"N": n, "K": channels * math.prod(kernel), "groups": groups, "channels": channels}
    sizes["filters"] = n // groups
    sizes["stride"] = max(step.arguments["stride"], default=1)
    sizes["kernel"] = kernel[0] if len(set(kernel)) == 1 else 0
    result = step.specs[0].shape if step.specs[0] else (None,)
    if all(isinstance(size, int) for size in result):
        sizes["M"] = math.prod(result) // max(n, 1)  # type: ignore[arg-type]
    return sizes
