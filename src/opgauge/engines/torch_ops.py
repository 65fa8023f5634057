"""The ops, arguments and constants of a package, as torch's. Nothing but pure ops resolves."""

import importlib
import operator
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch

from opgauge.errors import Unsupported
from opgauge.native_ops import NATIVE_OPS
from opgauge.package import Graph, Method, Node, PackedWeight, Ref
from opgauge.package.dtypes import Array
from opgauge.torch_bridge import to_torch, torch_dtype

# A package is untrusted, and aten also has ops that read files or print. So an op must carry one
# of these tags or have one of these names, give or take an in-place or copying suffix.
_PURE_TAGS = {torch.Tag.core, torch.Tag.pointwise, torch.Tag.view_copy}
_PURE_ATEN = re.compile(
    r"""linear|matmul|conv(_transpose)?[123]d|gru|lstm|scaled_dot_product_attention
    |embedding(_bag)?|_embedding_bag_forward_only|(batch|group|instance|layer|rms)_norm
    |(log_)?softmax|log_sigmoid(_forward)?|glu|hardswish|_?prelu(_kernel)?|threshold|floor_divide
    |sum|mean|median|std|var|max|min|argsort|cumsum|topk|all|einsum|baddbmm|outer
    |(adaptive_)?(avg|max)_pool[123]d(_with_indices)?|upsample_(nearest|(bi|tri)?linear|bicubic)[123]d
    |reshape|_unsafe_view|(un)?flatten|(un)?squeeze|transpose|t|movedim|expand_as|view_as
    |contiguous|to|type_as|detach|lift_fresh|dropout|copy|zeros(_like)?|ones(_like)?|new_zeros
    |split|chunk|unbind|narrow|stack|concat|pad|roll|tri[lu]|pixel_(un)?shuffle|repeat_interleave
    |index_(copy|put|add|fill)|masked_fill|where
    |arange|linspace|eye|new_(ones|full)|full_like|fill|zero|diff|__(and|or|xor|invert)_*|meshgrid
    |(feature_|alpha_)?dropout|relu6|hardsigmoid|mish|softplus|selu|celu|logsumexp|cumprod|isin
    |linalg_vector_norm|norm|(std|var)_mean|addmv|mv|dot|bilinear|one_hot|unfold|im2col|col2im
    |swapaxes|numpy_T|mT|tile|broadcast_(to|tensors)|tensor_split|lift_fresh_copy|take_along_dim
    |_upsample_nearest_exact[123]d|grid_sampler|channel_shuffle|(reflection|replication)_pad[123]d
    |_weight_norm(_interface)?
    |_safe_softmax|_native_multi_head_attention|_transformer_encoder_layer_fwd|rnn_(tanh|relu)""",
    re.VERBOSE,
)
# With the module that registers their ops.
_NAMESPACES = {
    "aten": "torch",
    "opgauge": "opgauge.lowering.w8a32.ops",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
}
_QUANTIZATION_PREFIXES = ("quantize_", "dequantize_", "choose_qparams")
_SIZE_ARITHMETIC = re.compile("add|sub|mul|floordiv|mod|neg|eq|ne|[lg][te]")
_NAMED_VALUES = {
    str(value): value
    for value in (
        torch.contiguous_format,
        torch.channels_last,
        torch.preserve_format,
        torch.strided,
    )
}


def _is_pure(namespace: str, name: str, op: Any) -> bool:
    if namespace != "aten":
        return name.startswith(_QUANTIZATION_PREFIXES)
    plain = name.rstrip("_")
    twin = getattr(getattr(torch.ops.aten, plain, None), op._overloadname, op)
    tags = [*op.tags, *getattr(twin, "tags", ())]
    if _PURE_ATEN.fullmatch(plain):
        return True
    # Some core ops give random numbers, or whatever the memory held.
    arbitrary = torch.Tag.nondeterministic_seeded in tags or "empty" in name or plain == "resize"
    return not arbitrary and (not _PURE_TAGS.isdisjoint(tags) or _is_made_of_others(name, op))


def _is_made_of_others(name: str, op: Any) -> bool:
    """A public op from tensors to tensors, with no kernel of its own and no text such as a path."""
    given, returned = (
        [str(a.type) for a in side] for side in (op._schema.arguments, op._schema.returns)
    )
    is_plain = "Tensor" in "".join(given[:1]) and not any("str" in kind for kind in given)
    is_plain &= bool(returned) and all("Tensor" in kind for kind in returned) and name[0] != "_"
    return is_plain and op.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )


@cache
def resolve(target: str) -> Callable[..., Any]:
    if target in NATIVE_OPS:
        return NATIVE_OPS[target]  # type: ignore[no-any-return]
    match target.split("."):
        case ["operator" | "_operator", name] if _SIZE_ARITHMETIC.fullmatch(name):
            return getattr(operator, name)  # type: ignore[no-any-return]
        case [namespace, name, overload] if namespace in _NAMESPACES:
            importlib.import_module(_NAMESPACES[namespace])
            op = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
            if isinstance(op, torch._ops.OpOverload) and _is_pure(namespace, name, op):
                return op
    raise Unsupported(f"{target} is not a pure tensor op that this engine knows")


def argument(value: Any, values: Mapping[str, Any]) -> Any:
    match value:
        case Ref(name):
            return values[name]
        case list():
            return [argument(item, values) for item in value]
        case np.dtype():
            return torch_dtype(value)
        case Graph():
            raise Unsupported("control flow")
        case str():
            return _NAMED_VALUES.get(value, value)
    return value


def call(node: Node, values: dict[str, Any], device: str = "cpu") -> None:
    """Run a node, and add its results to `values`. The device is never the package's choice."""
    args = {key: argument(value, values) for key, value in node.args.items()}
    positional = [args.pop(key) for key in list(args) if key.isdigit()]
    op = resolve(node.op)
    if isinstance(op, torch._ops.OpOverload):
        names = [parameter.name for parameter in op._schema.arguments]
        args |= dict(zip(names, positional, strict=False))
        args |= {"device": torch.device(device)} if "device" in names else {}
        positional = []
    elif not all(isinstance(n, int | float) and abs(n) < 2**63 for n in positional):
        raise Unsupported(f"{node.op} of something other than sizes")
    returned = op(*positional, **args)
    several = isinstance(returned, tuple) or (
        isinstance(returned, list) and not any(output.elements for output in node.outputs)
    )
    for output, result in zip(node.outputs, returned if several else [returned], strict=False):
        if output.elements:
            values.update(zip(output.elements, result, strict=True))
        else:
            values[output.name] = result


def constant_tensor(method: Method, name: str) -> torch.Tensor:
    if (encoded := method.encoded(name)) is None:
        return tensor(method.constant(name))
    return to_torch(encoded.decode(np.float32)).to(torch_dtype(method.decoded_dtype(name)))


def tensor(constant: Array | PackedWeight) -> torch.Tensor:
    if not isinstance(constant, PackedWeight):
        return to_torch(constant)
    scales = to_torch(constant.scales)[..., None]
    codes = to_torch(constant.codes()).view(*constant.scales.shape, -1).to(scales.dtype)
    if constant.zero_points is not None:
        codes -= to_torch(constant.zero_points)[..., None].to(scales.dtype)
    return (codes * scales).view(constant.shape)
