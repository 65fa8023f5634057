"""What a rule's conditions can ask about a node: its op, scheme, dtype and sizes."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from opgauge.package import Method, Ref
from opgauge.reference.formula import formulas
from opgauge.reference.planning import ComputedWeight, Step
from opgauge.reference.stored import DEQUANTIZE_PER_TENSOR
from opgauge.reference.weights import Weight

SIZES = ("M", "N", "K", "rank", "axis", "kernel", "stride", "groups", "channels")

_MATMULS = ("mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addbmm", "addmv", "einsum")
_ALSO = {
    "scaled_dot_product_attention": "sdpa",
    "safe_softmax": "softmax",
    "fused_rms_norm": "rms_norm",
    "batch_norm_legit": "batch_norm",
    "batch_norm_legit_no_training": "batch_norm",
    "max_pool2d_with_indices": "max_pool2d",
    **dict.fromkeys(_MATMULS, "matmul"),
}
_CONVOLUTIONS = [f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)]
_CLAMPS = frozenset(["relu", "relu6", "clamp", "hardtanh"])  # which integer kernels fuse


class Facts(NamedTuple):
    ops: frozenset[str]  # an op may have several names: conv2d is a convolution too
    scheme: str
    dtype: str
    sizes: Mapping[str, int] = {}


def _names(op: str) -> set[str]:
    name = op.partition(".")[2].removeprefix("_").removeprefix("native_")
    return {name, _ALSO.get(name, name)}


@cache
def op_names() -> list[str]:
    own = (op for op in formulas() if not op.startswith("static."))
    return sorted({*(name for op in own for name in _names(op)), *_CONVOLUTIONS})


def of_node(step: Step, method: Method, dtype: str, shape_of: Callable[[str], Any]) -> Facts:
    """`shape_of` gives the whole shape of one of the step's inputs."""
    shapes = {
        key: tuple(a.shape if isinstance(a, Weight) else shape_of(a.name))
        for key, a in step.arguments.items()
        if isinstance(a, Weight | Ref | ComputedWeight)
    }
    ops = _names(step.op)
    if "convolution" in ops:
        kind = "_transpose" if step.arguments["transposed"] else ""
        ops.add(f"conv{kind}{len(shapes['weight']) - 2}d")
    return Facts(frozenset(ops), _scheme(step, method), dtype, _sizes(step, ops, shapes))


def owner_of(step: Step, producers: Mapping[str, Step]) -> Step:
    """A requantization belongs to the op whose result it takes to codes."""
    owner = step
    while owner.op == "static.requantize" or (owner is not step and _names(owner.op) & _CLAMPS):
        source = producers.get(owner.inputs[0])
        if source is None or source.is_quantization:
            break
        owner = source
    return owner


def _scheme(step: Step, method: Method) -> str:
    weight = next((a.packed for a in step.arguments.values() if isinstance(a, Weight)), None)
    dequantized = {
        name for node in method.graph.nodes if node.op == DEQUANTIZE_PER_TENSOR
        for name in node.defines()
    }  # fmt: skip
    if step.op.startswith("static.") or _reads_codes(step, method):
        return "int8"
    if weight is None:
        return "w8a32" if dequantized.intersection(step.inputs) else "float"
    groups = f"_g{weight.group_size}" if weight.group_size < weight.shape[1] else ""
    groups = groups if weight.bits == 8 else f"_g{weight.group_size}"
    if step.arguments.get("quantizer") is not None:
        return f"8da{weight.bits}w{groups}"
    node = next(node for node in method.graph.nodes if node.name == step.name)
    return "w8a32" if dequantized.intersection(node.refs()) else f"int{weight.bits}wo{groups}"


def _reads_codes(step: Step, method: Method) -> bool:
    """Whether it reads activations that were dequantized with a recorded scale."""
    return any(
        node.op == DEQUANTIZE_PER_TENSOR
        and not method.constants.keys() & set(node.refs())
        and not set(step.inputs).isdisjoint(node.defines())
        for node in method.graph.nodes
    )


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
    sizes["stride"] = max(step.arguments["stride"], default=1)
    sizes["kernel"] = kernel[0] if len(set(kernel)) == 1 else 0
    result = step.specs[0].shape if step.specs[0] else (None,)
    if all(isinstance(size, int) for size in result):
        sizes["M"] = math.prod(result) // max(n, 1)  # type: ignore[arg-type]
    return sizes
